package expr

import (
	"bytes"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/shape/value"
)

// ofText is the Scale of a List that can hold no null. Past its ends, ClickHouse finds empty text.
const ofText = 1

func makeList(s *Scope, args []value.Value) value.Value {
	return value.OfItems(value.List, s.Items(args, 0))
}

func (s *Scope) list(v *value.Value) []value.Value {
	if v.Kind != value.List {
		s.fail("%s stands where a list must", v.Kind)
	}

	return v.Items()
}

// element returns an object's member, or a list's element, counted from 1 or back from the end.
func element(s *Scope, args []value.Value) value.Value {
	if args[0].Kind == value.Object {
		if member := args[0].Member(string(s.text(&args[1]))); member != nil {
			return *member
		}

		return null
	}

	items, i := s.list(&args[0]), s.integer(&args[1])
	if i < 0 {
		i += int64(len(items)) + 1
	}

	switch {
	case i >= 1 && i <= int64(len(items)):
		return items[i-1]
	case args[0].Scale == ofText:
		return value.OfText(nil)
	default:
		return null
	}
}

// has takes a missing list for an empty one, and finds null as it finds any other value.
func has(s *Scope, args []value.Value) value.Value {
	if args[0].Kind == value.Null {
		return verdict(false)
	}

	wanted, items := &args[1], s.list(&args[0])
	for i := range items {
		item := &items[i]
		if item.Kind == value.Null && wanted.Kind == value.Null {
			return verdict(true)
		}

		if item.Kind != value.Null && wanted.Kind != value.Null && s.compare(item, wanted) == equal {
			return verdict(true)
		}
	}

	return verdict(false)
}

func (c *compiler) splitByChar(args []parser.Expr) node {
	separator := []byte(c.literal(args[0], "the separator"))
	if len(separator) != 1 {
		return c.refuse(args[0].Pos(), "the separator is not one byte", "give the separator first, and then the text")
	}

	return strict(func(s *Scope, args []value.Value) value.Value {
		text := s.text(&args[0])

		count := bytes.Count(text, separator) + 1
		if count > s.MaxValues {
			return s.fail("%w", value.ErrTooLarge)
		}

		items := s.Items(nil, count)
		for piece := range bytes.SplitSeq(text, separator) {
			items = append(items, value.OfText(piece))
		}

		list := value.OfItems(value.List, items)
		list.Scale = ofText

		return list
	}, c.compile(args[1]))
}

// join leaves out the elements that are null.
func join(s *Scope, args []value.Value) value.Value {
	var separator, pending []byte
	if len(args) == 2 {
		separator = s.text(&args[1])
	}

	start, items := len(s.Bytes), s.list(&args[0])
	if len(items)*len(separator) > maxText {
		return s.fail(textTooLong)
	}

	for i := range items {
		if items[i].Kind != value.Null {
			s.Bytes = s.spell(append(s.Bytes, pending...), &items[i])
			pending = separator
		}
	}

	return s.TextSince(start)
}
