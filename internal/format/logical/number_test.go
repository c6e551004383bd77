package logical_test

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
)

// decimalOf is a walker whose bodies are unscaled numbers.
type decimalOf struct {
	scale   int
	scratch logical.Scratch
}

func (d *decimalOf) Walk(body []byte, into batch.Appender) error {
	return d.scratch.Decimal(into, "d", body, d.scale)
}

func TestDecimalsOfAnySizeAgreeWithBigNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	walker := new(decimalOf)
	for range 5000 {
		unscaled := make([]byte, 1+random.IntN(40))
		for i := range unscaled {
			unscaled[i] = []byte{0, 0, 0xff, 0xff, 0x80, byte(random.Uint32())}[random.IntN(6)]
		}

		n := new(big.Int).SetBytes(unscaled)
		if unscaled[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}

		walker.scale = random.IntN(120) - 20
		want, _ := new(big.Rat).SetString(n.String() + "e" + big.NewInt(int64(-walker.scale)).String())

		got, err := formattest.Text(walker, unscaled)
		if err != nil || got != want.FloatString(max(walker.scale, 0)) {
			t.Fatalf("% x at scale %d gave %s, %v; want %s", unscaled, walker.scale, got, err, want.FloatString(max(walker.scale, 0)))
		}
	}
}

func TestAFalseScaleOrLengthCostsLittle(t *testing.T) {
	got, _ := formattest.Text(&decimalOf{scale: 1 << 30}, []byte{12})
	formattest.Equal(t, got, "12e-1073741824")
	_, err := formattest.Text(new(decimalOf), append([]byte{1}, make([]byte, 1<<20)...))
	formattest.WantError(t, err, "column d", "the most is")
	_, err = formattest.Text(new(decimalOf), nil)
	formattest.WantError(t, err, "no bytes")
}

func TestDecimalTypesHoldTheirDigits(t *testing.T) {
	for digits, want := range map[[2]int]string{
		{10, 2}: "Decimal(10, 2)", {0, 2}: "Decimal(38, 2)", {0, 30}: "Decimal(76, 30)",
		{5, -3}: "Decimal(8, 0)", {2, 5}: "Decimal(5, 5)", {77, 2}: "String",
	} {
		formattest.Equal(t, logical.DecimalType(digits[0], digits[1]).String(), want)
	}
}
