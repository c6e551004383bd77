package clickhouse

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// surveySettings keep a query to all replicas from waiting long for one that is down.
var surveySettings = wire.Settings{
	"skip_unavailable_shards":                 "1",
	"connections_with_failover_max_tries":     "1",
	"connect_timeout_with_failover_ms":        "2000",
	"connect_timeout_with_failover_secure_ms": "2000",
	"handshake_timeout_ms":                    "2000",
}

// answers is what the servers of a cluster answered to one query.
type answers struct {
	// rows has an entry for each server that answered, under its host and port.
	rows map[string][][]string
	// silent counts the others.
	silent int
}

// survey selects String columns on every server of a cluster.
func (r reading) survey(ctx context.Context, cluster string, columns []string, from string) (answers, error) {
	// One further row shows that a server has answered, even if it has nothing else to say.
	padding := strings.Repeat(", ''", len(columns))
	query := fmt.Sprintf("SELECT toString(_shard_num), * FROM clusterAllReplicas(%s, view("+
		"SELECT '' AS host, '' AS hosts, %s FROM %s"+
		" UNION ALL SELECT concat(hostName(), ':', toString(tcpPort())), toString(shardCount())%s))",
		schema.QuoteText(cluster), commas(columns), from, padding)

	rows, err := r.session.Query(ctx, query, r.server.settings(lookupSettings, surveySettings))
	if err != nil {
		return answers{}, fmt.Errorf("ask the servers of cluster %s: %w", cluster, err)
	}

	hosts, total := map[string]string{}, 0

	byNumber := map[string][][]string{}

	for _, row := range rows {
		if row[1] == "" {
			byNumber[row[0]] = append(byNumber[row[0]], row[3:])
			continue
		}

		hosts[row[0]] = row[1]
		total, _ = strconv.Atoi(row[2])
	}

	result := answers{rows: map[string][][]string{}, silent: total - len(hosts)}
	for number, host := range hosts {
		// Servers in containers can all have one name.
		if _, taken := result.rows[host]; taken {
			host += " #" + number
		}

		result.rows[host] = byNumber[number]
	}

	return result, nil
}

// sidelined returns the servers whose replica of a table is read-only, as it has lost Keeper or has failed to start, while another
// replica of its shard is not. Such a replica counts as down: it takes no rows, and gets what it has missed from the shard's log.
func (r reading) sidelined(ctx context.Context, cluster string, table tableName) (hosts map[string]bool, err error) {
	replies, err := r.survey(ctx, cluster, []string{"zookeeper_path", "toString(is_readonly)"}, "system.replicas WHERE "+table.filter("table"))
	if err != nil && !hasCode(err, codeAccessDenied) {
		return nil, err
	}

	writable := map[string]bool{}

	for _, rows := range replies.rows {
		if len(rows) > 0 && rows[0][1] == "0" {
			writable[rows[0][0]] = true
		}
	}

	hosts = map[string]bool{}
	for host, rows := range replies.rows {
		hosts[host] = len(rows) > 0 && rows[0][1] != "0" && writable[rows[0][0]]
	}

	return hosts, nil
}
