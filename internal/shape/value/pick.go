package value

import "github.com/sinkd/sinkd/internal/format/json"

// picking is a quicker way to the selected members of JSON. It gives the same members as a walk, though maybe in another order.
type picking struct {
	*json.Picker
	slots []slot
	// other takes the scalars that the picker leaves unread.
	other place
	// pause counts the documents to walk before the next try, as one that the picker gives up on is likely to have successors.
	pause int
}

const pauseAfterFailure = 32

// newPicking returns nil unless the walker reads bare JSON.
func (r *Recorder) newPicking() *picking {
	names := r.selected.Names

	walker, isJSON := r.walker.(*json.Walker)
	if !isJSON || len(names) == 0 || len(names) > json.MaxPicked {
		return nil
	}

	return &picking{Picker: json.NewPicker(names, walker.MaxDepth), slots: r.selected.slots, other: place{arena: r.arena}}
}

func (p *picking) read(a *Arena, body []byte, into *Document) (ok bool) {
	if p.pause > 0 {
		p.pause--
		return false
	}

	wanted, ok := p.Pick(body, &into.Head)
	if !ok {
		p.pause = pauseAfterFailure
		return false
	}

	head, members := into.Head.Members, a.reserve(len(wanted))
	into.Tree = OfItems(Object, members)

	for i, w := range wanted {
		picked, name := &head[w.Member], p.slots[w.Name].name

		switch picked.Kind {
		case json.PlainText:
			members[i] = named(name, textWithin(body, picked.Start+1, picked.End-1))
		case json.ShortInteger:
			members[i] = named(name, OfInt(picked.Int))
		case json.Other:
			if _, err := p.Scalar(body, picked.Start, &p.other); err != nil {
				return false
			}

			members[i] = named(name, a.open[len(a.open)-1])
		}
	}

	return true
}
