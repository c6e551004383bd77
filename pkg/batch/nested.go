package batch

import "github.com/sinkd/sinkd/pkg/schema"

type arrayAppender struct {
	cell
	element    Appender
	entryBytes int
}

func (a *arrayAppender) BeginList() error           { return nil }
func (a *arrayAppender) Element() (Appender, error) { return a.element, a.charge(a.entryBytes) }
func (a *arrayAppender) EndList() error             { return a.endEntries() }

// entry returns the cell of a list's elements, or of a map's keys or values.
func (c *cell) entry(part int) cell {
	entry := c.builder.newCell(c.Refuser.Column, c.parts[part])
	entry.isEntry = true

	return entry
}

func (c *cell) endEntries() error {
	c.Ends = append(c.Ends, uint32(c.parts[0].Len))
	c.Len++

	return nil
}

type mapAppender struct {
	cell
	key, value Appender
	entryBytes int
}

func (a *mapAppender) BeginObject() error { return nil }
func (a *mapAppender) EndObject() error   { return a.endEntries() }

func (a *mapAppender) Member(name []byte) (Appender, bool, error) {
	if err := a.charge(a.entryBytes); err != nil {
		return nil, false, err
	}

	return a.value, false, a.key.Text(name)
}

// tupleAppender takes an object by name, or a list by position.
type tupleAppender struct {
	cell
	members                    []Appender
	next                       int
	byNameOnly, byPositionOnly bool
	// isPoint is set if the members are coordinates, which mean nothing unless there are just those two.
	isPoint bool
}

func newTupleAppender(c cell) *tupleAppender {
	a := &tupleAppender{cell: c, isPoint: c.typ.Spelling == "Point"}
	a.byPositionOnly = len(c.parts) > 0 && c.typ.Fields[0].Name == ""
	a.byNameOnly = len(c.parts) > 0 && !a.byPositionOnly && !a.isPoint && picks(c.builder.rules.ByNameOnly, c.Refuser.Column)

	for i, part := range c.parts {
		path := c.Refuser.Column
		if name := c.typ.Fields[i].Name; name != "" {
			path += "." + name
		}

		a.members = append(a.members, c.builder.newCell(path, part).appender())
	}

	return a
}

func (a *tupleAppender) BeginObject() error {
	if a.byPositionOnly {
		return a.fail("an object does not fit %s, whose members have no names", a.Holds)
	}

	return nil
}

func (a *tupleAppender) Member(name []byte) (Appender, bool, error) {
	if i := schema.Find(a.typ.Fields, string(name)); i >= 0 {
		return a.members[i], true, nil
	}

	if unknown := a.builder.rules.Unknown; unknown != nil && !a.isPoint {
		return unknown(a.Refuser.Column + "." + string(name)), true, nil
	}

	return nil, false, a.fail("%s has no member %s", a.Holds, excerpt(name))
}

func (a *tupleAppender) EndObject() error {
	a.Len++

	filled := a.Len - a.gaps
	if a.isPoint && (a.parts[0].Len < filled || a.parts[1].Len < filled) {
		return a.fail("an object needs x and y, or lon and lat, to fit %s", a.Holds)
	}

	for _, part := range a.parts {
		if part.Len == filled {
			continue
		}

		if err := part.complete(filled); err != nil {
			return err
		}
	}

	return nil
}

func (a *tupleAppender) BeginList() error {
	if a.byNameOnly {
		return a.Refuser.BeginList()
	}

	a.next = 0

	return nil
}

func (a *tupleAppender) Element() (Appender, error) {
	if a.next == len(a.members) {
		return nil, a.fail("a list of more than %d values does not fit %s", a.next, a.Holds)
	}

	a.next++
	return a.members[a.next-1], nil
}

func (a *tupleAppender) EndList() error {
	if a.next != len(a.members) {
		return a.fail("a list of %d values does not fit %s", a.next, a.Holds)
	}

	a.Len++
	return nil
}
