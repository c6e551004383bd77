package batch

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"testing"
	"time"
)

func TestUTCTimesAgreeWithThePlainParser(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	taken := 0
	for range 200_000 {
		layout := "2006-01-02T15:04:05" + ".000000000"[:random.IntN(11)] + "Z"
		text := []byte(time.Unix(random.Int64N(315e9)-62e9, random.Int64N(1e9)).UTC().Format(layout))

		at := random.IntN(len(text))
		switch random.IntN(3) {
		case 0:
			text[at] = byte(random.Uint32())
		case 1:
			text[at] = '/' + byte(random.IntN(12))
		}

		seconds, nanos, ok := new(calendar).parseUTC(text)
		if !ok {
			continue
		}

		taken++

		if want, ok := new(calendar).parse(text); !ok || want != (civilTime{seconds: seconds, nanos: nanos, zoned: true}) {
			t.Fatalf("%q read as %d and %d, want %+v, %t", text, seconds, nanos, want, ok)
		}
	}

	if taken < 50_000 {
		t.Errorf("the fast path took only %d", taken)
	}
}

func TestUnhexAgreesWithPackageHex(t *testing.T) {
	for at := range 8 {
		for c := range 256 {
			text := []byte("09afAF5c")
			text[at] = byte(c)
			want, err := hex.DecodeString(string(text))

			word := binary.LittleEndian.Uint64(text)

			got, bad := uint32(unhex(word)), notHex(word)
			if (bad != 0) != (err != nil) || err == nil && got != binary.LittleEndian.Uint32(want) {
				t.Fatalf("%q gave %x, %x", text, got, bad)
			}
		}
	}
}
