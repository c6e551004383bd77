package protobuf

import (
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/pkg/batch"
)

// randomMessage writes fields 1 and up, of these kinds: n is a number, s a string and d a double. Some are left out.
func randomMessage(random *rand.Rand, kinds string) (message []byte) {
	for i, kind := range kinds {
		number := protowire.Number(i + 1)

		if i > 0 && random.IntN(5) == 0 {
			continue
		}

		switch kind {
		case 'n':
			message = protowire.AppendTag(message, number, protowire.VarintType)
			message = protowire.AppendVarint(message, 1+random.Uint64N(1<<random.IntN(30)))
		case 'd':
			message = protowire.AppendTag(message, number, protowire.Fixed64Type)
			message = protowire.AppendFixed64(message, random.Uint64())
		default:
			text := make([]byte, 1+random.IntN(1<<random.IntN(8)))
			for i := range text {
				text[i] = byte(' ' + random.IntN(95))
			}

			message = protowire.AppendTag(message, number, protowire.BytesType)
			message = protowire.AppendBytes(message, text)
		}
	}

	return message
}

func TestMessagesAfterTheirLengthsGiveNoRowAndPlainOnesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))

	for kinds, fields := range map[string]string{
		"ns":   "int64 a = 1; string b = 2;",
		"nsd":  "int64 a = 1; string b = 2; double c = 3;",
		"ssns": "string a = 1; string b = 2; int64 c = 3; string d = 4;",
		"nnn":  "int64 a = 1; int64 b = 2; int64 c = 3;",
	} {
		s, _ := mustCompile(t, messageOf("proto3", fields))
		f, walker := unframed{s}, s.newWalker()

		for range 20_000 {
			message := randomMessage(random, kinds)
			if _, _, err := f.Open(t.Context(), message, formattest.Nowhere); err != nil {
				t.Errorf("%s: the plain message %x: %v", kinds, message, err)
			}

			record := protowire.AppendBytes(nil, message)
			for random.IntN(3) == 0 {
				record = protowire.AppendBytes(record, randomMessage(random, kinds))
			}

			if _, _, err := f.Open(t.Context(), record, formattest.Nowhere); err == nil {
				t.Errorf("%s: %x was taken for one message; its walk gives %v", kinds, record, walker.Walk(record, batch.Discard))
			}
		}
	}
}
