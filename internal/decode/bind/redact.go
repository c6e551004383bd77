package bind

import (
	"bytes"
	"strings"

	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
)

// maxCheckedDepth bounds the nesting of JSON that is read a second time, or out of a text.
const maxCheckedDepth = 10_000

func (f *filter) Text(v []byte) error {
	v, err := f.redact(v)
	if err != nil {
		return err
	}

	return f.Appender.Text(v)
}

func (f *filter) Bytes(v []byte) error {
	v, err := f.redact(v)
	if err != nil {
		return err
	}

	return f.Appender.Bytes(v)
}

// redact removes the excluded fields from a text that spells JSON. It refuses any other text that may hold one.
func (f *filter) redact(v []byte) ([]byte, error) {
	if !f.rule.excludesBelow {
		return v, nil
	}

	r := &f.redactor
	r.rules, r.MaxDepth = f.row.target.mapping.rules, maxCheckedDepth

	kept, ok := r.text(v, f.path)
	if !ok {
		return nil, &batch.ValueError{
			Column: f.path, Reason: "its text may have a field that schema.exclude lists, and is not JSON from which that can be removed",
		}
	}

	return kept, nil
}

// redactor copies JSON text without the excluded fields.
type redactor struct {
	json.Scanner
	rules   map[string]*rule
	kept    []byte
	removed bool
	// hidden is set if a string within the JSON may itself spell an excluded field.
	hidden bool
}

// text returns v or a copy that is valid until the next call, and false if an excluded field may be left in it.
func (r *redactor) text(v []byte, path string) (kept []byte, ok bool) {
	start := json.Start(v)
	if json.At(v, start) != '{' && json.At(v, start) != '[' {
		return v, !r.mayHide(v, path)
	}

	r.kept, r.removed, r.hidden = r.kept[:0], false, false

	end, err := r.value(v, start, path, 0)
	switch {
	case err != nil || json.End(v, end) != nil:
		return v, !r.mayHide(v, path)
	case r.removed:
		return r.kept, !r.hidden
	default:
		return v, !r.hidden
	}
}

// mayHide reports whether a brace in a text is followed by the name of a field that is excluded below path,
// or by an escape that might spell one.
func (r *redactor) mayHide(text []byte, path string) bool {
	_, members, hasBrace := bytes.Cut(text, []byte("{"))
	if !hasBrace {
		return bytes.Contains(text, []byte(`\u007b`)) || bytes.Contains(text, []byte(`\u007B`))
	}

	for excluded, rule := range r.rules {
		name := excluded[strings.LastIndexByte(excluded, '.')+1:]
		if rule.excluded && strings.HasPrefix(excluded, path+".") && bytes.Contains(members, []byte(name)) {
			return true
		}
	}

	return bytes.Contains(members, []byte(`\u`)) || bytes.Contains(members, []byte(`\/`))
}

func (r *redactor) value(data []byte, i int, path string, depth int) (next int, err error) {
	opening, rule := json.At(data, i), r.rules[path]

	excludesBelow := rule != nil && rule.excludesBelow
	if !excludesBelow || opening != '{' && opening != '[' {
		if next, err = r.Skip(data, i, depth); err != nil {
			return 0, err
		}

		if excludesBelow && r.mayHide(data[i:next], path) {
			r.hidden = true
		}

		r.kept = append(r.kept, data[i:next]...)

		return next, nil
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
