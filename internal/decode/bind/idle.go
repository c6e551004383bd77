package bind

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

func (r *rule) noteMatch() {
	if r.matched != nil && !r.matched.Load() {
		r.matched.Store(true)
	}
}

// IdleSettings describes each path in schema.exclude, schema.fields and schema.columns that has
// matched nothing in the records decoded so far, or has no effect on this table.
func (t *Target) IdleSettings() (idle []string) {
	const noField = "matches no field of the sampled records"
	const hint = "a path is whole, such as user.card, and its case counts"

	for _, path := range slices.Sorted(maps.Keys(t.mapping.rules)) {
		rule := t.mapping.rule(path)
		switch {
		case rule.matched.Load():
		case rule.excluded:
			idle = append(idle, fmt.Sprintf("schema.exclude: %s %s; %s", path, noField, hint))
		case len(rule.columns) > 0:
			idle = append(idle, fmt.Sprintf("schema.fields.%s: %s %s", rule.columns[0], path, noField))
		}
	}

	for _, path := range slices.Sorted(maps.Keys(t.mapping.pinned)) {
		if why := t.whyPinIsIdle(path); why != "" {
			idle = append(idle, fmt.Sprintf("schema.columns.%s %s", path, why))
		}
	}

	return idle
}

func (t *Target) whyPinIsIdle(path string) string {
	pin := t.mapping.pinned[path]

	actual, found := typeAt(t.columns, path)
	if !found {
		return "matches no column, and no sampled field that would get one"
	}

	if t.named(path) < 0 && (pin.Default != "" || pin.Codec != "") {
		return "is a member of a Tuple, so its DEFAULT and CODEC have no effect"
	}

	// A member of a Tuple is nullable wherever that is.
	want := pin.Type
	want.Nullable = want.Nullable || actual.Nullable

	if !sameType(t.dialect.Storable(want), actual) && actual.Kind != schema.Variant {
		return fmt.Sprintf("has no effect, as the table has it as %s", actual)
	}

	return ""
}

// typeAt returns the type of a column, or of a member within one.
func typeAt(fields []schema.Field, path string) (schema.Type, bool) {
	for _, field := range fields {
		if field.Name == path {
			return field.Type, true
		}

		rest, isInside := strings.CutPrefix(path, field.Name+".")
		if !isInside {
			continue
		}

		parent := field.Type
		for parent.Kind == schema.Array {
			parent = parent.Fields[0].Type
		}

		if member, found := typeAt(parent.Fields, rest); found {
			return member, true
		}
	}

	return schema.Type{}, false
}
