package clickhouse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/test/harness"
)

// A widening that the server refuses would block its table for good.
func TestTheServerMakesEveryAllowedWideningExactly(t *testing.T) {
	farthest := [][2]string{
		{"Bool", "true"}, {"Int8", "-128"}, {"UInt8", "255"}, {"Int16", "-32768"}, {"Int32", "-2147483648"}, {"UInt32", "4294967295"},
		{"Int64", "-9223372036854775808"}, {"UInt64", "18446744073709551615"}, {"Int128", "-170141183460469231731687303715884105728"},
		{"UInt128", "340282366920938463463374607431768211455"}, {"Int256", "-1"}, {"Float32", "0.5"}, {"Float64", "0.1"},
		{"Decimal(9, 2)", "9999999.99"}, {"Decimal(18, 0)", strings.Repeat("9", 18)}, {"Decimal(38, 18)", strings.Repeat("9", 20) + ".5"},
		{"Decimal(76, 37)", "1.5"}, {"Date", "2149-06-06"}, {"Date32", "1900-01-01"}, {"DateTime('Asia/Tokyo')", "2106-01-01 01:02:03"},
		{"DateTime64(3, 'UTC')", "1931-01-01 01:02:03.456"}, {"DateTime64(9, 'UTC')", "2026-01-01 01:02:03"},
	}

	f, table := newFixture(t, shared, "tcp"), offlineTable(t, Options{})
	for _, have := range farthest {
		if have[0] == "Date" && shared.Version == harness.ClickHouse24 {
			have[1] = "2106-01-01" // the next test has later ones
		}

		casts := []string{"1"}
		for _, want := range farthest {
			wider, ok := ddl.Join(typeOf(have[0]), typeOf(want[0]), ddl.AnyGrowth)
			if ok && table.Allows(widen(add("v", have[0]).To, wider.String())) == nil {
				casts = append(casts, fmt.Sprintf("CAST(CAST(v AS %s) AS %s) = v", wider, have[0]))
			}
		}

		query := fmt.Sprintf("SELECT %s FROM (SELECT materialize(CAST('%s' AS %s)) AS v)", commas(casts), have[1], have[0])
		for i, same := range f.db.Query(query)[0] {
			if same != "1" {
				t.Errorf("%s is false for %s", casts[i], have[1])
			}
		}
	}
}

func TestAFarDateSurvivesItsWideningToATime(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (near Date, far Array(Date))"+plain, "INSERT INTO t VALUES ('2106-01-01', ['2149-06-06'])")
	f.must(f.apply(widen(f.column("near"), "DateTime64(3, 'UTC')")))

	err := f.apply(widen(f.column("far"), "Array(DateTime64(3, 'UTC'))"))
	if shared.Version == harness.ClickHouse24 {
		f.expectBlocked(err, "schema_change", "could lose values")
	} else {
		f.must(err)
	}

	f.expect("SELECT toDate32(near), toDate32(far[1]) FROM t", "2106-01-01|2149-06-06")
}
