package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

type generator struct {
	*rand.Rand
	// nulls is the share of values that are null, and variety the number of different texts.
	nulls   float64
	variety int
}

func (g *generator) typeName(depth int) string {
	leaves := []string{"Bool", "Int8", "Int64", "UInt32", "Float64", "String", "String"}
	switch kind := g.IntN(5); {
	case depth == 0 || kind < 2:
		return leaves[g.IntN(len(leaves))]
	case kind == 2:
		return "Array(" + g.typeName(depth-1) + ")"
	case kind == 3:
		return "Map(String, " + g.typeName(depth-1) + ")"
	default:
		return "Tuple(b " + g.typeName(depth-1) + ", a " + g.typeName(depth-1) + ")"
	}
}

func (g *generator) valueOrNull(t schema.Type) string {
	if g.Float64() < g.nulls {
		return "null"
	}

	return g.value(t)
}

func (g *generator) value(t schema.Type) string {
	var parts []string
	switch t.Kind {
	case schema.Bool:
		return strconv.FormatBool(g.IntN(2) == 0)
	case schema.Int:
		return strconv.FormatInt(int64(g.Uint64())>>(64-8*t.Size), 10)
	case schema.UInt:
		return fmt.Sprint(g.Uint32())
	case schema.Float:
		return fmt.Sprint(float64(g.IntN(9)-4) / 4)
	case schema.String:
		n := g.IntN(g.variety)
		return `"` + strings.Repeat(strconv.Itoa(n)+"é", n%4) + `"`
	case schema.Array:
		for range g.IntN(4) {
			parts = append(parts, g.valueOrNull(t.Fields[0].Type))
		}

		return "[" + strings.Join(parts, ",") + "]"
	case schema.Map:
		for i := range g.IntN(3) {
			parts = append(parts, fmt.Sprintf(`"k%d":%s`, i, g.valueOrNull(t.Fields[1].Type)))
		}
	default:
		for _, member := range t.Fields {
			if value := g.valueOrNull(member.Type); value != "null" {
				parts = append(parts, `"`+member.Name+`":`+value)
			}
		}
	}

	return "{" + strings.Join(parts, ",") + "}"
}

// One reused file takes random pages and row groups, whose texts outgrow their dictionaries at random points.
func TestRandomNestedValuesAreReadBack(t *testing.T) {
	t.Parallel()

	dir, total := t.TempDir(), 0
	for seed := range 24 {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
		f := newFixture(t, t.TempDir(), Options{}, fmt.Sprintf("z String, y %s, x %s, w %s", g.typeName(0), g.typeName(2), g.typeName(5)))
		fields := f.description.Columns.Fields()
		pool, err := pqfile.NewPool([]string{"zstd", "snappy", "gzip", "none"}[seed%4])
		must(t, err)

		file := pqfile.NewFile(pqfile.NewLayout(fields), pool)
		for use := range 2 {
			var data, want bytes.Buffer
			for range 1 + g.IntN(5) {
				g.nulls, g.variety = []float64{0, 0.05, 0.5, 1}[g.IntN(4)], []int{1, 7, 90, 100_000}[g.IntN(4)]

				records := make([]string, 1+g.IntN(400))
				for i := range records {
					records[i] = g.value(schema.Type{Kind: schema.Tuple, Fields: fields})
				}

				b := f.rows(records...).Batch
				var runs []batch.Rows
				for from := 0; from < len(records); from += g.IntN(3) {
					to := min(from+1+g.IntN(150), len(records))
					runs = append(runs, batch.Rows{Batch: b, From: from, To: to})
					want.WriteString(strings.Join(records[from:to], "\n") + "\n")
					total, from = total+to-from, to
				}

				file.AddPage(runs)

				if g.IntN(4) == 0 {
					must(t, file.EndRowGroup(&data))
				}
			}

			size, err := file.Finish(&data)
			must(t, err)
			equal(t, size, int64(data.Len()))
			name := fmt.Sprintf("%s/seed%d-%d.parquet", dir, seed, use)
			must(t, os.WriteFile(name, data.Bytes(), 0o600))
			must(t, os.WriteFile(name+".jsonl", want.Bytes(), 0o600))
			file.Reset()
		}
	}

	equal(t, python[int](t, "compare", dir), total)
	equal(t, len(newFixture(t, dir, Options{}, "").values("z")), total)
}
