package clickhouse

import (
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/test/harness"
)

func TestDescribeColumns(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.db.Exec(`CREATE TABLE t (id UInt8, day Date32, at Array(DateTime64(3)) DEFAULT [], m UInt8 MATERIALIZED id + 1, a UInt8 ALIAS id, e UInt8 EPHEMERAL 2,
		_offset Int64, pos Int64 COMMENT 'mine [sinkd:7 {"role":"partition","later":1}] too', odd UInt8 COMMENT '[sinkd:1 {broken}]')
		ENGINE = MergeTree PARTITION BY day ORDER BY id`)

	at := typeOf("Array(DateTime64(3))")
	at.Fields[0].Type.FullRange = !serverLacks("9999-12-31")
	small := typeOf("UInt8")
	want := schema.New("", []schema.Field{
		{Name: "id", Type: small, Key: true},
		{Name: "day", Type: typeOf("Date32"), Key: true},
		{Name: "at", Type: at, DefaultKind: schema.Default, Default: "[]"},
		{Name: "m", Type: small, DefaultKind: schema.Materialized, Default: "id + 1"},
		{Name: "a", Type: small, DefaultKind: schema.Alias, Default: "id"},
		{Name: "e", Type: small, DefaultKind: schema.Ephemeral, Default: "2"},
		{Name: "_offset", Type: typeOf("Int64"), Role: schema.RoleOffset},
		{Name: "pos", Type: typeOf("Int64"), Role: schema.RolePartition},
		{Name: "odd", Type: small},
	})

	got := f.describe().Columns
	if got.Fingerprint() != want.Fingerprint() || got.Identity() != f.db.Name+".t" {
		t.Errorf("%s:\n got %+v\nwant %+v", got.Identity(), got.Fields(), want.Fields())
	}

	f.db.Exec("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 5")

	if f.describe().Columns != got {
		t.Error("unchanged columns gave another schema")
	}
}

func TestCaveats(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	for _, c := range []struct{ statements, phrase string }{
		{"CREATE TABLE t (id UInt8)" + plain, ""},
		{"CREATE TABLE t (id UInt8) ENGINE = MergeTree ORDER BY ()", "`t` MODIFY SETTING non_replicated_deduplication_window = 1000"},
		{"CREATE TABLE t (id UInt8) ENGINE = Memory", "engine Memory"},
		{"CREATE TABLE t (at DateTime DEFAULT now(), day Date MATERIALIZED toDate(at)) ENGINE = MergeTree PARTITION BY day ORDER BY ()" + windowed, "partitioned by day"},
		{"CREATE TABLE t (at DateTime DEFAULT now(), day Date) ENGINE = MergeTree PARTITION BY day ORDER BY ()" + windowed, ""},
		{"CREATE TABLE t (id UInt8) ENGINE = Null; CREATE MATERIALIZED VIEW v" + plain + " AS SELECT id FROM t", ""},
		{"CREATE TABLE t (id UInt8)" + plain + "; CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY () AS SELECT id FROM t", "`.inner_id."},
		{"CREATE TABLE t (id UInt8)" + plain + "; CREATE TABLE `a b` (id UInt8) ENGINE = MergeTree ORDER BY (); CREATE MATERIALIZED VIEW v TO `a b` AS SELECT id FROM t", "`a b` MODIFY SETTING"},
	} {
		f.db.Exec("DROP TABLE IF EXISTS v", "DROP TABLE IF EXISTS t")
		f.db.Exec(strings.Split(c.statements, ";")...)

		caveat := f.describe().Caveat
		if (caveat == "") != (c.phrase == "") || !strings.Contains(caveat, c.phrase) {
			t.Errorf("%s: caveat %q, want %q", c.statements, caveat, c.phrase)
		}

		if _, mend, ok := strings.Cut(caveat, "; run "); ok {
			f.db.Exec(mend)
			if f.describe().Caveat != "" {
				t.Errorf("%s did not mend it", mend)
			}
		}
	}
}

// These engines need a Keeper, so their definitions are given as text.
func TestReplicatedEnginesDeduplicate(t *testing.T) {
	for engine, want := range map[string]string{
		"SharedMergeTree('/p', '{replica}') ORDER BY id":                                                 "",
		"ReplicatedReplacingMergeTree('/p', 'r') ORDER BY id SETTINGS index_granularity = 8192":          "",
		"ReplicatedMergeTree('/p', 'r') ORDER BY id SETTINGS replicated_deduplication_window = 0, a = 1": "SETTING replicated_deduplication_window",
	} {
		defaults := traits{replicatedWindow: 100, replicatedSeconds: 3600}
		s := snapshot{layout: &layout{entry: entry{engine: tokenize(engine)[0].value, engineFull: engine, traits: defaults}}}
		s.readEngine()

		if caveat := s.findCaveat(); !s.replicated() || (caveat == "") != (want == "") || !strings.Contains(caveat, want) {
			t.Errorf("%s: %q", engine, caveat)
		}
	}
}

func TestNewViewIsNoticed(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt8)" + plain)
	f.must(f.publish("u", ids(0, 1)))
	f.db.Exec("CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT id FROM t")
	f.table.(*table).last.taken = time.Now().Add(-time.Minute)
	f.expectPhrases(f.describe().Caveat, "through the view")
}

func TestUnchangedTableCostsOneQuery(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f = f.with(Options{DSN: f.dsn + "?log_comment=" + f.db.Name})
	f.createSummingView("id")
	f.must(f.publish("first", ids(0, 1)))
	queries := func() string {
		f.db.Exec("SYSTEM FLUSH LOGS")
		return f.db.Value("SELECT count() FROM system.query_log WHERE type = 'QueryStart' AND log_comment = '" + f.db.Name + "'")
	}

	before := queries()

	for i := 1; i < 4; i++ {
		f.must(f.publish(harness.UniqueName("unit"), ids(i, i+1)))
	}

	// For each unit: Describe, the readIfChanged at the table, and the insert.
	f.expect("SELECT "+queries()+" - "+before, "9")
}
