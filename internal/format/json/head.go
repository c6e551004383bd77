package json

import (
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// headKeys are a walker's own keys for the heads of one order.
type headKeys struct {
	order order
	keys  []*key
	// targets has, close together, what storing a member needs of each key.
	targets []target
}

func (h *headKeys) add(k *key) {
	// A value that must pass a gate, or be checked for UTF-8, is left to the walker.
	t := k.target
	if k.gate != (format.Gate{}) || k.way == asText && k.doubtfulBits != 0 {
		t.way = byAppender
	}

	h.keys, h.targets = append(h.keys, k), append(h.targets, t)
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

	known := root.head

	n := known.store(body, head, 0)
	for n < len(known.keys) {
		if _, _, err := w.members(body, head.Members[n].Start, known.keys[n], &noGuesses, 1); err != nil {
			return err
		}

		n = known.store(body, head, n+1)
	}

	last := len(known.keys) - 1

	more, i, err := nextMember(body, head.Members[last].End)
	if err == nil {
		i, err = w.restOfObject(body, i, more, into, root, &known.keys[last].next, 0)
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

	known, k, i := p.head, p.first, 1
	*known = headKeys{keys: known.keys[:0], targets: known.targets[:0]}

	for _, member := range head.Members {
		if k == nil || !k.isAt(data, i) {
			return false
		}

		known.add(k)
		k, i = k.next, member.End+1
	}

	known.order = head.order

	return true
}

// store stores a head's members from the nth on for as long as they need no call. It returns the place of the first that it leaves.
func (h *headKeys) store(data []byte, head *Head, n int) int {
	targets := h.targets
	members := head.Members[:len(targets)]

	for ; uint(n) < uint(len(targets)); n++ {
		t, m := &targets[n], &members[n]

		switch {
		case t.way == asText && m.Kind == PlainText:
			c, size := t.column, m.End-m.Start-len(`""`)
			if !takesShortText(c, size) {
				return n
			}

			copyShortText(c, data, m.Start+1)
			endText(c, size)
		case t.way == asInteger && m.Kind == ShortInteger && t.takesInteger(m.Int):
			t.storeInteger(m.Int)
		case t.way != skipped:
			return n
		}
	}

	return n
}

// noGuesses is a table of recent keys that has none, which makes members stop after one value.
var noGuesses [256]*key
