package iceberg

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sinkd/sinkd/internal/lake/fileset"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

type layoutKey struct {
	uuid             uuid.UUID
	schemaID, specID int
	location         string
}

func layoutKeyOf(metadata table.Metadata) layoutKey {
	return layoutKey{
		uuid: metadata.TableUUID(), schemaID: metadata.CurrentSchema().ID, specID: metadata.DefaultPartitionSpec(),
		location: strings.TrimRight(metadata.Location(), "/"),
	}
}

// A layout is all that follows from one schema and one partitioning of a table. It never changes.
type layout struct {
	key    layoutKey
	schema *ice.Schema
	spec   ice.PartitionSpec
	// columns and fields match the schema's top level.
	columns *schema.Schema
	fields  []pqfile.Field
	// constrained has the indexes of the columns that are required, or have a part that is.
	constrained []int
	partitions  []partitionField

	// appends writes the files of units.
	appends *fileset.Writer
}

func (t *Table) newLayout(metadata table.Metadata) (*layout, error) {
	l := &layout{key: layoutKeyOf(metadata), schema: metadata.CurrentSchema(), spec: withAvroNames(metadata.PartitionSpec())}

	columns, fields := readSchema(l.schema, metadata.Schemas())
	for i, field := range l.schema.Fields() {
		if field.Required && columns[i].Type.Kind == schema.Unsupported {
			return nil, blocked("layout", fmt.Errorf("column %s of %s is required, and sinkd cannot write %s", field.Name, t.name, field.Type),
				"make the column optional")
		}

		if hasRequired(fields[i]) {
			l.constrained = append(l.constrained, i)
		}
	}

	results := l.spec.PartitionType(l.schema).FieldList
	for i, field := range l.spec.Fields() {
		compiled, err := compilePartitionField(field, columns, fields)
		if err != nil {
			return nil, blocked("layout", fmt.Errorf("%s: %w", t.name, err), "take that field out of the table's partitioning")
		}

		if len(compiled.path) == 1 {
			columns[compiled.path[0]].Key = true
		}

		compiled.result = results[i].Type
		l.partitions = append(l.partitions, compiled)
	}

	l.columns, l.fields = schema.New(t.name, columns), fields
	l.appends = fileset.NewWriter(pqfile.NewLayoutWithIDs(columns, fields), fileset.Options{
		MaxRows: t.sink.cfg.Rotate.MaxRows, MaxBytes: int64(t.sink.cfg.Rotate.MaxBytes), OpenFiles: t.openFiles,
		StreamBuffer: l.streamBuffer(), Pool: t.sink.pool,
	})

	return l, nil
}

func (l *layout) streamBuffer() int {
	scheme, _, _ := splitLocation(l.key.location)
	return drivers.TraitsOf(scheme).StreamBuffer
}

func (l *layout) takes(columns *schema.Schema) bool {
	return columns.Fingerprint() == l.columns.Fingerprint() ||
		slices.EqualFunc(columns.Fields(), l.columns.Fields(), func(a, b schema.Field) bool {
			return a.Name == b.Name && a.Type.String() == b.Type.String()
		})
}

// suits reports whether files of this layout may be added to the table as it is now:
// no field that they have was dropped, and none has become required.
func (l *layout) suits(now *layout) bool {
	if l.key == now.key {
		return true
	}

	for _, id := range l.schema.FieldIDs() {
		if _, exists := now.schema.FindFieldByID(id); !exists {
			return false
		}
	}

	for _, id := range now.schema.FieldIDs() {
		current, _ := now.schema.FindFieldByID(id)
		written, exists := l.schema.FindFieldByID(id)

		// A new field inside a new optional parent, such as a map's key, needs no value.
		if current.Required && !written.Required && (exists || !now.schema.FieldHasOptionalParent(id)) {
			return false
		}
	}

	return l.key.uuid == now.key.uuid
}

func (l *layout) dataDir() string     { return l.key.location + "/data" }
func (l *layout) metadataDir() string { return l.key.location + "/metadata" }

// ownPrefix starts the name of each file that sinkd writes for this table. It tells tables apart that share a location.
func (l *layout) ownPrefix() string { return "sinkd-" + l.key.uuid.String()[24:] + "-" }

func (l *layout) newFileName() string { return l.ownPrefix() + randomName() }

func randomName() string { return strings.ToLower(rand.Text()) }

func (l *layout) owns(location string) bool {
	return strings.HasPrefix(location[strings.LastIndexByte(location, '/')+1:], l.ownPrefix())
}

func hasRequired(field pqfile.Field) bool {
	return field.Required || slices.ContainsFunc(field.Parts, hasRequired)
}

// missingColumn returns the name of a column in which the row lacks a required value, or "".
func (l *layout) missingColumn(b *batch.Batch, row int) string {
	for _, i := range l.constrained {
		if column := &l.columns.Fields()[i]; lacksValue(&l.fields[i], &column.Type, &b.Columns[i], row) {
			return column.Name
		}
	}

	return ""
}

func lacksValue(field *pqfile.Field, t *schema.Type, values *batch.Column, slot int) bool {
	if values.Len == 0 || values.Mark(slot) != batch.Present {
		return field.Required
	}

	from, to := slot, slot+1
	if t.Kind == schema.Array || t.Kind == schema.Map {
		from, to = values.Start(slot), values.Start(slot+1)
	}

	for part := range field.Parts {
		for inner := from; inner < to; inner++ {
			if lacksValue(&field.Parts[part], &t.Fields[part].Type, &values.Children[part], inner) {
				return true
			}
		}
	}

	return false
}
