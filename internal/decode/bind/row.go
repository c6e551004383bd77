package bind

import (
	"cmp"
	"maps"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// Row is the appender for a whole record. It serves one goroutine.
type Row struct {
	batch.Refuser
	// Builder receives the values. The caller ends each row, or rolls it back.
	Builder *batch.Builder
	// Seen is about the last record.
	Seen Seen

	target   *Target
	onIgnore func(path, why string)
	// overflow is nil unless the row has one.
	overflow *overflow
	// given says, for each field in schema.required, whether the last record has a value for it.
	given  []bool
	counts Counts

	// newFields are those of the last record that asked for a column, and unplaceable those that were found to get none.
	newFields   map[string]bool
	unplaceable map[string]bool
	// unwidenable are the columns that were found not to widen.
	unwidenable map[string]bool
}

// Seen is what a record held besides values for columns.
type Seen struct {
	// NewField is the first field that needs the table changed, if HasNew.
	NewField string
	HasNew   bool
	// TooNarrow, if not nil, is the refusal of a value that went to the overflow, and that a wider column might take.
	TooNarrow *batch.ValueError
	// Ignored counts the values that no column took.
	Ignored  int
	Adjusted Adjustments
	// Unsure is set if a value was ignored or overflowed for want of a column, which somebody may have added since.
	Unsure bool
}

// NeedsChange reports whether the table should be changed, if it can be, before the record is stored.
func (s *Seen) NeedsChange() bool { return s.HasNew || s.TooNarrow != nil }

func (s *Seen) keepNeeds(earlier Seen) {
	s.NewField, s.HasNew = cmp.Or(earlier.NewField, s.NewField), earlier.HasNew || s.HasNew
	s.TooNarrow = cmp.Or(earlier.TooNarrow, s.TooNarrow)
}

// NewRow returns an appender for rows that can be read only once, and so have no overflow. onIgnore hears of the
// fields whose values are left out.
func (t *Target) NewRow(onIgnore func(path, why string)) *Row { return t.newRow(onIgnore, -1) }

// NewRecordRow is NewRow for records, which must be given with Walk and ended with EndRow.
func (t *Target) NewRecordRow(onIgnore func(path, why string)) *Row {
	if t.mapping.overflow == "" {
		return t.NewRow(onIgnore)
	}

	return t.newRow(onIgnore, t.WithRole(RoleOverflow))
}

func (t *Target) newRow(onIgnore func(path, why string), overflowColumn int) *Row {
	r := &Row{
		Refuser: batch.Refuser{Holds: "a table's row; a record must be one object"},
		target:  t, onIgnore: onIgnore, given: make([]bool, len(t.mapping.required)),
	}

	rules := t.mapping.conversion
	rules.Unknown = func(path string) batch.Appender { return r.newUnboundField(path) }
	rules.ByNameOnly = t.typedBySinkd
	rules.WantsFractions = t.wantsFractions
	rules.FixedTypes = t.Portable && t.Exists
	rules.OnAdjust = func(how batch.Adjustment) { r.Seen.Adjusted[how]++ }
	rules.ReplaceBadText = t.replacesBadText

	if overflowColumn >= 0 {
		rules.SameKindOnly = t.takesOneKind
		rules.GuessedTypes = t.mapping.Untyped && t.Managed
		rules.EscapeSurrogates = func(path string) bool { return path == t.columns[overflowColumn].Name }
		rules.OnInexact = func() { r.overflow.note(inexact) }
	}

	r.Builder = batch.NewBuilder(t.Columns, rules)

	if overflowColumn >= 0 {
		r.overflow = newOverflow(r, overflowColumn)
		r.newFields, r.unplaceable, r.unwidenable = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}

	return r
}

// Walk gives the row a record. It takes more than one walk if a list turns out to belong in the overflow.
func (r *Row) Walk(walker format.Walker, body []byte) error {
	if r.overflow == nil {
		return walker.Walk(body, r)
	}

	if len(r.newFields) > 0 {
		clear(r.newFields)
	}

	return r.overflow.walkUntilPlaced(func() error { return walker.Walk(body, r) })
}

// EndRow completes the last record's row, and counts what happened to its values.
func (r *Row) EndRow(offset, timestamp int64) error {
	if r.overflow != nil {
		if err := r.overflow.finish(); err != nil {
			return err
		}
	}

	if err := r.Builder.EndRow(offset, timestamp); err != nil {
		return err
	}

	if r.Seen.Adjusted != (Adjustments{}) {
		r.counts.Adjusted.add(r.Seen.Adjusted)
	}

	if r.overflow != nil {
		r.overflow.countSpills()
	}

	return nil
}

// TakeCounts returns those of the rows that have been ended since the last call.
func (r *Row) TakeCounts() (counts Counts) {
	counts, r.counts = r.counts, Counts{}
	if r.overflow != nil {
		r.overflow.takeCounts(&counts)
	}

	return counts
}

func (r *Row) noteNew(path string) {
	if !r.Seen.HasNew {
		r.Seen.NewField, r.Seen.HasNew = path, true
	}

	if r.overflow != nil && len(r.newFields) < maxUnplaceable {
		r.newFields[path] = true
	}
}

func (r *Row) noteRefusal(refused *batch.ValueError) {
	if refused.TooNarrow && r.Seen.TooNarrow == nil && r.target.Evolves() && !r.unwidenable[refused.Column] {
		r.Seen.TooNarrow = refused
	}
}

const maxUnplaceable = 4096

// GiveUpChange says that no change would help the last record. Its like then go to the overflow with no second look.
func (r *Row) GiveUpChange() {
	if len(r.unplaceable) > maxUnplaceable {
		clear(r.unplaceable)
	}

	maps.Copy(r.unplaceable, r.newFields)

	if r.Seen.TooNarrow != nil {
		r.unwidenable[r.Seen.TooNarrow.Column] = true
	}
}

// Null implements batch.Appender.
func (r *Row) Null() error { return format.ErrNoRow }

// BeginObject implements batch.Appender.
func (r *Row) BeginObject() error {
	r.Seen = Seen{}
	clear(r.given)

	if r.overflow != nil {
		r.overflow.beginWalk()
	}

	return nil
}

// EndObject implements batch.Appender.
func (r *Row) EndObject() error { return nil }

// Member implements batch.Appender.
func (r *Row) Member(name []byte) (batch.Appender, bool, error) {
	member := r.bind(string(name))
	if r.overflow != nil {
		member = r.overflow.root.guardMember(name, member)
	}

	return member, true, nil
}

// bind returns the appender for a field that no column above it has taken.
func (r *Row) bind(path string) batch.Appender {
	return r.applyRules(path, r.byName(path))
}

func (r *Row) byName(path string) batch.Appender {
	t := r.target
	i := t.column(path)
	switch {
	case t.claimed(path) || i >= 0 && t.claimed(t.columns[i].Name):
		f := r.ignored(path, "the settings give its column to another field, or to none")
		f.excluded = i >= 0 && t.mapping.rule(t.columns[i].Name).excluded

		return f
	case r.overflow != nil && i >= 0 && t.columns[i].Role == RoleOverflow:
		return r.ignored(path, "its column is the overflow")
	case i >= 0 && t.columns[i].Computed():
		return r.ignored(path, "its column is ALIAS or MATERIALIZED")
	case i >= 0 && !t.givesWay(t.columns[i]):
		return r.Builder.Column(i)
	case len(t.under(path)) > 0:
		return &dotted{unboundField: r.newUnboundField(path)}
	default:
		return r.newUnboundField(path)
	}
}

// applyRules adds what schema.exclude, schema.fields and schema.required say to a field's natural appender.
func (r *Row) applyRules(path string, natural batch.Appender) batch.Appender {
	rule := r.target.mapping.rule(path)
	rule.noteMatch()

	if rule.excluded {
		return batch.Discard
	}

	joined := r.joinColumns(path, rule, natural)
	if i := r.target.requirement(path); i >= 0 {
		return &requiredField{Appender: joined, row: r, index: i}
	}

	return joined
}

func (r *Row) joinColumns(path string, rule rule, natural batch.Appender) batch.Appender {
	var targets []batch.Appender
	for _, name := range rule.columns {
		if i := r.target.named(name); i >= 0 && !r.target.columns[i].Computed() {
			targets = append(targets, r.Builder.Column(i))
		} else {
			targets = append(targets, r.newUnboundField(name))
		}
	}

	if lost, ok := natural.(*unboundField); !ok || len(targets) == 0 {
		if ok && rule.above {
			return &dotted{unboundField: lost}
		}

		targets = append(targets, natural)
	}

	joined := targets[0]
	for _, target := range targets[1:] {
		joined = &tee{first: joined, second: target}
	}

	if _, appliesRules := joined.(*dotted); rule.above && !appliesRules {
		return &filter{Appender: joined, row: r, path: path, rule: rule}
	}

	return joined
}
