package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// The replicas of a shard share a log in Keeper. Each copies the log's entries to a queue of its own, moving its
// pointer in the same transaction, and removes an entry from the queue once it has done what the entry says.

// replica is one copy of a shard, as Keeper describes it.
type replica struct {
	// path is its node in Keeper, which is SHARD/replicas/NAME.
	path string
	// answered is set for the replica whose server was asked.
	answered bool
	active   bool
	// cloning is set while it starts anew from another replica, and its queue says nothing.
	cloning bool
	// logEnd is the number after that of the log's last entry, and logPointer that of the next one to copy.
	logEnd, logPointer int64
	// fetches are the queue's entries for parts that other replicas stored, oldest first.
	fetches []fetch
}

type fetch struct{ node, part, source string }

func (r *replica) name() string  { return path.Base(r.path) }
func (r *replica) shard() string { return path.Dir(path.Dir(r.path)) }

// keeperQuery takes the filter for a table in system.replicas. Its rows are a node's parent, its name and its value.
const keeperQuery = `SELECT replica_path AS parent, 'log_max_index' AS node, toString(log_max_index) AS content
FROM system.replicas WHERE %[1]s
UNION ALL SELECT path, name, if(name = 'log', toString(numChildren), value) FROM system.zookeeper
WHERE path IN (
  SELECT concat(zookeeper_path, arrayJoin(arrayConcat([''], arrayFlatten(
    arrayMap(r -> ['/replicas/' || r, '/replicas/' || r || '/queue'], mapKeys(replica_is_active))))))
  FROM system.replicas WHERE %[1]s)
AND (name IN ('log', 'log_pointer', 'is_active', 'is_lost') OR name LIKE 'queue-%%')
UNION ALL SELECT '', 'asked', ''`

// readReplicas returns every replica, up or down, of every shard behind a table.
func (r reading) readReplicas(ctx context.Context, table *snapshot) ([]*replica, error) {
	storage := table.storage()

	query := fmt.Sprintf(keeperQuery, storage.name.filter("table"))
	if table.cluster != "" {
		query = fmt.Sprintf("SELECT * FROM cluster(%s, view(%s))", schema.QuoteText(table.cluster), query)
	}

	rows, err := r.session.Query(ctx, query, r.server.settings(surveySettings, lookupSettings))
	if err != nil {
		return nil, fmt.Errorf("read the state of the replicas of %s: %w", storage.name, err)
	}

	replicas, asked := parseReplicas(rows)
	if answered := slices.DeleteFunc(slices.Clone(replicas), func(r *replica) bool { return !r.answered }); len(answered) < asked {
		return nil, fmt.Errorf("a replica lacks %s or has lost its connection to Keeper; see system.replicas on each server", storage.name)
	}

	return replicas, nil
}

// parseReplicas also returns how many servers were asked, which is one for each shard.
func parseReplicas(rows [][]string) (replicas []*replica, asked int) {
	byPath := map[string]*replica{}
	for _, row := range rows {
		if row[1] == "log_pointer" {
			pointer, _ := strconv.ParseInt(row[2], 10, 64) // a new replica's is empty
			byPath[row[0]] = &replica{path: row[0], logPointer: pointer}
		}
	}

	logEnds, emptyLogs := map[string]int64{}, map[string]bool{}

	for _, row := range rows {
		parent, node, value := row[0], row[1], row[2]
		r := byPath[strings.TrimSuffix(parent, "/queue")]

		switch {
		case node == "asked":
			asked++
		case node == "log":
			emptyLogs[parent] = value == "0"
		case r == nil:
		case node == "log_max_index":
			last, _ := strconv.ParseInt(value, 10, 64)
			r.answered, logEnds[r.shard()] = true, last+1
		case node == "is_active":
			r.active = true
		case node == "is_lost":
			r.cloning = value == "1"
		case strings.HasPrefix(node, "queue-"):
			r.addFetch(node, value)
		}
	}

	for _, key := range slices.Sorted(maps.Keys(byPath)) {
		r := byPath[key]
		if !emptyLogs[r.shard()] {
			r.logEnd = logEnds[r.shard()]
		}

		slices.SortFunc(r.fetches, func(a, b fetch) int { return strings.Compare(a.node, b.node) })
		replicas = append(replicas, r)
	}

	return replicas, asked
}

// addFetch reads an entry of the queue. A replica also queues its own inserts, which it need not fetch.
func (r *replica) addFetch(node, entry string) {
	part, isFetch := lineAfter(entry, "\nget\n")
	source, _ := lineAfter(entry, "\nsource replica: ")

	if isFetch && source != r.name() {
		r.fetches = append(r.fetches, fetch{node, part, source})
	}
}

func lineAfter(text, prefix string) (line string, found bool) {
	_, rest, found := strings.Cut(text, prefix)
	line, _, _ = strings.Cut(rest, "\n")

	return line, found
}

// Replicated tables are usually kept a few levels below this node.
const (
	keeperRoot     = "/clickhouse/tables"
	maxKeeperDepth = 5
)

// findInKeeper returns the node of some replica of a table with that name, or nothing. It finds replicas that are down, too.
func (r reading) findInKeeper(ctx context.Context, name tableName) (string, error) {
	query := func(parents []string, condition string) ([][]string, error) {
		if len(parents) == 0 {
			return nil, nil
		}

		return r.session.Query(ctx, "SELECT path, name FROM system.zookeeper WHERE path IN "+textList(parents)+condition, nil)
	}

	var replicaLists []string

	level := []string{keeperRoot}
	for range maxKeeperDepth {
		children, err := query(level, "")
		if err != nil {
			return "", err
		}

		tables := map[string]bool{}
		for _, child := range children {
			if child[1] == "replicas" {
				tables[child[0]] = true
				replicaLists = append(replicaLists, child[0]+"/replicas")
			}
		}

		level = nodePaths(slices.DeleteFunc(children, func(child []string) bool { return tables[child[0]] }))
	}

	replicas, err := query(replicaLists, "")
	if err != nil {
		return "", err
	}

	names := fmt.Sprintf("\ndatabase: %s\ntable: %s\n", keeperEscapes.Replace(name.database), keeperEscapes.Replace(name.name))

	hosts, err := query(nodePaths(replicas), " AND name = 'host' AND position(value, "+schema.QuoteText(names)+") > 0")
	if len(hosts) == 0 {
		return "", err
	}

	return hosts[0][0], nil
}

var keeperEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\t", `\t`, "\n", `\n`)

func nodePaths(rows [][]string) []string {
	paths := make([]string, len(rows))
	for i, row := range rows {
		paths[i] = row[0] + "/" + row[1]
	}

	return paths
}
