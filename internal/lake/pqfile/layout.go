// Package pqfile encodes batches as Parquet files.
//
// parquet-go supplies the format's structures and its run-length coder. Pages are put together
// here, because its column writers take values boxed one by one and keep buffers for each file:
// a batch's columns are mostly Parquet's plain encoding already.
package pqfile

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A Layout is all that the files of one list of columns have in common. It never changes.
type Layout struct {
	leaves   []leaf
	elements []format.SchemaElement
	orders   []format.ColumnOrder
	metadata []format.KeyValue
	hasIDs   bool
	// footerBytes is roughly the size of a footer with one row group.
	footerBytes int
}

// A leaf is a column as Parquet counts them: one for each type that is not nested.
type leaf struct {
	encoding
	typ    schema.Type
	column int
	id     int
	role   schema.Role
	path   []string
	// steps lead from the table's column to the leaf, which is the last.
	steps                        []step
	maxDefinition, maxRepetition uint8
}

// A step is one level of a nested type.
type step struct {
	// child is the part that leads on to the leaf.
	child int
	// definition is the level of a value that is present here.
	definition uint8
	// repetition is the level of each element after the first, and 0 unless this is a list or a map.
	repetition uint8
	required   bool
}

// A Field is what a table format says of a column, or of a part of one, besides its type.
type Field struct {
	// ID is 0 for a column that files leave out.
	ID       int
	Required bool
	// WallClock marks a timestamp that is in no zone.
	WallClock bool
	// Parts match the type's Fields.
	Parts []Field
}

// part also serves the zero Field, which stands for every level of a column in a plain folder.
func (f Field) part(i int) Field {
	if i < len(f.Parts) {
		return f.Parts[i]
	}

	return Field{}
}

// NewLayout takes columns whose types are storable, and the names of the folders that the files lie in.
func NewLayout(fields []schema.Field, folders ...string) *Layout {
	columns := lake.InFolders(fields, folders)
	l := &Layout{
		elements: []format.SchemaElement{{Name: "schema"}},
		metadata: []format.KeyValue{{Key: lake.ColumnsKey, Value: string(columns.Encode())}},
	}

	for i, column := range columns.Fields {
		l.add(cmp.Or(columns.StoredAs[column.Name], column.Name), column.Type, Field{}, leaf{column: i, role: column.Role})
	}

	l.complete(len(fields))
	l.footerBytes += len(l.metadata[0].Value)

	return l
}

// DeclareCalendar tells Spark that the files' dates are Gregorian throughout. Without that it fails on any
// time before 1900, such as the year 1 that many programs send for none. This key is the only sign that it takes.
func (l *Layout) DeclareCalendar() {
	pair := format.KeyValue{Key: "org.apache.spark.version", Value: "3.1.0"}
	l.metadata = append(l.metadata, pair)
	l.footerBytes += len(pair.Key) + len(pair.Value)
}

// NewLayoutWithIDs takes columns whose types are storable, and a Field for each. Its files keep Statistics.
func NewLayoutWithIDs(columns []schema.Field, fields []Field) *Layout {
	l := &Layout{elements: []format.SchemaElement{{Name: "schema"}}, hasIDs: true}

	count := 0
	for i, column := range columns {
		if fields[i].ID != 0 {
			l.add(column.Name, column.Type, fields[i], leaf{column: i, role: column.Role})
			count++
		}
	}

	l.complete(count)

	return l
}

func (l *Layout) complete(columns int) {
	l.elements[0].NumChildren = thrift.New(int32(columns))
	l.orders = slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(l.leaves))
	l.footerBytes = 100 * len(l.leaves)
}

// add describes one field, which is reached as at says.
func (l *Layout) add(name string, t schema.Type, field Field, at leaf) {
	repetition := format.Optional
	if field.Required {
		repetition = format.Required
	}

	element := format.SchemaElement{Name: name, RepetitionType: thrift.New(repetition), FieldID: int32(field.ID)}
	at.path = append(slices.Clip(at.path), name)

	if repetition == format.Optional {
		at.maxDefinition++
	}

	here := step{definition: at.maxDefinition, required: repetition == format.Required}
	into := func(child int) leaf {
		next := at
		here.child = child
		next.steps = append(slices.Clip(at.steps), here)

		return next
	}

	repeat := func(entries string) {
		element.NumChildren = thrift.New[int32](1)
		l.elements = append(l.elements, element, format.SchemaElement{
			Name: entries, RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(int32(len(t.Fields))),
		})

		at.path = append(at.path, entries)
		at.maxDefinition++
		at.maxRepetition++
		here.repetition = at.maxRepetition
	}

	switch t.Kind {
	case schema.Array:
		annotate(&element, &format.ListType{}, deprecated.List)
		repeat("list")
		l.add("element", t.Fields[0].Type, field.part(0), into(0))
	case schema.Map:
		annotate(&element, &format.MapType{}, deprecated.Map)
		repeat("key_value")

		key := field.part(0)
		key.Required = true

		l.add("key", t.Fields[0].Type, key, into(0))
		l.add("value", t.Fields[1].Type, field.part(1), into(1))
	case schema.Tuple:
		element.NumChildren = thrift.New(int32(len(t.Fields)))
		l.elements = append(l.elements, element)

		for i, member := range t.Fields {
			l.add(cmp.Or(member.Name, strconv.Itoa(i+1)), member.Type, field.part(i), into(i))
		}
	default:
		at.id, at.typ, at.encoding = field.ID, t, encodingOf(t, field, &element)
		l.elements = append(l.elements, element)
		l.leaves = append(l.leaves, into(0))
	}
}

// annotate sets the logical type, and its older spelling for older readers.
func annotate(element *format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
	element.LogicalType.Value, element.ConvertedType = logical, thrift.New(converted)
}
