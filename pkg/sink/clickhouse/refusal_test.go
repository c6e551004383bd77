package clickhouse

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func (f *fixture) expectRefused(err error, phrase string, offsets ...int64) sink.RefusedError {
	f.Helper()

	refused, ok := errors.AsType[*sink.RefusedError](err)
	if !ok {
		f.Fatalf("got %v, want refused rows", err)
	}

	var got []int64
	for _, row := range refused.Rows {
		got = append(got, row.Offset)
		f.expectPhrases(row.Reason, phrase)
	}

	if !slices.Equal(got, offsets) {
		f.Fatalf("refused offsets %v, want %v", got, offsets)
	}

	return *refused
}

func TestCheckRefusesEveryBadRowAtOnce(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32, twice UInt32 MATERIALIZED id * 2, n Nullable(UInt8) DEFAULT 1, " + positions +
			", CONSTRAINT small CHECK twice < 2000, CONSTRAINT known CHECK n > 0)" + plain)
		var bad []int64
		for offset := range int64(1001) {
			bad = append(bad, 1000+offset)
		}

		unit := f.unit("u", ids(0, 500), ids(500, 2000), records{offset: 2000, lines: []string{`{"id":1,"n":null}`}})
		refused := f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "breaks constraint", bad...)
		if first := refused.Rows[0]; refused.Written || first.Topic != "events" {
			f.Errorf("written %t, first %+v", refused.Written, first)
		}

		f.expectPhrases(refused.Rows[0].Reason+refused.Rows[1000].Reason, "small", "known")
		f.expectIDs(0)
		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		f.must(f.publish("u", ids(5000, 5000), ids(0, 1)))
		f.expectIDs(1000)

		alone := f.unit("v", ids(3000, 3001))
		f.expectRefused(alone.Publish(f.Context(), sink.Attempt{}), "small", 3000)
		f.must(alone.Publish(f.Context(), sink.Attempt{}))
	})
}

func TestValuesThatOnlyTheServerRefuses(t *testing.T) {
	for name, c := range map[string]struct{ table, good, bad, phrase string }{
		"default":      {"s String, n UInt8 DEFAULT toUInt8(s))" + plain, `"s":"1"`, `"s":"many"`, "many"},
		"some default": {"s String, n UInt8 DEFAULT toUInt8(s))" + plain, `"s":"no","n":1`, `"s":"many"`, "many"},
		"materialized": {"n UInt8, m UInt8 MATERIALIZED intDiv(1, n))" + plain, `"n":1`, `"n":0`, "zero"},
		"partition":    {"s String) ENGINE = MergeTree PARTITION BY toUInt8(s) ORDER BY ()", `"s":"1"`, `"s":"many"`, "many"},
		"json":         {"j JSON(a UInt8))" + plain, `"j":{"a":1}`, `"j":{"a":"many"}`, "many"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(f *fixture) {
				if serverLacks(c.table) {
					f.Skip("this release has no such type")
				}

				f.db.Exec("CREATE TABLE t (id UInt32, " + c.table)
				good, bad := `{"id":%d,`+c.good+"}", `{"id":%d,`+c.bad+"}"
				unit := f.unit("u", numbered(0, 3, good), numbered(100, 102, bad), numbered(3, 8, good))
				f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), c.phrase, 100, 101)
				f.must(unit.Publish(f.Context(), sink.Attempt{}))
				f.expectIDs(8)
			})
		})
	}
}

// The server gives up on this block while most of it is still unsent.
func TestRefusalEarlyInALargeBlock(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		if serverLacks("JSON") {
			f.Skip("this release has no such type")
		}

		f.db.Exec("CREATE TABLE t (j JSON(a UInt8), id UInt32, s String)" + plain)
		unit := f.unit("u", numbered(100, 101, `{"id":%d,"j":{"a":"many"}}`), numbered(0, 12, `{"id":%d,"s":"`+strings.Repeat("x", 1<<20)+`"}`))
		f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "many", 100)
		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		f.expectIDs(12)
	})
}

func (f *fixture) createSummingView(expression string) {
	f.db.Exec("CREATE TABLE t (id UInt32, "+positions+")"+plain,
		"CREATE TABLE totals (total UInt64, everything UInt8) ENGINE = SummingMergeTree ORDER BY everything"+windowed,
		"CREATE MATERIALIZED VIEW v TO totals AS SELECT sum("+expression+") AS total FROM t")
}

func TestViewThatThrowsOnARow(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.createSummingView("t.id + throwIf(id IN (3, 7, 20), 'unlucky')")

		unit := f.unit("u", ids(0, 10))
		if !f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "unlucky", 3, 7).Written {
			f.Error("the table itself has been written")
		}

		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		f.expectIDs(10)
		f.expect("SELECT sum(total) FROM totals", "35")
		f.expectRefused(f.publish("alone", ids(20, 21)), "unlucky", 20)
	})
}

func TestViewFurtherOnThatRefusesARow(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt32) ENGINE = Null", "CREATE TABLE last (id UInt32, CONSTRAINT lucky CHECK id != 6)"+plain,
		"CREATE TABLE middle (id UInt32) ENGINE = Null", "CREATE MATERIALIZED VIEW v TO middle AS SELECT x.id * 2 AS id FROM t AS x",
		"CREATE MATERIALIZED VIEW w TO last AS SELECT id FROM middle")

	unit := f.unit("u", ids(0, 5))
	f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "lucky", 3)
	f.must(unit.Publish(f.Context(), sink.Attempt{}))
	f.expect("SELECT id FROM last ORDER BY id", "0", "2", "4", "8")
}

func TestFailingViewTargetIsAnOutage(t *testing.T) {
	for name, c := range map[string]struct{ fail, mend string }{
		"constant":  {"ALTER TABLE totals ADD CONSTRAINT never CHECK 0", "ALTER TABLE totals DROP CONSTRAINT never"},
		"every row": {"ALTER TABLE totals ADD CONSTRAINT never CHECK total < 0", "ALTER TABLE totals DROP CONSTRAINT never"},
		"missing":   {"RENAME TABLE totals TO away", "RENAME TABLE away TO totals"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, shared, "tcp")
			f.createSummingView("id")
			f.db.Exec(c.fail)
			f.expectOutage(f.publish("u", ids(0, 4)))
			f.expectOutage(f.publishInDoubt("u", ids(0, 4)))
			f.db.Exec(c.mend)

			// A new process has only the block numbers to go by.
			f.must(f.with(Options{}).publishInDoubt("u", ids(0, 4)))
			f.must(f.publishInDoubt("u", ids(0, 4)))
			f.must(f.publish("equal sum", ids(6, 7)))
			f.expect("SELECT count(), sum(id), (SELECT sum(total) FROM totals) FROM t", "5|12|12")
		})
	}
}

func TestViewIsFilledInAfterMerges(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.createSummingView("id")
	f.db.Exec("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 4")

	for i := range 5 {
		f.must(f.publish(harness.UniqueName("earlier"), ids(i, i+1)))
	}

	f.db.Exec("ALTER TABLE totals ADD CONSTRAINT never CHECK 0")
	f.expectOutage(f.publish("u", ids(5, 10)))
	f.db.Exec("OPTIMIZE TABLE t FINAL", "ALTER TABLE totals DROP CONSTRAINT never")
	f.must(f.publishInDoubt("u", ids(5, 10)))
	f.expectIDs(10)
	f.expect("SELECT sum(total) FROM totals", "45")
}

func TestTooManyPartsIsAnOutage(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32, "+positions+")"+plain+", parts_to_throw_insert = 1", "SYSTEM STOP MERGES t")
		f.must(f.publish("first", ids(0, 1)))
		err := f.publish("u", ids(1, 2))
		f.expectOutage(err)
		f.expectPhrases(err.Error(), "252")
		f.expectOutage(f.publishInDoubt("u", ids(1, 2)))
		f.db.Exec("ALTER TABLE t RESET SETTING parts_to_throw_insert")
		f.must(f.publishInDoubt("u", ids(1, 2)))
		f.expectIDs(2)
	})
}

func TestManyPartitionsInOneUnit(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt32) ENGINE = MergeTree PARTITION BY id ORDER BY ()")
	f.must(f.publish("u", ids(0, 101)))
	f.expectIDs(101)
}

func TestMemoryLimitMeansTooLarge(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32, s String)" + plain)
		f = f.with(Options{DSN: f.dsn + "?max_memory_usage=20000000"})

		err := f.publish("u", numbered(0, 40, `{"id":%d,"s":"`+strings.Repeat("x", 1<<20)+`"}`))
		if !errors.Is(err, sink.ErrTooLarge) {
			f.Fatalf("got %v", err)
		}

		f.must(f.publishInDoubt("u", ids(0, 40)))
		f.expectIDs(40)
	})
}

func TestOperatorIsToldWhatToDo(t *testing.T) {
	harness.Must(t, errShared)
	harness.Must(t, shared.Exec("", "CREATE DATABASE IF NOT EXISTS rights"))
	onBothProtocols(t, func(f *fixture) {
		as := func(user, password, parameters string) *fixture {
			return f.with(Options{DSN: strings.Replace(f.dsn, "default@", user+"@", 1) + parameters, Password: func() (string, error) { return password, nil }})
		}

		reader := as("reader", "", "")
		f.expectBlocked(reader.apply(add("id", "UInt32")), "permission", "GRANT CREATE TABLE ON "+f.db.Name+".t TO `reader`")
		f.db.Exec("CREATE TABLE t (id UInt32)" + plain)
		f.expectBlocked(reader.publish("u", ids(0, 1)), "permission", "GRANT INSERT ON "+f.db.Name+".t TO `reader`")
		f.expectBlocked(reader.apply(add("n", "UInt32")), "permission", "GRANT ALTER ADD COLUMN ON "+f.db.Name+".t TO `reader`")
		f.expectBlocked(as("default", "", "?readonly=1").publish("u", ids(0, 1)), "read_only")

		_, err := as("default", "", "?no_such_setting=1").table.Describe(f.Context())
		f.expectBlocked(err, "configuration", "no_such_setting")

		// The right to insert is enough, even for defaults, refusals and doubt.
		name := harness.UniqueName("t")
		f.db.Exec("CREATE TABLE rights." + name + " (id UInt32, n UInt32 DEFAULT id + 1, " + positions + ", CONSTRAINT c CHECK id < 2)" + plain)
		writer := as("writer", writerPassword, "")
		writer.table = writer.table.(*table).sink.Table("rights", name)
		unit := writer.unit("u", lines(`{"id":0,"n":5}`, `{"id":1}`, `{"id":2}`))
		f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "id < 2", 2)

		for range 2 {
			f.must(unit.Publish(f.Context(), sink.Attempt{InDoubt: true}))
		}

		f.expect("SELECT id, n FROM rights."+name+" ORDER BY id", "0|5", "1|2")
	})
}

// The server is private and the native protocol goes last, because libchdb does not survive a refused login there.
func TestWrongPassword(t *testing.T) {
	server := harness.StartClickHouse(t, harness.ClickHouseOptions{})
	for _, dsn := range []string{server.HTTPDSN("default"), server.DSN("default")} {
		f := (&fixture{T: t}).with(Options{DSN: strings.Replace(dsn, "default@", "default:hunter2@", 1)})
		_, err := f.table.Describe(t.Context())
		f.expectBlocked(err, "authentication", "user default")

		if strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}

func TestBadOptionsShowNoSecret(t *testing.T) {
	for _, options := range []Options{
		{DSN: "clickhouse://user:hunter2@127.0.0.1:port/db"},
		{DSN: "clickhouse://user:hunter2%zz@127.0.0.1/db"},
		{DSN: "http://127.0.0.1?password=hunter2&compress=gzip"},
		{DSN: "hunter2"},
		{DSN: "clickhouse://user:hunter2@127.0.0.1", Settings: map[string]string{"a = 1, b": "2"}},
	} {
		if _, err := Open(options); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", options.DSN, err)
		}
	}
}
