package json

import (
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// headKeys are a walker's own keys for the heads of one order.
type headKeys struct {
	order order
	keys  []*key
}

func (h *headKeys) fit(head *Head) bool {
	return h != nil && h.order == head.order && len(h.keys) == len(head.Members)
}

// WalkPicked is Walk for a document whose head a Picker has read, and which is not read again. The head may be empty.
func (w *Walker) WalkPicked(body []byte, head *Head, into batch.Appender) error {
	root := &w.root

	if len(head.Members) == 0 || !format.IsSame(root.target, into) || w.memory > memoryForKeys {
		return w.Walk(body, into)
	}

	if !root.head.fit(head) {
		if learnt := root.learnHead(body, head); !learnt {
			return w.Walk(body, into)
		}
	}

	if err := into.BeginObject(); err != nil {
		return err
	}

	keys, members := root.head.keys, head.Members

	for n := 0; ; n++ {
		n += storeMembers(body, members[n:], keys[n:])
		if n == len(keys) {
			break
		}

		if _, _, err := w.members(body, members[n].Start, keys[n], &noGuesses, 1); err != nil {
			return err
		}
	}

	last := len(keys) - 1

	more, i, err := nextMember(body, members[last].End)
	if err == nil {
		i, err = w.restOfObject(body, i, more, into, root, &keys[last].next, 0)
	}

	if err != nil || i == len(body) {
		return err
	}

	return End(body, i)
}

// learnHead reports whether the keys that would be guessed here are those of a head, and keeps them if so.
func (p *place) learnHead(data []byte, head *Head) bool {
	if p.verbatim != nil {
		return false
	}

	if p.head == nil {
		p.head = new(headKeys)
	}

	keys, k, i := p.head.keys[:0], p.first, 1
	*p.head = headKeys{keys: keys}

	for _, member := range head.Members {
		if k == nil || !k.isAt(data, i) {
			return false
		}

		keys, k, i = append(keys, k), k.next, member.End+1
	}

	*p.head = headKeys{head.order, keys}

	return true
}

// storeMembers stores those that need no call, up to the first that does, and returns how many there were.
func storeMembers(data []byte, members []Member, keys []*key) int {
	members = members[:len(keys)]

	for n, k := range keys {
		if !k.gate.IsOpen() {
			return n
		}

		switch m := &members[n]; k.way {
		case asText:
			c, size := k.column, m.End-m.Start-len(`""`)
			if m.Kind != PlainText || k.doubtfulBits != 0 || !takesShortText(c, size) {
				return n
			}

			copyShortText(c, data, m.Start+1)
			endText(c, size)
		case asInteger:
			if m.Kind != ShortInteger || !k.takesInteger(m.Int) {
				return n
			}

			k.storeInteger(m.Int)
		case skipped:
		default:
			return n
		}

		k.gate.Shut()
	}

	return len(keys)
}

// noGuesses is a table of recent keys that has none, which makes members stop after one value.
var noGuesses [256]*key
