package ddl_test

import (
	"fmt"
	"testing"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

func parse(t *testing.T, name string) schema.Type {
	t.Helper()

	parsed, err := schema.ParseType(name)
	if err != nil {
		t.Fatal(err)
	}

	return parsed
}

func TestJoin(t *testing.T) {
	for _, c := range []struct {
		have, want string
		growth     ddl.Growth
		joined     string // empty if there is none
	}{
		{"Int32", "Int64", ddl.Range, "Int64"},
		{"Int32", "Int64", ddl.AnyGrowth &^ ddl.Range, "Int32"},
		{"Int64", "Int8", ddl.AnyGrowth, "Int64"},
		{"UInt64", "Int8", ddl.Range, "Int128"},
		{"UInt256", "Int8", ddl.Range, ""},
		{"Int64", "Decimal(10,2)", ddl.Range, "Decimal(21,2)"},
		{"Decimal(10,2)", "Decimal(10,4)", ddl.Range, "Decimal(12,4)"},
		{"Decimal(76,0)", "Decimal(5,2)", ddl.Range, ""},
		{"Int32", "Float32", ddl.Range, "Float64"},
		{"Int64", "Float64", ddl.AnyGrowth, ""},
		{"Float32", "Float64", ddl.Precision, "Float64"},
		{"Int32", "Nullable(Int8)", ddl.Nulls, "Nullable(Int32)"},
		{"Nullable(Int32)", "Int64", ddl.AnyGrowth, "Nullable(Int64)"},
		{"Int32", "String", ddl.AnyGrowth, ""},
		{"LowCardinality(String)", "Nullable(Int64)", ddl.AnyGrowth, "LowCardinality(Nullable(String))"},
		{"Date", "Date32", ddl.Range, "Date32"},
		{"Date32", "DateTime64(3)", ddl.Precision, "DateTime64(3,'UTC')"},
		{"DateTime64(3,'UTC')", "DateTime64(6)", ddl.Precision, "DateTime64(6,'UTC')"},
		{"DateTime64(6)", "DateTime64(3)", ddl.AnyGrowth, "DateTime64(6)"},
		{"Enum8('a'=5)", "Enum8('b'=1,'a'=2)", ddl.Range, "Enum8('a'=5,'b'=6)"},
		{"Array(Int8)", "Array(Nullable(Int16))", ddl.AnyGrowth, "Array(Nullable(Int16))"},
		{"Map(String,Tuple(a Int8))", "Map(String,Tuple(b Bool))", ddl.Members, "Map(String,Tuple(a Int8,b Nullable(Bool)))"},
		{"Tuple(a Int8)", "Tuple(A Int16)", ddl.AnyGrowth, "Tuple(a Int16)"},
		{"Array(Int8)", "Int8", ddl.AnyGrowth, ""},
	} {
		have := parse(t, c.have)
		got, ok := ddl.Join(have, parse(t, c.want), c.growth)

		want := have
		if c.joined != "" {
			want = parse(t, c.joined)
		}

		if got.String() != want.String() || ok != (c.joined != "") || have.String() != parse(t, c.have).String() {
			t.Errorf("%s and %s joined as %s (%t), want %q", c.have, c.want, got, ok, c.joined)
		}
	}
}

// Instances widen in any order, so the order must not matter, and a repeat must change nothing.
func TestJoinCommutesAndSettles(t *testing.T) {
	for _, family := range [][]string{
		{"Bool", "Int8", "UInt8", "Nullable(Int16)", "UInt32", "Int64", "UInt64", "Int128", "Decimal(9,2)", "Decimal(38,18)"},
		{"Float32", "Float64", "Int16", "Int32"},
		{"Date", "Date32", "DateTime64(3,'UTC')", "Nullable(DateTime64(6,'UTC'))"},
	} {
		for _, a := range family {
			for _, b := range family {
				ab, _ := ddl.Join(parse(t, a), parse(t, b), ddl.AnyGrowth)
				ba, _ := ddl.Join(parse(t, b), parse(t, a), ddl.AnyGrowth)

				again, _ := ddl.Join(ab, parse(t, b), ddl.AnyGrowth)
				if ab.String() != ba.String() || again.String() != ab.String() {
					t.Errorf("%s and %s give %s, the other way %s, and again %s", a, b, ab, ba, again)
				}
			}
		}
	}
}

type anyType struct{}

func (anyType) Storable(t schema.Type) schema.Type { return t }
func (anyType) Allows(ddl.Change) error            { return nil }

func TestDiff(t *testing.T) {
	growth := func(schema.Field) ddl.Growth { return ddl.AnyGrowth }
	columns := parse(t, "Tuple(id Int32, city String, kept Bool, n Int8, Case Int8)").Fields
	wanted := parse(t, "Tuple(id Int64, town Nullable(String), extra UUID, n String, case Int8, unknown Nothing)").Fields
	wanted[1].Aliases = []string{"city"}
	changes := ddl.Diff(columns, wanted, growth, anyType{})

	want := "[widen id from Int32 to Int64 rename city to town widen town from String to Nullable(String) add extra UUID retype n from Int8 to String]"
	if got := fmt.Sprint(changes); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}

	after := ddl.Apply(columns, changes)
	if again := ddl.Diff(after, wanted, growth, anyType{}); again != nil {
		t.Errorf("changes remain: %v", again)
	}

	if late := ddl.Diff(after, parse(t, "Tuple(city String)").Fields, growth, anyType{}); late != nil {
		t.Errorf("a record from before the rename needs %v", late)
	}

	if got := fmt.Sprint(ddl.Diff(after, parse(t, "Tuple(city String, town String)").Fields, growth, anyType{})); got != "[add city String]" {
		t.Errorf("a new field with a former name needs %s", got)
	}
}
