package protobuf

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

func TestLongVarintAgreesWithThePlainOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		b := binary.AppendUvarint([]byte{0xff}, random.Uint64()>>random.IntN(64))
		b = binary.LittleEndian.AppendUint64(b, random.Uint64())
		b = b[:1+random.IntN(len(b))] // what is cut off stays within the capacity

		got, gotNext := longVarint(b, 1)
		if want, wantNext := varint(b, 1); got != want || gotNext != wantNext {
			t.Fatalf("%x gave %d and %d, want %d and %d", b, got, gotNext, want, wantNext)
		}
	}
}
