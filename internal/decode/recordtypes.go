package decode

import (
	"sync"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/schema"
)

// recordTypes knows what types of record each table has been given since the pipeline started.
type recordTypes struct {
	mu      sync.Mutex
	byTable map[string]*typeHistory
}

type typeHistory struct {
	firstName        string
	firstFingerprint uint64
	mixed            bool
}

// note says whether the table has had a type other than the named one.
func (r *recordTypes) note(table, name string, record *schema.Schema) bind.OtherTypes {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.byTable == nil {
		r.byTable = map[string]*typeHistory{}
	}

	history := r.byTable[table]
	if history == nil {
		history = &typeHistory{firstName: name, firstFingerprint: record.Fingerprint()}
		r.byTable[table] = history
	}

	history.mixed = history.mixed || name != history.firstName

	switch {
	case history.mixed:
		return bind.HasOtherTypes
	case record.Fingerprint() == history.firstFingerprint:
		return bind.MayHaveOtherTypes
	default:
		return bind.NoOtherTypes
	}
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

	others := d.codec.types.note(d.Columns.Identity(), name, record)

	return d.target.AmongOtherTypes(record, others), schemaName
}

// giveSchemaName adds the name of its schema to the record just walked.
func (d *decoder) giveSchemaName() error {
	if d.schemaNameField == nil {
		d.schemaNameField, _, _ = d.row.Member([]byte(bind.SchemaNameField)) // a row takes any name
	}

	return d.schemaNameField.Text(d.last.schemaName)
}
