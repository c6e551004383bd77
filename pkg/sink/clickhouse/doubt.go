package clickhouse

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
)

// chainLength bounds the tokens of one unit. Each but the last can be used up by a crash of the server.
const chainLength = 4

// chainToken is the same for every instance, so that two which race on a unit deduplicate each other.
func chainToken(id string, link int) string {
	if link == 0 {
		return id
	}

	return id + "/" + strconv.Itoa(link)
}

// keepingEngines hold every row that they are given.
var keepingEngines = []string{"MergeTree", "Memory", "Log", "TinyLog", "StripeLog"}

// settleDurably does not take rows that it sees for durable: their insert may have failed for its quorum.
func (p *publication) settleDurably(ctx context.Context) error {
	if err := p.settle(ctx); err != nil || p.sentWhole || !p.needsQuorum(p.now) {
		return err
	}

	if err := p.awaitQuorum(ctx, p.now); err != nil {
		return err
	}

	// Replicas also stop waiting for a part when they give up its quorum, and then it is gone.
	return p.settle(ctx)
}

// settle publishes a unit of which any part may be stored. A token alone
// cannot be trusted with that: it expires, and a crash can use it up.
func (p *publication) settle(ctx context.Context) error {
	storage, search := p.now.storage(), p.newLookup()
	if storage == nil || search == nil {
		return p.send(ctx, p.rows, p.id)
	}

	replacing := storage.family() == replacingEngine && !storage.shared()
	if !replacing && !slices.Contains(keepingEngines, storage.family()) {
		return p.send(ctx, p.rows, p.id)
	}

	found, err := search.run(ctx, p.rows)
	if hasCode(err, codeAccessDenied) && !isBlocked(err) {
		p.warn("cannot look for rows in doubt, so the token alone prevents duplicates", zap.Error(classify(err, p.table.sink.client.User())))
		return p.send(ctx, p.rows, p.id)
	}

	if err != nil {
		return err
	}

	if replacing {
		return p.settleReplacing(ctx, search, found)
	}

	whole, err := p.needsWhole(ctx, search, found)
	if err != nil {
		return err
	}

	return p.fillIn(ctx, search, found, whole)
}

// needsWhole reports whether to send the rows that seem to be there as well.
func (p *publication) needsWhole(ctx context.Context, search *lookup, found lookupResult) (bool, error) {
	if found.present == 0 || search.conclusive() && !p.now.feedsViews() {
		return false, nil
	}

	// With no topic to match, what was found may be another topic's rows. Only
	// a whole unit of one topic that matches in its times too is believed.
	if search.topic < 0 && (search.timestamp < 0 || len(found.missing) > 0 || !oneTopic(p.rows)) {
		return true, nil
	}

	remembered, err := p.tokenRemembered(ctx, found)
	if err == nil && !remembered && p.now.feedsViews() {
		p.warn("rows in doubt are in the table, but it is too late to make sure that they reached its views")
	}

	return remembered, err
}

// fillIn sends what is missing under one token after another, until it is there.
func (p *publication) fillIn(ctx context.Context, search *lookup, found lookupResult, whole bool) (err error) {
	storage := p.now.storage()

	// A TTL hides rows that were stored, and views would count them twice. A Shared table loses no token's rows.
	firstTokenOnly := storage.window == 0 || storage.shared() || storage.hasTTL && p.now.feedsViews()

	rows := found.missing
	if whole {
		rows = p.rows
	}

	for link := 0; len(rows) > 0; link++ {
		if link == chainLength {
			return p.vanished(native.Count(rows))
		}

		if link > 0 {
			p.warn("a token was used up with no rows stored, so they go again under the next", zap.Int("rows", native.Count(rows)))
		}

		if err := p.send(ctx, rows, chainToken(p.id, link)); err != nil || firstTokenOnly {
			return err
		}

		if found, err = search.run(ctx, rows); err != nil {
			return err
		}

		if found.unsure != nil {
			return found.unsure
		}

		rows = found.missing
	}

	return nil
}

func (p *publication) vanished(rows int) error {
	if p.now.storage().hasTTL {
		return nil
	}

	return &sink.BlockedError{
		Reason: "rows_missing", Remedy: "check that no row policy hides them from this user",
		Err: fmt.Errorf("%s acknowledged %d rows under %d tokens, and shows none of them", p.now.name, rows, chainLength),
	}
}

// settleReplacing never sends a part of the unit: a row that was replaced looks
// missing, and sent again it would win over the row that replaced it.
func (p *publication) settleReplacing(ctx context.Context, search *lookup, found lookupResult) (err error) {
	if len(found.missing) == 0 && search.conclusive() && !p.now.feedsViews() {
		return nil
	}

	// This also uses up the token, so that a first attempt which a frozen server holds cannot undo a later truncate.
	if err := p.send(ctx, p.rows, p.id); err != nil {
		return err
	}

	// One shard may have lost its share with a replica. A mirror's versions make a repeat harmless, whatever the token.
	if p.isMirror() && p.now.canLag() && !p.now.feedsViews() {
		return p.send(ctx, p.rows, rand.Text())
	}

	if found.present > 0 || p.now.storage().window == 0 {
		return nil
	}

	if found, err = search.run(ctx, p.rows); err != nil || found.present > 0 {
		return err
	}

	if found.unsure != nil {
		return found.unsure
	}

	return p.send(ctx, p.rows, chainToken(p.id, 1))
}

// viewFailure is an insert that the table stored, and some view did not.
type viewFailure struct {
	id   string
	when time.Time
	// block is the table's latest just afterwards.
	block int64
}

func (p *publication) noteViewFailure(ctx context.Context) {
	t := p.table

	if storage := p.now.storage(); storage == nil || storage.window == 0 || p.failure() != nil {
		return
	}

	block, _ := p.latestBlock(ctx) // zero makes the failure look older, which is the safe side

	t.mu.Lock()
	defer t.mu.Unlock()

	t.failure = &viewFailure{id: p.id, when: time.Now(), block: block}
}

// failure returns the first failure of a view on this unit that this process saw.
func (p *publication) failure() *viewFailure {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()

	if f := p.table.failure; f != nil && f.id == p.id {
		return f
	}

	return nil
}

// countsBlocks reports whether the table numbers all of its blocks in one sequence, on this server.
func (s *snapshot) countsBlocks() bool { return s.mergeTree() && !s.replicated() }

func (p *publication) latestBlock(ctx context.Context) (int64, error) {
	if !p.now.countsBlocks() {
		return 0, nil
	}

	// A part's name has its last block third, and fifth that of its last mutation,
	// which may have deleted later parts. Unlike system.parts, this needs no further grant.
	rows, err := p.session.Query(ctx, "SELECT toString(max(greatest(toInt64OrZero(piece[3]), toInt64OrZero(piece[5]))))"+
		" FROM (SELECT splitByChar('_', _part) AS piece FROM "+p.now.name.sql()+" GROUP BY _part)", p.server.settings(lookupSettings))
	if err != nil || len(rows) == 0 {
		return 0, err
	}

	return strconv.ParseInt(rows[0][0], 10, 64)
}

// tokenRemembered reports whether the table is sure to drop the found rows if they come again under the unit's token.
func (p *publication) tokenRemembered(ctx context.Context, found lookupResult) (bool, error) {
	storage, failure := p.now.storage(), p.failure()
	if storage.window == 0 {
		return false, nil
	}

	if !p.now.countsBlocks() {
		// Nothing here tells how many blocks have come since, so one a second is assumed. While a view fails there are few.
		limit := time.Duration(storage.window/2) * time.Second
		if storage.memory > 0 {
			limit = min(limit, storage.memory/2)
		}

		return failure != nil && time.Since(failure.when) < limit, nil
	}

	first := found.firstBlock
	if failure != nil {
		first = max(first, failure.block)
	}

	latest, err := p.latestBlock(ctx)

	// Half the window is left for inserts that come before ours does.
	return latest >= first && latest-first <= int64(storage.window/2), err
}

func (p *publication) warn(message string, fields ...zap.Field) {
	p.table.sink.options.Logger.Warn(message, append(fields, zap.Stringer("table", p.now.name), zap.String("unit", p.id))...)
}
