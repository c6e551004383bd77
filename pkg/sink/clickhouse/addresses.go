package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const (
	// peerTimeout bounds a question to another of the DSN's addresses.
	peerTimeout = 3 * time.Second
	// peerInterval is how often an address is asked again, while it is not known to hold the same table.
	peerInterval = 30 * time.Second
)

// peer is what another of the DSN's addresses has under a table's name.
type peer struct {
	address  string
	answered bool
	// home is empty if the table is not there.
	home string
}

// readHome returns what tells a table's rows from those of its namesakes on other servers.
func readHome(ctx context.Context, session *wire.Session, l *layout) (string, error) {
	home := "'a table that is not replicated, on the server ' || toString(serverUUID())"

	switch {
	case l.engine == "Distributed":
		return fmt.Sprintf("a Distributed table over %s in cluster %s", l.target, l.cluster), nil
	case !l.mergeTree() || l.shared():
		return "a " + l.engine + " table", nil
	case l.replicated():
		home = "'a replica of ' || " + withMacros(l.keeperPath())
	}

	rows, err := session.Query(ctx, "SELECT "+home, nil)
	if isRefusedOrDenied(err) {
		return "a " + l.engine + " table", nil
	}

	if err != nil {
		return "", err
	}

	return rows[0][0], nil
}

func askPeer(ctx context.Context, session *wire.Session, name tableName) peer {
	defer session.Close()

	answer := peer{address: session.Address()}

	e, _, err := readEntry(ctx, session, name)
	if e != nil {
		l := &layout{entry: *e, name: name}
		l.readEngine()
		answer.home, err = readHome(ctx, session, l)
	}

	answer.answered = err == nil

	return answer
}

// askPeers reads a table's home at each of the DSN's other addresses.
func askPeers(ctx context.Context, session *wire.Session, name tableName) []peer {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()

	others := session.Others()
	peers := make([]peer, len(others))

	var asking sync.WaitGroup
	for i, other := range others {
		asking.Go(func() { peers[i] = askPeer(ctx, other, name) })
	}

	asking.Wait()

	return peers
}

// homes remembers what each of the DSN's addresses holds under one table's name.
type homes struct {
	mu        sync.Mutex
	byAddress map[string]string
	asked     time.Time
}

// compare describes how the table at the session's address differs from that at another. It returns nothing if none is known to.
func (h *homes) compare(ctx context.Context, session *wire.Session, l *layout) (string, error) {
	if len(session.Addresses()) == 1 {
		return "", nil
	}

	here, err := readHome(ctx, session, l)
	if err != nil {
		return "", err
	}

	h.mu.Lock()
	defer h.mu.Unlock()

	// If the table has been replaced here, the others may have been too.
	if before, known := h.byAddress[session.Address()]; h.byAddress == nil || known && before != here {
		h.byAddress, h.asked = map[string]string{}, time.Time{}
	}

	h.byAddress[session.Address()] = here

	doubtful := slices.ContainsFunc(session.Addresses(), func(address string) bool { return h.byAddress[address] != here })
	if doubtful && time.Since(h.asked) > peerInterval {
		for _, p := range askPeers(ctx, session, l.name) {
			if p.home != "" {
				h.byAddress[p.address] = p.home
			}
		}

		h.asked = time.Now()
	}

	for _, address := range slices.Sorted(maps.Keys(h.byAddress)) {
		if there := h.byAddress[address]; there != here {
			return fmt.Sprintf("%s is %s at %s, but %s at %s, so a failover splits its rows",
				l.name, here, session.Address(), there, address), nil
		}
	}

	return "", nil
}

func (h *homes) knows(address string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()

	return h.byAddress[address] != ""
}

const oneHomeRemedy = "list only the replicas of one shard in the DSN, or name a Distributed table"

// keepsKeysTogether fails if a mirror's rows could go to another table than the earlier rows of their keys did.
func (p *publication) keepsKeysTogether(ctx context.Context) error {
	if p.now.split != "" {
		return &sink.BlockedError{Reason: "topology", Err: errors.New(p.now.split), Remedy: oneHomeRemedy}
	}

	first := p.session.Addresses()[0]
	if p.session.Address() == first || p.table.homes.knows(first) || p.now.cluster != "" {
		return nil
	}

	// The first address has not been heard from since the start. Without shards, a replica here is one of the table there.
	found, err := p.table.sink.readTopology(ctx, p.session, p.now.name.database)
	if err != nil || p.now.replicated() && found.shards <= 1 {
		return err
	}

	return fmt.Errorf("%s does not answer, and %s may be another shard, which lacks the earlier rows of %s; start it, or %s",
		first, p.session.Address(), p.now.name, oneHomeRemedy)
}
