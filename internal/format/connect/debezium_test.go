package connect

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// captured returns what Debezium 3.7.1 wrote for a database under one time.precision.mode,
// flattened: some rows from its snapshot, then the same values from its stream.
func captured(t testing.TB, name string) [][]byte {
	text, err := os.ReadFile("testdata/" + name + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}

	return bytes.Split(bytes.TrimSpace(text), []byte("\n"))
}

func TestRealDebeziumMessagesGiveTheSourcesValues(t *testing.T) {
	postgres := func(times string) []string {
		const point = "\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf8?\x00\x00\x00\x00\x00\x00\x00\xc0"
		return []string{
			"'1955-05-05'," + times + `,-12.34,'123456789012345678901234.000000001',513,'\x00a',(1.5,-2,` +
				"'" + strings.NewReplacer("\x00", `\x00`, "\x01", `\x01`).Replace(point) + "',NULL),['1955-05-05',NULL],[1.5,-2.0]",
			"'2299-12-31','22", "'1900-01-01','1900-01-01 00:00:00",
		}
	}

	const at, usual = "'2024-07-01 12:00:00.500000'", "'08:15:30.12Z',37061693220000"
	for name, rows := range map[string][]string{
		"postgres_adaptive":    postgres("'1969-12-31 23:59:59.999999'," + at + ",'23:59:58.123456'," + usual),
		"postgres_isostring":   postgres("'1969-12-31 23:59:59.999999'," + at + ",'23:59:58.123456'," + usual),
		"postgres_nanoseconds": postgres("'1969-12-31 23:59:59.999999000'," + at + ",'23:59:58.123456000'," + usual),
		"postgres_structured":  postgres("'1969-12-31 23:59:59.999999'," + at + ",'23:59:58.123456000','10:15:30.12+02:00','P1Y2M3DT-4H-5M-6.78S'"),
		"mysql_adaptive":       {"18446744073709551615,'-838:59:58.500000','1969-12-31 23:59:59.999'," + at + `,2155,'a',513,-12.34,'{"a": 1}'`},
	} {
		messages := captured(t, name)
		if len(messages) != 2*len(rows) {
			t.Fatalf("%s has %d messages", name, len(messages))
		}

		for i, message := range messages {
			shape, body := formattest.Open(t, New(64), message)
			row := i % len(rows)
			want := fmt.Sprintf("(%d,%s", 1+row+i/len(rows)*10, rows[row])

			got, err := formattest.Values(shape, body, batch.Rules{Clamp: true})

			// Debezium spaces MySQL's JSON in a snapshot, and not in the stream.
			if !strings.HasPrefix(strings.Replace(got, `"a":1`, `"a": 1`, 1), want) {
				t.Errorf("%s: %v\n got %s\nwant %s", name, err, got, want)
			}

			// The rows after the first hold infinity and -infinity.
			_, err = formattest.Values(shape, body, batch.Rules{})
			if row > 0 {
				formattest.WantError(t, err, "out of range")
			}
		}
	}
}

// BenchmarkEnvelope shows what recognising an inline schema adds to walking its payload.
func BenchmarkEnvelope(b *testing.B) {
	f, message := New(64), captured(b, "postgres_adaptive")[0]
	shape, body := formattest.Open(b, f, message)
	b.Run("open", func(b *testing.B) {
		for reader := f.NewReader(); b.Loop(); {
			if again, _, _ := reader.Open(b.Context(), message, formattest.Nowhere); again != shape {
				b.Fatal("the shape changed")
			}
		}
	})

	b.Run("walk", func(b *testing.B) {
		walker := shape.NewWalker()
		builder := formattest.NewBuilder(schema.Type{Kind: schema.Tuple, Fields: shape.Schema().Fields()}, batch.Rules{})
		for b.Loop() {
			if err := walker.Walk(body, builder.Column(0)); err != nil {
				b.Fatal(err)
			}

			builder.Rollback()
		}
	})
}
