package clickhouse

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// report returns what check finds for a mirror that evolves, a line for each finding.
func (f *fixture) report() string {
	f.Helper()

	plan := feature.Plan{Before: f.describe(), Evolves: true, Mirrors: true, HasRows: true}
	plan.After = plan.Before
	plan.After.Replacing = &sink.Replacing{}

	return f.reportOn(plan)
}

// reportWhenFixed is report for plain records that may not change the table, which need the fewest grants.
func (f *fixture) reportWhenFixed() string {
	f.Helper()

	now := f.describe()

	return f.reportOn(feature.Plan{Before: now, After: now, HasRows: true})
}

func (f *fixture) reportOn(plan feature.Plan) string {
	f.Helper()

	found, err := f.table.(feature.Checker).Check(f.Context(), plan)
	f.must(err)

	var text strings.Builder
	for _, finding := range found {
		text.WriteString(string(finding.Level) + " " + finding.Text + "\n")
	}

	return text.String()
}

func documentation(t testing.TB) string {
	page, err := os.ReadFile("../../../docs/clickhouse.md")
	harness.Must(t, err)

	return string(page)
}

func (f *clusterFixture) documentedGrants() []string {
	return harness.DocumentedGrants(f, documentation(f), f.db.Topology, f.db.Name)
}

// documentedUser returns the fixture of a process on one server, whose user has the documented grants.
func (f *clusterFixture) documentedUser(server int) *fixture {
	return f.userOn(server, f.db.CreateUser(f.documentedGrants()), Options{})
}

// userOn returns the fixture of a process that logs in to one server.
func (f *clusterFixture) userOn(server int, user string, options Options) *fixture {
	options.DSN = strings.Replace(f.on[server].DSN, "default@", user+"@", 1)
	options.Distributed = f.db.Sharded()

	return f.with(options)
}

func TestTheDocumentedGrantsAreEnoughOnASingleServer(t *testing.T) {
	forOneServer, _, _ := strings.Cut(documentation(t), "Replicas and shards take these")

	user := harness.ClickHouseUser{Name: "documented"}
	for _, grant := range harness.DocumentedGrants(t, forOneServer, "", "shop") {
		user.Grants = append(user.Grants, "GRANT "+grant)
	}

	withEngine := harness.ClickHouseUser{Name: "with_engine", Grants: append(slices.Clone(user.Grants), "GRANT TABLE ENGINE ON MergeTree")}

	server := harness.StartClickHouse(t, harness.ClickHouseOptions{Users: []harness.ClickHouseUser{user, withEngine}})

	f := &fixture{T: t, db: server.Database(t)}
	f.db.Exec("CREATE DATABASE shop")

	f = f.with(Options{DSN: "clickhouse://documented@" + server.TCPAddr + "/shop"})

	// The harness's newest release acts as if table_engines_require_grant were set.
	if server.Version == harness.ClickHouse26 {
		f.expectPhrases(f.reportWhenFixed(), "failed user documented lacks TABLE ENGINE", "GRANT TABLE ENGINE ON `MergeTree`")
		f = f.with(Options{DSN: "clickhouse://with_engine@" + server.TCPAddr + "/shop"})
	}

	if report := f.report(); strings.Contains(report, "lacks") {
		t.Error(report)
	}

	f.must(f.apply(append(positionChanges(), add("id", "Int32"))...))
	f.must(f.apply(add("n", "Int8"), add("spare", "Int8")))
	f.must(f.apply(widen(f.column("n"), "Int64")))
	f.must(f.apply(rename(f, "n", "m")))
	f.must(f.apply(ddl.Change{Kind: ddl.Drop, From: f.column("spare")}))
	f.must(f.publishInDoubt("a", numbered(0, 10, `{"id":%d,"m":4294967301}`)))

	rows := feature.Selection{{Span: sink.Span{Topic: "events", From: 4, To: 10}}}
	f.must(f.table.(feature.RowRemover).RemoveRows(t.Context(), rows))
	f.expect("SELECT arraySort(groupArray(id)), min(m) FROM shop.t", "[0,1,2,3]|4294967301")
}

func TestTheDocumentedGrantsKeepABackfillsProgress(t *testing.T) {
	onEachTopology(t, harness.ReplicatedDatabase, func(f *clusterFixture) {
		f.create()

		limited := f.documentedUser(0)
		limited.describe()

		progress := limited.table.(feature.ProgressKeeper).OpenProgress(func(_ context.Context, request func() error) error {
			f.eventually(request)
			return nil
		})

		_, err := progress.Begin(f.Context())
		f.must(err)
		f.must(progress.Fence(f.Context()))
		f.expect("SELECT DISTINCT state FROM "+progressTable, "running")
	})
}

func TestCheckNamesEachDocumentedGrant(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.expectEachGrantNamed(harness.ClusterName, (*fixture).report)
		f.create()
		f.expectEachGrantNamed("", (*fixture).reportWhenFixed)
	})
}

// expectEachGrantNamed takes the documented grants from a user one at a time. The cluster is that of the sink's options.
func (f *clusterFixture) expectEachGrantNamed(cluster string, reportOf func(*fixture) string) {
	grants := f.documentedGrants()
	user := f.db.CreateUser(grants)

	report := func() string { return reportOf(f.userOn(0, user, Options{Cluster: cluster})) }

	if text := report(); strings.Contains(text, "lacks") {
		f.Fatal(text)
	}

	for _, grant := range grants {
		f.db.Exec("REVOKE " + grant + " FROM " + user)

		privilege, object, _ := strings.Cut(grant, " ON ")
		names := func(line string) bool {
			return strings.Contains(line, "lacks") && strings.Contains(line, privilege) &&
				(strings.HasPrefix(object, f.db.Name) || strings.Contains(line, " ON "+object))
		}

		if text := report(); !slices.ContainsFunc(strings.Split(text, "\n"), names) {
			f.Errorf("without %s:\n%s", grant, text)
		}

		f.db.Exec("GRANT " + grant + " TO " + user)
	}
}

func TestAGrantThatOnlyARewindNeedsIsNoWarning(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas)
	f.db.Exec("CREATE TABLE t (id UInt32)" + plain)

	user := f.db.CreateUser([]string{"INSERT, SELECT ON " + f.db.Name + ".*"})
	limited := f.userOn(0, user, Options{})
	f.expectPhrases(limited.reportWhenFixed(), "ok user "+user+" lacks ALTER DELETE, which only sinkd rewind --replace needs")
}

func TestCheckNamesTheGrantThatADefaultTakesOnOlderServers(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas)
	f.db.Exec("CREATE TABLE t (id UInt32, n UInt32 DEFAULT id + 1)" + plain)

	user := f.db.CreateUser([]string{"INSERT, SELECT ON " + f.db.Name + ".*"})
	limited := f.userOn(0, user, Options{})
	f.expectPhrases(limited.report(), "failed user "+user+" lacks CREATE TEMPORARY TABLE")

	f.db.Exec("GRANT CREATE TEMPORARY TABLE ON *.* TO " + user)
	f.must(limited.publish("a", lines(`{"id":1}`, `{"id":2,"n":7}`)))
	f.expect("SELECT n FROM t ORDER BY id", "2", "7")
}

func TestCheckReportsTheTopology(t *testing.T) {
	want := map[harness.Topology][]string{
		harness.Replicas:           {"in cluster main of 1 shard and 2 replicas of each", "the table is replicated", "2 replicas: r1, r2"},
		harness.ReplicatedDatabase: {"in the Replicated database", "the table is replicated"},
		harness.Shards:             {"2 shards and 2 replicas of each", "Distributed, and its shards are replicated", "4 replicas"},
	}

	onEachTopology(t, harness.Shards, func(f *clusterFixture) {
		f.expectPhrases(f.report(), "the table will be", "warning a lost replica costs the rows", "insert_quorum")
		f.create()
		f.expectPhrases(f.report(), want[f.db.Topology]...)
		f.expectPhrases(f.via(0, "?insert_quorum=2").report(), "ok a lost replica costs no row")
		f.expectPhrases(f.via(0, "?insert_quorum=3").report(), "failed insert_quorum takes 3 replicas")
	})
}

func TestShownGrantsAreWorkedOut(t *testing.T) {
	groups := map[string]string{
		"ALTER ADD COLUMN": "ALTER COLUMN", "ALTER COLUMN": "ALTER", "ALTER": "ALL", "SELECT": "ALL", "REMOTE": "SOURCES",
	}

	var rules []grantRule
	for _, line := range []string{
		"GRANT SOURCES ON *.* TO app WITH GRANT OPTION",
		"GRANT SELECT, ALTER ON `my shop`.* TO app",
		"REVOKE SELECT(secret) ON `my shop`.t FROM app",
		"REVOKE ALTER ADD COLUMN ON `my shop`.frozen FROM app",
		"GRANT INSERT(id, `a b`) ON other.t TO app",
		"GRANT TABLE ENGINE ON * TO app",
		"GRANT writers TO app",
		"GRANT CREATE TABLE ON other.t TO app",
	} {
		rules = append(rules, parseGrant(line)...)
	}

	for _, c := range []struct {
		privilege string
		on        tableName
		columns   []string
		want      bool
	}{
		{"REMOTE", everywhere, nil, true},
		{"SELECT", everywhere, nil, false},
		{"CREATE TEMPORARY TABLE", everywhere, nil, true},
		{"ALTER ADD COLUMN", tableName{"my shop", "t"}, nil, true},
		{"ALTER ADD COLUMN", tableName{"my shop", "frozen"}, nil, false},
		{"SELECT", tableName{"my shop", "t"}, nil, false},
		{"SELECT", tableName{"my shop", "t"}, []string{"id"}, true},
		{"SELECT", tableName{"my shop", "t"}, []string{"id", "secret"}, false},
		{"INSERT", tableName{"other", "t"}, nil, false},
		{"INSERT", tableName{"other", "t"}, []string{"a b"}, true},
		{"INSERT", tableName{"other", "t"}, []string{"id", "more"}, false},
	} {
		if got := allowedBy(rules, groups, c.privilege, c.on, c.columns); got != c.want {
			t.Errorf("%s%v on %s: got %t", c.privilege, c.columns, c.on, got)
		}
	}
}
