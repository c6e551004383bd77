package batch_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func pow2(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }

func integerAt(data []byte, signed bool) *big.Int {
	reversed := slices.Clone(data)
	slices.Reverse(reversed)

	n := new(big.Int).SetBytes(reversed)
	if signed && reversed[0] >= 0x80 {
		n.Sub(n, pow2(8*len(data)))
	}

	return n
}

// randomNumber favours the edges of the integer and decimal types.
func randomNumber(random *rand.Rand) string {
	n := big.NewInt(random.Int64() >> random.IntN(63))
	switch random.IntN(3) {
	case 0:
		n = pow2(8<<random.IntN(6) - random.IntN(2))
	case 1:
		n = pow10(random.IntN(1 + random.IntN(79)))
	}

	text := n.Add(n, big.NewInt(random.Int64N(3)-1)).Abs(n).String()
	if point := random.IntN(2 * len(text)); point > 0 && point < len(text) {
		text = text[:point] + "." + text[point:]
	}

	if random.IntN(6) == 0 {
		text += "e" + strconv.Itoa(random.IntN(21)-10)
	}

	if random.IntN(2) == 0 {
		text = "-" + text
	}

	return text
}

// A quoted number takes the plain path, and a bare one the fast paths; math/big judges both.
func TestExactNumbersAgreeWithBigArithmetic(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	names := []string{"Decimal(9,2)", "Decimal(18,4)", "Decimal(18,18)", "Decimal(19,0)", "Decimal(38,18)", "Decimal(76,37)"}
	for size := 8; size <= 256; size *= 2 {
		names = append(names, fmt.Sprint("Int", size), fmt.Sprint("UInt", size))
	}

	for _, name := range names {
		typ := parse(t, name)
		low, high := new(big.Int).Neg(pow10(typ.Precision)), pow10(typ.Precision)
		if typ.Kind == schema.UInt {
			low, high = big.NewInt(-1), pow2(8*typ.Size)
		} else if typ.Kind == schema.Int {
			low, high = new(big.Int).Not(pow2(8*typ.Size-1)), pow2(8*typ.Size-1)
		}

		for range 500 {
			text := randomNumber(random)
			want, _ := new(big.Rat).SetString(text)
			want.Mul(want, new(big.Rat).SetInt(pow10(typ.Scale)))

			fits := want.IsInt() && want.Num().Cmp(low) > 0 && want.Num().Cmp(high) < 0
			for _, spelling := range []string{text, `"` + text + `"`} {
				column, err := store(typ, spelling, batch.Rules{})
				if fits != (err == nil) || fits && integerAt(column.Data, typ.Kind != schema.UInt).Cmp(want.Num()) != 0 {
					t.Fatalf("%s into %s gave %v, %v; it fits: %t", spelling, name, column, err, fits)
				}
			}
		}
	}
}

func TestFloatsAgreeWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 5000 {
		text := randomNumber(random)
		wide, _ := strconv.ParseFloat(text, 64)

		column, err := store(parse(t, "Float64"), text, batch.Rules{})
		if err != nil || binary.LittleEndian.Uint64(column.Data) != math.Float64bits(wide) {
			t.Fatalf("%s into Float64 gave %v, %v", text, column, err)
		}

		narrow, overflow := strconv.ParseFloat(text, 32)

		column, err = store(parse(t, "Float32"), text, batch.Rules{})
		if (err == nil) != (overflow == nil) || err == nil && binary.LittleEndian.Uint32(column.Data) != math.Float32bits(float32(narrow)) {
			t.Fatalf("%s into Float32 gave %v, %v", text, column, err)
		}
	}
}

func TestTextTimesAgreeWithPackageTime(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	typ := schema.Type{Kind: schema.DateTime64, Scale: 6, FullRange: true}
	builder := formattest.NewBuilder(typ, batch.Rules{})
	layouts := []string{time.RFC3339Nano, "2006-01-02 15:04:05.000000-0700", "2006-01-02T15:04:05.000000000Z07:00:00", "2006/01/02 15:04:05.999999 -07:00"}
	var want []byte

	moment := time.Unix(0, 0)
	for i := range 20000 {
		// Neighbours often share their date, which the appender remembers.
		moment = moment.Add(time.Duration(random.Int64N(1e12)))
		if i%3 == 0 {
			moment = time.Unix(random.Int64N(315e9)-62e9, random.Int64N(1e9))
		}

		text := moment.In(time.FixedZone("", 900*(random.IntN(97)-48))).Format(layouts[i%len(layouts)])
		if err := builder.Column(0).Text([]byte(text)); err != nil || builder.EndRow(0, 0) != nil {
			t.Fatal(text, err)
		}

		want = binary.LittleEndian.AppendUint64(want, uint64(moment.UnixMicro()))
	}

	if rows, _ := builder.Seal(); !slices.Equal(rows.Columns[0].Data, want) {
		t.Error("the instants differ")
	}
}

// A record that fails at any byte must leave the columns as if it had never come.
func TestRollbackLeavesNoTrace(t *testing.T) {
	typ := formattest.Tuple(t, "s Nullable(String), a Array(Tuple(m Map(String, Array(Nullable(Int8))), e Enum8('x'=3))), j JSON, u UUID")
	good := []string{
		`{"s":null,"a":[{"m":{"k":[1,null]},"e":"x"},null],"j":{"z":1}}`,
		`{"s":"text","a":[{"m":{"k":[],"l":[null,2]}}],"u":"3210bc50-e007-42ce-a80f-ac08907677c6"}`,
	}

	build := func(between string) []batch.Column {
		builder, walker := formattest.NewBuilder(typ, batch.Rules{}), (&json.Bare{MaxDepth: 9}).NewWalker()
		builder.Wake()
		defer builder.Rest()

		for _, text := range []string{between, good[0], between, good[1], between} {
			if walker.Walk([]byte(text), builder.Column(0)) != nil || builder.EndRow(0, 0) != nil {
				builder.Rollback()
			}
		}

		rows, _ := builder.Seal()

		return rows.Columns
	}

	want := build("")
	for _, text := range good {
		for cut := range len(text) {
			if got := build(text[:cut]); !reflect.DeepEqual(got, want) || got[0].Len != 2 {
				t.Fatalf("after %s\n got %v\nwant %v", text[:cut], got, want)
			}
		}
	}
}
