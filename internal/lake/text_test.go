package lake

import (
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sinkd/sinkd/pkg/schema"
)

func TestExactNumbersAreSpelledAsMathBigDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := 1 << rapid.IntRange(0, 5).Draw(t, "width")
		raw := rapid.SliceOfN(rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte{0, 0x80, 0xFF})), width, width).Draw(t, "raw")
		typ := schema.Type{Kind: schema.UInt}
		bigEndian := slices.Clone(raw)
		slices.Reverse(bigEndian)

		n := new(big.Int).SetBytes(bigEndian)
		if rapid.Bool().Draw(t, "signed") {
			typ = schema.Type{Kind: schema.Decimal, Scale: rapid.IntRange(0, 76).Draw(t, "scale")}
			if bigEndian[0] >= 0x80 {
				n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*width)))
			}
		}

		want := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(typ.Scale)), nil)).FloatString(typ.Scale)
		if got := string(AppendText(nil, &typ, raw)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
