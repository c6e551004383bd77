package bind

import (
	"bytes"

	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
)

// maxCheckedDepth bounds the nesting of JSON that is read a second time, or out of a text.
const maxCheckedDepth = 10_000

// Text removes the excluded fields from a text that spells a JSON object or list.
func (f *filter) Text(v []byte) error {
	start := json.Start(v)
	if !f.rule.excludesBelow || json.At(v, start) != '{' && json.At(v, start) != '[' {
		return f.Appender.Text(v)
	}

	r := &f.redactor
	r.rules, r.MaxDepth, r.kept, r.removed = f.row.target.mapping.rules, maxCheckedDepth, r.kept[:0], false

	end, err := r.value(v, start, f.path, 0)
	switch {
	case !r.removed:
		return f.Appender.Text(v)
	case err != nil || json.End(v, end) != nil:
		return &batch.ValueError{
			Column: f.path, Reason: "its text has a field that schema.exclude lists, and is not JSON from which that can be removed",
		}
	default:
		return f.Appender.Text(r.kept)
	}
}

// redactor copies JSON text without the excluded fields.
type redactor struct {
	json.Scanner
	rules   map[string]*rule
	kept    []byte
	removed bool
}

func (r *redactor) value(data []byte, i int, path string, depth int) (next int, err error) {
	opening := json.At(data, i)
	if rule := r.rules[path]; rule == nil || !rule.excludesBelow || opening != '{' && opening != '[' {
		if next, err = r.Skip(data, i, depth); err == nil {
			r.kept = append(r.kept, data[i:next]...)
		}

		return next, err
	}

	closing := opening + 2
	r.kept = append(r.kept, opening)

	more, i, err := r.Enter(data, i, depth)
	for more {
		if opening == '{' {
			i, err = r.member(data, i, path, depth+1)
		} else {
			i, err = r.value(data, i, path, depth+1)
			r.kept = append(r.kept, ',')
		}

		if err != nil {
			return 0, err
		}

		more, i, err = json.Next(data, i, closing)
	}

	r.kept = append(bytes.TrimSuffix(r.kept, []byte{','}), closing)

	return i, err
}

func (r *redactor) member(data []byte, i int, under string, depth int) (next int, err error) {
	name, value, err := r.Key(data, i)
	if err != nil {
		return 0, err
	}

	path := join(under, string(name))
	if rule := r.rules[path]; rule != nil && rule.excluded {
		rule.noteMatch()
		r.removed = true

		return r.Skip(data, value, depth)
	}

	r.kept = append(r.kept, data[i:value]...)
	next, err = r.value(data, value, path, depth)
	r.kept = append(r.kept, ',')

	return next, err
}
