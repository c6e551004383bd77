package harness

import (
	"regexp"
	"strings"
	"testing"
)

var documentedGrant = regexp.MustCompile(`(?m)^GRANT (.*) ON (\S+) TO sinkd;(?: +-- (.*))?$`)

// DocumentedGrants returns, as "PRIVILEGE ON OBJECT", each grant that docs/clickhouse.md asks for on a topology.
func DocumentedGrants(t testing.TB, page string, topology Topology, database string) (grants []string) {
	t.Helper()

	exception := map[Topology]string{ReplicatedDatabase: "not in a Replicated database", Shards: "not behind a Distributed table"}[topology]

	for _, line := range documentedGrant.FindAllStringSubmatch(page, -1) {
		if exception != "" && strings.Contains(line[3], exception) {
			continue
		}

		for privilege := range strings.SplitSeq(line[1], ", ") {
			grants = append(grants, privilege+" ON "+strings.Replace(line[2], "shop", database, 1))
		}
	}

	if len(grants) == 0 {
		t.Fatal("the page has no GRANT statement")
	}

	return grants
}

// CreateUser creates a user with no password on every server of the database's cluster, and returns its name.
func (d *Database) CreateUser(grants []string) string {
	d.t.Helper()

	user := UniqueName("user")
	for _, server := range d.Cluster.Servers {
		d.On(server).Exec("CREATE USER " + user)

		for _, grant := range grants {
			d.On(server).Exec("GRANT " + grant + " TO " + user)
		}
	}

	return user
}
