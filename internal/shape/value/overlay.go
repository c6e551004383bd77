package value

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/batch"
)

// Overlay passes a document to an appender as it is walked, except for some members, which it takes from a tree.
// Walkers keep the appenders of members, so the others cost no more than they would without it.
type Overlay struct {
	batch.Appender
	// Names are the members to replace. Those that Tree lacks are left out.
	Names []Label
	Tree  *Value

	player Player
}

// Member implements batch.Appender.
func (o *Overlay) Member(name []byte) (batch.Appender, bool, error) {
	// Asking for a replaced member too keeps its column's place in a new table.
	member, stable, err := o.Appender.Member(name)
	if slices.ContainsFunc(o.Names, func(label Label) bool { return label.Value() == string(name) }) {
		member = batch.Discard
	}

	return member, stable, err
}

// EndObject implements batch.Appender.
func (o *Overlay) EndObject() error {
	members := o.Tree.Items()
	for i := range members {
		member := &members[i]
		if !slices.Contains(o.Names, member.Name.label) {
			continue
		}

		if err := o.player.member(member, o.Appender); err != nil {
			return err
		}
	}

	return o.Appender.EndObject()
}
