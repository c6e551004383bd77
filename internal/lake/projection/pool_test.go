package projection

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/listing"
	"github.com/sinkd/sinkd/pkg/schema"
)

func TestAProjectionPicksDefaultsWidensAndAppends(t *testing.T) {
	target := targetOf(t, columns(t, "id Int64, price Decimal(18,4), later String, note Nullable(String), day Date, region Nullable(String)"), config.Schema{})
	file := encode(t, columns(t, "note String, unwanted String, price Decimal(9,2), id Int8"),
		`{"id":-1,"price":1.25,"unwanted":"x","note":"a"}`, `{"id":2,"price":-3}`)
	equal(t, newWorker().readAll(open(t, file, "day=1970-01-11", "region"), target), []string{"-1 12500 - a 10 null", "2 -30000 - null 10 null"})
}

func TestPooledAndFreshProjectionsGiveEqualRows(t *testing.T) {
	table := columns(t, "id Int64, n Nullable(Int32), s String, dt String, region Nullable(String)")
	targets := []*bind.Target{
		targetOf(t, table, config.Schema{}), targetOf(t, table, config.Schema{Exclude: []string{"s"}}),
		targetOf(t, table, config.Schema{OnOutOfRange: config.OutOfRangeClamp}), targetOf(t, table[:2], config.Schema{}),
	}

	versions := []string{"id Int16, n Int32", "id Int32, n Int64, s String", "s String, n Decimal(18,2), id Int64, dt String", "id String, n String"}

	random, pooled, reads, failures := rand.New(rand.NewPCG(1, 2)), newWorker(), 0, 0
	for range 400 {
		version := versions[random.IntN(len(versions))]

		records := make([]string, 1+random.IntN(6))
		for i := range records {
			n := []string{"null", "7", "-7", "8"}[random.IntN(4)]
			if strings.Contains(version, "n Int64") && random.IntN(4) == 0 {
				n = "5000000000"
			}

			records[i] = fmt.Sprintf(`{"id":%d,"n":%s,"s":"s%[1]d","dt":"own"}`, random.IntN(1000), n)
		}

		dt := fmt.Sprint("dt=", random.IntN(9))
		source := open(t, encode(t, columns(t, version), records...), [][]string{nil, {dt}, {"region", dt}, {dt, "region=eu"}}[random.IntN(4)]...)
		target, from := targets[random.IntN(len(targets))], random.Int64N(source.Rows())
		to := from + 1 + random.Int64N(source.Rows()-from)

		// A reader that is left half way must not bear on the next.
		abandoned := pooled.NewReader(source, target, 0, source.Rows())
		if rows, err := abandoned.Read(1, 1); err == nil {
			rows.Release()
		}

		abandoned.Close()

		fresh := drain(newWorker().NewReader(source, target, from, to))
		equal(t, drain(pooled.NewReader(source, target, from, to)), fresh)
		reads += 2

		if strings.HasPrefix(fresh[len(fresh)-1], "row ") {
			failures++
		} else {
			equal(t, len(fresh), int(to-from))
		}
	}

	if pooled.builds >= reads/2 || failures == 0 {
		t.Errorf("%d reads built %d projections and %d failed, which proves too little", reads, pooled.builds, failures)
	}
}

func numbered(t *testing.T, from int) Source {
	return open(t, encode(t, columns(t, "id Int64"), fmt.Sprintf(`{"id":%d}`, from), fmt.Sprintf(`{"id":%d}`, from+1), fmt.Sprintf(`{"id":%d}`, from+2)))
}

func TestInterleavedReadersNeverShareAProjection(t *testing.T) {
	w, target := newWorker(), targetOf(t, columns(t, "id Int64"), config.Schema{})
	for range 2 {
		a, b := w.NewReader(numbered(t, 10), target, 0, 3), w.NewReader(numbered(t, 20), target, 0, 3)
		var got []string
		for _, reader := range []*Reader{a, b, b, a, a, b} {
			rows, err := reader.Read(1, 1)
			must(t, err)
			got = append(got, spell(rows, target)...)

			if a.lease != nil && a.lease == b.lease {
				t.Fatal("two readers hold one projection")
			}
		}

		equal(t, got, []string{"10", "20", "21", "11", "12", "22"})
		equal(t, w.builds, 2)
	}
}

func TestALeaseLastsFromTheFirstRowUntilTheLastOrClose(t *testing.T) {
	w, target := newWorker(), targetOf(t, columns(t, "id Int64"), config.Schema{})
	exhausted := w.NewReader(numbered(t, 0), target, 0, 3)
	equal(t, w.builds, 0)
	_, err := exhausted.Read(3, 1<<20)
	must(t, err)

	closed := w.NewReader(numbered(t, 0), target, 0, 3)
	_, err = closed.Read(1, 1<<20)
	must(t, err)
	closed.Close()
	closed.Close()
	exhausted.Close()
	equal(t, drain(closed), nil)
	equal(t, w.builds, 1)

	// However often it was closed, it came back once.
	_, err = w.NewReader(numbered(t, 0), target, 0, 3).Read(1, 1<<20)
	must(t, err)
	equal(t, w.builds, 1)
	equal(t, w.readAll(numbered(t, 5), target), []string{"5", "6", "7"})
	equal(t, w.builds, 2)
}

func TestARowOver1MBDropsItsProjection(t *testing.T) {
	fields := columns(t, "s String")
	w, target := newWorker(), targetOf(t, fields, config.Schema{})
	for _, step := range []struct{ size, builds int }{{999_000, 1}, {1_000_001, 1}, {1, 2}, {1, 2}} {
		text := strings.Repeat("x", step.size)
		equal(t, w.readAll(open(t, encode(t, fields, `{"s":"`+text+`"}`)), target), []string{text})
		equal(t, w.builds, step.builds)
	}
}

func TestAnEmptyOrPrunedFileBuildsNoProjection(t *testing.T) {
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"dt=1/kept.parquet":        encode(t, columns(t, "id Int64"), `{"id":1}`),
		"dt=1/empty.parquet":       encode(t, columns(t, "id Int8")),
		"dt=2/pruned.parquet":      encode(t, columns(t, "id Int16"), `{"id":2}`),
		"dt=1/_temporary/.parquet": encode(t, columns(t, "id Int32"), `{"id":3}`),
		"dt=1/_SUCCESS":            nil,
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}

	store, err := storage.NewLocal(dir)
	must(t, err)
	files, err := ChooseFiles(listing.Options{Partitions: []string{"dt=1"}})
	must(t, err)
	w, target := newWorker(), targetOf(t, columns(t, "id Int64, dt String"), config.Schema{})

	var rows []string
	for entry, err := range files.Walk(t.Context(), store) {
		must(t, err)
		data, err := storage.ReadFile(t.Context(), store, entry.Path)
		must(t, err)
		source := open(t, data)
		source.Partitions = PartitionsOf(store, entry.Path)
		rows = append(rows, w.readAll(source, target)...)
	}

	equal(t, drain(w.NewReader(numbered(t, 0), targetOf(t, columns(t, "id String"), config.Schema{}), 3, 9)), nil)
	equal(t, rows, []string{"1 1"})
	equal(t, w.builds, 1)
}

// inputs are all that a projection is compiled from.
type inputs struct {
	table, file string
	// alias is a former name of the file's first column, and tableAlias one of the table's.
	alias, tableAlias string
	folders           []string
	settings          config.Schema
}

func (in inputs) read(t *testing.T, w *Worker) []string {
	file, table := columns(t, in.file), columns(t, in.table)
	file[0].Aliases, table[0].Aliases = strings.Fields(in.alias), strings.Fields(in.tableAlias)
	data := encode(t, file, `{"n":300,"m":301,"at":"1970-01-02 00:00:00","price":1.5,"ip":"0.0.0.9"}`)

	return w.readAll(open(t, data, in.folders...), targetOf(t, table, in.settings))
}

// Each case changes one input and so the rows, which a projection from the pool would not.
func TestEveryInputIsInTheKey(t *testing.T) {
	base := inputs{
		table: "n Int16, at DateTime, price Decimal(9,3), a String, b String", file: "n Int32, at String, price Decimal(9,2)", folders: []string{"a=1"},
	}

	swap := func(text *string, from, to string) { *text = strings.Replace(*text, from, to, 1) }
	type edit = func(*inputs)

	for name, c := range map[string]struct{ both, second edit }{
		"requested columns": {second: func(in *inputs) { in.table += ", more String" }},
		"requested type":    {second: func(in *inputs) { swap(&in.table, "(9,3)", "(9,4)") }},
		"requested zone":    {second: func(in *inputs) { swap(&in.table, "DateTime", "DateTime('Asia/Tokyo')") }},
		"requested alias":   {func(in *inputs) { swap(&in.file, "n ", "m ") }, func(in *inputs) { in.tableAlias = "m" }},
		"partition key":     {second: func(in *inputs) { in.folders = []string{"b=1"} }},
		"partition count":   {second: func(in *inputs) { in.folders = []string{"a=1", "b=2"} }},
		"partition order":   {func(in *inputs) { in.folders = []string{"a=1", "b=2"} }, func(in *inputs) { in.folders = []string{"b=1", "a=2"} }},
		"file's names":      {second: func(in *inputs) { swap(&in.file, "n ", "m ") }},
		"file's rename": {
			func(in *inputs) { swap(&in.file, "n ", "m "); in.settings.NewFields = config.NewFieldsAdd }, func(in *inputs) { in.alias = "b" },
		},
		"time zone":    {second: func(in *inputs) { in.settings.Timezone = "Asia/Tokyo" }},
		"range policy": {func(in *inputs) { swap(&in.table, "Int16", "Int8"); in.settings.OnOutOfRange = config.OutOfRangeClamp }, func(in *inputs) { in.settings.OnOutOfRange = "" }},
		"exclusions":   {second: func(in *inputs) { in.settings.Exclude = []string{"n"} }},
		"column types": {func(in *inputs) {
			swap(&in.file, "at String", "at DateTime64(3)")
			in.settings = config.Schema{NewFields: config.NewFieldsAdd, Columns: map[string]string{"at": "DateTime"}}
		}, func(in *inputs) { in.settings.Columns = nil }},
		"new fields": {func(in *inputs) { in.file += ", m Int32" }, func(in *inputs) { in.settings.NewFields = config.NewFieldsReject }},
	} {
		t.Run(name, func(t *testing.T) {
			first := base
			if c.both != nil {
				c.both(&first)
			}

			second := first
			c.second(&second)

			w, want := newWorker(), second.read(t, newWorker())
			if slices.Equal(first.read(t, w), want) {
				t.Fatalf("the input changes nothing: %q", want)
			}

			equal(t, second.read(t, w), want)
			equal(t, w.builds, 2)
		})
	}
}

func TestFilesThatDifferOnlyInATypeShareNoProjection(t *testing.T) {
	w, target := newWorker(), targetOf(t, columns(t, "v String"), config.Schema{})
	for i, c := range []struct{ typ, value string }{
		{"Int32", "-1"}, {"UInt32", "4294967295"}, {"Int64", "-5000000000"}, {"Decimal(9,1)", "1.5"}, {"Decimal(9,2)", "1.25"},
		{"Date32", `"1970-01-02"`}, {"DateTime64(3)", `"1970-01-01T00:00:00.001Z"`}, {"DateTime64(6)", `"1970-01-01T00:00:00.000001Z"`},
	} {
		source := open(t, encode(t, columns(t, "v "+c.typ), `{"v":`+c.value+`}`))
		equal(t, w.readAll(source, target), []string{strings.Trim(c.value, `"`)})
		equal(t, w.builds, i+1)
	}
}

func TestNothingThatVariesByRunIsInTheKey(t *testing.T) {
	w := newWorker()
	for run := range 3 {
		settings := config.Schema{Timezone: "Asia/Tokyo", Exclude: []string{"x"}, Columns: map[string]string{"a": "Int8", "b": "Int8", "c": "Int8"}}
		target := targetOf(t, columns(t, "id Int64, dt Int32"), settings)
		records := slices.Repeat([]string{fmt.Sprintf(`{"id":%d}`, run)}, run+1)
		source := open(t, encode(t, []schema.Field{{Name: "id", Type: schema.Type{Kind: schema.Int, Size: 8}}}, records...), fmt.Sprint("dt=", run))
		equal(t, w.readAll(source, target), slices.Repeat([]string{fmt.Sprint(run, run)}, run+1))
	}

	equal(t, w.builds, 1)
}
