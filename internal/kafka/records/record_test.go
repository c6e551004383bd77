package records

import (
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestShortRecordsAreParsedAsAnyIs(t *testing.T) {
	random, taken := rand.New(rand.NewPCG(1, 2)), 0
	number := func() int64 { return []int64{-1, 0, 1, 63, 64, 300, -300, 8191, 8192}[random.IntN(9)] }

	for range 20_000 {
		body := binary.AppendVarint(binary.AppendVarint([]byte{0}, number()), number())

		for range 2 {
			size := number()
			body = append(binary.AppendVarint(body, size), make([]byte, max(size, 0))...)
		}

		data := append(append(binary.AppendVarint(nil, int64(len(body)+1)), body...), 0, 9, 9)
		if random.IntN(3) == 0 {
			data[random.IntN(min(len(data), 12))] = byte(random.Uint32())
		}

		var short, plain Record

		data = data[:len(data)-random.IntN(4)]
		if size := short.parseShort(data); size > 0 {
			taken++

			if size != plain.parseAny(data) || !reflect.DeepEqual(short, plain) {
				t.Fatalf("%x gives %+v, want %+v", data[:min(len(data), 16)], short, plain)
			}
		}
	}

	if taken < 1000 {
		t.Errorf("only %d records were short", taken)
	}
}
