package value

import "github.com/sinkd/sinkd/internal/format/json"

// picking is a quicker way to the selected members of JSON. It gives the same trees as a walk.
type picking struct {
	*json.Picker
	// places are those of the selected members.
	places []*place
	// pause counts the documents to walk before the next try, as one that the picker gives up on is likely to have successors.
	pause int
}

const pauseAfterFailure = 32

// newPicking returns nil unless the walker reads bare JSON.
func (r *Recorder) newPicking(root *place) *picking {
	walker, isJSON := r.walker.(*json.Walker)
	if !isJSON || len(r.selected) == 0 || len(r.selected) > json.MaxPicked {
		return nil
	}

	p := &picking{Picker: json.NewPicker(r.selected, walker.MaxDepth)}

	for _, name := range r.selected {
		member, _, _ := root.member([]byte(name))
		p.places = append(p.places, &place{arena: r.arena, name: member.name})
	}

	return p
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

	for i, w := range wanted {
		picked, member, at := &head[w.Member], &members[i], p.places[w.Name]

		switch picked.Kind {
		case json.PlainText:
			*member = named(at.name, textWithin(body, picked.Start+1, picked.End-1))
		case json.ShortInteger:
			*member = named(at.name, OfInt(picked.Int))
		case json.Other:
			if _, err := p.Scalar(body, picked.Start, at); err != nil {
				return false
			}

			*member = named(at.name, a.open[len(a.open)-1])
		}
	}

	into.Tree = OfItems(Object, members)

	return true
}
