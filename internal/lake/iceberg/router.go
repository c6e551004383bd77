package iceberg

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A partitionField is one field of a table's partitioning, compiled for its columns.
type partitionField struct {
	id int
	// path is the index of a column, then of the members within it. It is empty if the value is always null.
	path      []int
	width     int
	transform transform
	result    ice.Type
}

func compilePartitionField(field ice.PartitionField, columns []schema.Field, fields []pqfile.Field) (partitionField, error) {
	compiled := partitionField{id: field.FieldID}
	if _, isVoid := field.Transform.(ice.VoidTransform); isVoid {
		return compiled, nil
	}

	path, source := findField(field.SourceID(), columns, fields)
	if path != nil {
		compiled.path, compiled.width, compiled.transform = path, source.Width(), compileTransform(field.Transform, source)
	}

	if compiled.transform == nil {
		return compiled, fmt.Errorf("sinkd cannot work out the partition field %s", field.Name)
	}

	return compiled, nil
}

// findField returns a nil path unless the field is a column, or lies in structs alone.
func findField(id int, columns []schema.Field, fields []pqfile.Field) ([]int, schema.Type) {
	for i, field := range fields {
		t := columns[i].Type
		if field.ID == id {
			return []int{i}, t
		}

		if t.Kind != schema.Tuple {
			continue
		}

		if path, found := findField(id, t.Fields, field.Parts); path != nil {
			return append([]int{i}, path...), found
		}
	}

	return nil, schema.Type{}
}

// values returns nil if the batch has none.
func (f *partitionField) values(b *batch.Batch) *batch.Column {
	if len(f.path) == 0 || b.Columns[f.path[0]].Len == 0 {
		return nil
	}

	values := &b.Columns[f.path[0]]
	for _, member := range f.path[1:] {
		values = &values.Children[member]
	}

	return values
}

// A partition's key has, for each field, four bytes that are 0 for null or else one more than the length of the value that follows.
const lengthBytes = 4

func (f *partitionField) appendKey(key []byte, values *batch.Column, row int) []byte {
	key = append(key, 0, 0, 0, 0)
	if values == nil || values.Mark(row) != batch.Present {
		return key
	}

	start := len(key)

	if f.width == 0 {
		key = f.transform(key, values.Bytes(row))
	} else {
		key = f.transform(key, values.Data[row*f.width:][:f.width])
	}

	binary.LittleEndian.PutUint32(key[start-lengthBytes:], uint32(len(key)-start+1))

	return key
}

// A router numbers partitions from 0 as rows name them. It implements fileset.Router, for one unit.
type router struct {
	fields  []partitionField
	numbers map[string]int32
	keys    []string // by number
	memory  int

	columns   []*batch.Column
	key, last []byte
	routes    []int32
}

func newRouter(fields []partitionField) *router {
	return &router{fields: fields, numbers: map[string]int32{}, columns: make([]*batch.Column, len(fields))}
}

func (r *router) Memory() int { return r.memory }

func (r *router) Route(rows batch.Rows) []int32 {
	for i := range r.fields {
		r.columns[i] = r.fields[i].values(rows.Batch)
	}

	r.routes = r.routes[:0]

	var number int32
	for row := rows.From; row < rows.To; row++ {
		r.key, r.last = r.last[:0], r.key
		for i := range r.fields {
			r.key = r.fields[i].appendKey(r.key, r.columns[i], row)
		}

		if row == rows.From || !bytes.Equal(r.key, r.last) {
			number = r.number()
		}

		r.routes = append(r.routes, number)
	}

	return r.routes
}

func (r *router) number() int32 {
	const entryBytes = 64

	number, known := r.numbers[string(r.key)]
	if !known {
		key := string(r.key)
		number = int32(len(r.keys))
		r.numbers[key], r.keys = number, append(r.keys, key)
		r.memory += len(key) + entryBytes
	}

	return number
}

// A partition has the values of a file's partition fields by their ids, typed as the library wants them.
type partition = map[int]any

func (r *router) partition(number int) partition {
	values, key := partition{}, []byte(r.keys[number])
	for _, field := range r.fields {
		length := int(binary.LittleEndian.Uint32(key))
		key = key[lengthBytes:]

		values[field.id] = nil

		if length > 0 {
			values[field.id], key = partitionValue(field.result, key[:length-1]), key[length-1:]
		}
	}

	return values
}

func partitionValue(t ice.Type, raw []byte) any {
	switch t := t.(type) {
	case ice.BooleanType:
		return raw[0] != 0
	case ice.Int32Type:
		return int32(lake.Signed(raw))
	case ice.Int64Type:
		return lake.Signed(raw)
	case ice.Float32Type:
		return math.Float32frombits(binary.LittleEndian.Uint32(raw))
	case ice.Float64Type:
		return math.Float64frombits(binary.LittleEndian.Uint64(raw))
	case ice.DecimalType:
		return ice.Decimal{Val: decimal128.FromBigInt(unscaled(raw)), Scale: t.Scale()}
	case ice.DateType:
		return ice.Date(lake.Signed(raw))
	case ice.TimestampType, ice.TimestampTzType:
		return ice.Timestamp(lake.Signed(raw))
	case ice.StringType:
		return string(raw)
	case ice.UUIDType:
		return uuid.UUID(raw)
	default:
		return raw
	}
}
