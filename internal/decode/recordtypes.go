package decode

import (
	"sync"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/schema"
)

// recordTypes knows which tables have been given records of more than one type.
type recordTypes struct {
	mu    sync.Mutex
	first map[string]string
	mixed map[string]bool
}

// note reports whether the table has had a type other than the named one.
func (r *recordTypes) note(table, name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.first == nil {
		r.first, r.mixed = map[string]string{}, map[string]bool{}
	}

	switch first := r.first[table]; {
	case first == "":
		r.first[table] = name
	case first != name:
		r.mixed[table] = true
	}

	return r.mixed[table]
}

// recordSchema returns the fields that the table must hold for a shape, and the value of bind.SchemaNameField if that is one.
func (d *decoder) recordSchema(shape format.Shape) (record *schema.Schema, schemaName []byte) {
	record, name := shape.Schema(), format.NameOf(shape)
	if record == nil || name == "" {
		return record, nil
	}

	record, added := d.target.WithSchemaName(record)
	if added {
		schemaName = []byte(name)
	}

	hasOtherTypes := d.codec.types.note(d.Columns.Identity(), name)

	return d.target.AmongOtherTypes(record, hasOtherTypes), schemaName
}

// giveSchemaName adds the name of its schema to the record just walked.
func (d *decoder) giveSchemaName() error {
	if d.schemaNameField == nil {
		d.schemaNameField, _, _ = d.row.Member([]byte(bind.SchemaNameField)) // a row takes any name
	}

	return d.schemaNameField.Text(d.last.schemaName)
}
