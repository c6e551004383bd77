package design

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Target is the kind of destination that a table is designed for.
type Target uint8

// The targets. A lake chooses its own encodings, so it gets no codecs and no LowCardinality.
const (
	ClickHouse Target = iota
	Lake
)

// Plan is the design of one table.
type Plan struct {
	// Columns are the fields that should not be left to inference.
	Columns []Column
	Key     Key
	// Overflow names the column for what finds no other place.
	Overflow string
	// MaxColumns is 0 unless the records' own keys are data.
	MaxColumns int
	// MissingMarkers are the texts, such as "N/A", that stand for no value among numbers or times.
	MissingMarkers []string
}

// Column is an entry of schema.columns.
type Column struct {
	Path, Definition, Reason string
}

type designer struct {
	target   Target
	root     *field
	declared *schema.Schema
	keyField *field
	// groups has, for each record, its values of the key's dimensions. It is nil if the key has none.
	groups []string
	// isNarrow is set if there are few enough fields to name each nested one that could be LowCardinality.
	isNarrow bool
	plan     Plan
}

// Design chooses a table for the records that were added.
func (p *Profile) Design(target Target) Plan {
	d := &designer{target: target, root: &p.root, declared: p.declared}
	d.plan.Overflow = d.freeName("_rest")
	d.chooseKey()
	d.chooseDimensions()

	if d.declared == nil {
		d.typeFields()
	} else {
		d.addDictionaries()
	}

	if target == ClickHouse {
		d.compressOwnColumns()
	}

	return d.plan
}

// typeFields is for records with no schema.
func (d *designer) typeFields() {
	fields := d.root.members
	if d.root.keysAreData() {
		fields = d.keepToCommonFields()
	}

	const maxNarrowWidth = 100

	d.isNarrow = d.root.width() <= maxNarrowWidth

	asText := tooWide(fields)

	for _, f := range fields {
		if asText[f] {
			reason := fmt.Sprintf("JSON text, as it would take %d columns and %d%% of records have it", f.width(), 100*f.count()/d.root.objects)
			d.add(f.name, choice{typ: nullable("String"), codec: codecPlain, reason: reason}, true)
		} else {
			d.typeField(f, f.name, true)
		}
	}
}

// keepToCommonFields bounds the table so that most rare keys go to the overflow.
func (d *designer) keepToCommonFields() []*field {
	const minShare, spareColumns = 0.05, 32

	common := slices.DeleteFunc(slices.Clone(d.root.members), func(f *field) bool {
		return f.count() < 2 || float64(f.count()) < minShare*float64(d.root.objects)
	})

	d.plan.MaxColumns = spareColumns
	for _, f := range common {
		d.plan.MaxColumns += f.width()
	}

	return common
}

// typeField names no type for an object with fixed keys, so that its Tuple can still gain members.
func (d *designer) typeField(f *field, path string, isColumn bool) {
	inner, depth := f.innermost()
	if f == d.keyField || inner.count() == 0 {
		return
	}

	var chosen choice
	switch {
	case inner.count() == inner.lists:
		chosen = choice{typ: "Array(Nullable(String))", codec: codecPlain, reason: "empty lists"}
	case inner.count() == inner.objects && len(inner.members) == 0:
		chosen = choice{typ: "Map(String, Nullable(String))", codec: codecPlain, reason: "empty objects"}
	case !inner.mostly(inner.objects):
		chosen = d.scalar(inner, isColumn || d.isNarrow)
	case inner.keysAreData():
		chosen = d.mapChoice(inner)
	default:
		for _, member := range inner.members {
			d.typeField(member, path+"."+member.name, false)
		}

		return
	}

	if depth > 0 {
		chosen.typ = strings.Repeat("Array(", depth) + chosen.typ + strings.Repeat(")", depth)
		chosen.codec, chosen.reason = codecPlain, "lists of "+chosen.reason
	}

	d.add(path, chosen, isColumn)
}

// addDictionaries is for records with a schema. Their other types are left to follow it as it changes.
func (d *designer) addDictionaries() {
	for _, f := range d.root.members {
		declared, _ := d.declaredType([]string{f.name})
		if declared.Kind == schema.String && f != d.keyField && len(f.texts) == f.count() {
			d.add(f.name, d.text(f, true), true)
		}
	}
}

func (d *designer) declaredType(path []string) (typ schema.Type, ok bool) {
	if d.declared == nil {
		return typ, false
	}

	typ.Fields = d.declared.Fields()
	for _, name := range path {
		i := schema.Find(typ.Fields, name)
		if i < 0 {
			return schema.Type{}, false
		}

		typ = typ.Fields[i].Type
	}

	return typ, true
}

// compressOwnColumns gives codecs to sinkd's own columns, which would otherwise be a large part of a narrow row.
func (d *designer) compressOwnColumns() {
	d.add(d.plan.Overflow, choice{typ: "String", codec: codecPlain, reason: "the overflow"}, true)

	for _, position := range []struct{ name, typ, codec string }{
		{"_partition", "UInt32", codecNarrow},
		{"_offset", "UInt64", codecPosition},
		{"_timestamp", "DateTime64(3, 'UTC')", codecPosition},
	} {
		if d.freeName(position.name) == position.name {
			d.add(position.name, choice{typ: position.typ, codec: position.codec, reason: "filled from Kafka"}, true)
		}
	}
}

// plainPath matches the paths that schema.columns can name. Inference and the overflow see to the others.
var plainPath = regexp.MustCompile(`^[\pL\pN_@$ -]+(\.[\pL\pN_@$ -]+)*$`)

// add notes a choice that says more than inference would. Only a whole column can have a codec.
func (d *designer) add(path string, chosen choice, isColumn bool) {
	compressed := isColumn && d.target == ClickHouse

	taken := slices.ContainsFunc(d.plan.Columns, func(c Column) bool { return c.Path == path })

	if taken || !plainPath.MatchString(path) || chosen.inferred && !compressed {
		return
	}

	column := Column{Path: path, Definition: chosen.typ, Reason: chosen.reason}
	if compressed {
		column.Definition += " CODEC(" + chosen.codec + ")"
	}

	d.plan.Columns = append(d.plan.Columns, column)
}

// freeName adds underscores until no field has the name, as sinkd does for its own columns.
func (d *designer) freeName(name string) string {
	for d.root.byName[name] != nil {
		name = "_" + name
	}

	return name
}
