package value

import (
	"bytes"
	"slices"
	"unique"

	"github.com/sinkd/sinkd/pkg/batch"
)

// Overlay passes a document to an appender as it is walked, except for some members, which it takes from a tree.
// Walkers keep the appenders of members, so the others cost no more than they would without it.
type Overlay struct {
	batch.Appender
	Tree *Value

	replaced []replacement
	player   Player
}

type replacement struct {
	label label
	slot  slot
	batch.Binder
}

// NewOverlay takes the names of the members to replace. Those that a tree lacks are left out.
func NewOverlay(into batch.Appender, names []string, among *Selection) *Overlay {
	o := &Overlay{Appender: into}
	for _, name := range names {
		o.replaced = append(o.replaced, replacement{unique.Make(name), among.slotOf(name), batch.Binder{Name: []byte(name)}})
	}

	return o
}

// Member implements batch.Appender.
func (o *Overlay) Member(name []byte) (batch.Appender, bool, error) {
	// Asking for a replaced member too keeps its column's place in a new table.
	member, stable, err := o.Appender.Member(name)
	if slices.ContainsFunc(o.replaced, func(r replacement) bool { return bytes.Equal(r.Name, name) }) {
		member = batch.Discard
	}

	return member, stable, err
}

// EndObject implements batch.Appender.
func (o *Overlay) EndObject() error {
	for i := range o.replaced {
		r := &o.replaced[i]

		candidates := o.Tree.Items()
		if r.slot.isFilled(candidates) {
			candidates = candidates[r.slot.index:][:1]
		}

		// A name that the tree has twice is given twice, for the table to refuse or to overflow.
		for j := range candidates {
			if candidates[j].Name.label != r.label {
				continue
			}

			into, err := r.Bind(o.Appender)
			if err == nil {
				err = o.player.Play(&candidates[j], into)
			}

			if err != nil {
				return err
			}
		}
	}

	return o.Appender.EndObject()
}
