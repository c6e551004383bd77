package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Storable implements ddl.Dialect.
func (*Table) Storable(t schema.Type) schema.Type { return withoutZones(lake.Portable(t)) }

// withoutZones changes t's parts in place. Iceberg's types name no zone.
func withoutZones(t schema.Type) schema.Type {
	t.Zone = ""

	for i := range t.Fields {
		t.Fields[i].Type = withoutZones(t.Fields[i].Type)
	}

	return t
}

// outcome returns the column that a change leads to. A new column that is partitioned by time is a time,
// since JSON has only text and numbers for one.
func (t *Table) outcome(change ddl.Change) schema.Field {
	to := lake.StorableField(change.To)
	if change.Kind == ddl.Add {
		for _, key := range t.sink.keys {
			to = key.asTime(to, key.column)
		}
	}

	to.Type = t.Storable(to.Type)

	return to
}

// Allows implements ddl.Dialect.
func (t *Table) Allows(change ddl.Change) error {
	from, to := change.From, t.outcome(change)
	switch {
	case change.Kind == ddl.Drop:
		return fmt.Errorf("sinkd drops no column of an Iceberg table; drop %s with another engine", from.Name)
	case change.Kind == ddl.Retype || change.Kind != ddl.Add && !promotes(from.Type, to.Type):
		return fmt.Errorf("Iceberg cannot change column %s from %s to %s; %s", from.Name, from.Type, to.Type, lake.NewColumnRemedy)
	case change.Kind == ddl.Widen && lake.CheckColumn(from, true) != nil:
		return nil // somebody else chose its name
	case slices.ContainsFunc(t.sink.keys, func(key partitionKey) bool { return key.name() == to.Name && key.column != to.Name }):
		return fmt.Errorf("a partition field is named %s; take the record's field under another name with schema.fields", to.Name)
	default:
		return lake.CheckColumn(to, true)
	}
}

// promotes reports whether Iceberg reads files that have the type from as the type to.
func promotes(from, to schema.Type) bool {
	switch {
	case from.Kind != to.Kind || from.Kind == schema.Unsupported || len(to.Fields) < len(from.Fields):
		return false
	case from.Kind == schema.Int || from.Kind == schema.Float:
		return to.Size >= from.Size
	case from.Kind == schema.Decimal:
		return to.Scale == from.Scale && to.Precision >= from.Precision
	case from.Kind == schema.Map && !promotes(to.Fields[0].Type, from.Fields[0].Type): // a key cannot change
		return false
	}

	for i, part := range from.Fields {
		if part.Name != to.Fields[i].Name || !promotes(part.Type, to.Fields[i].Type) {
			return false
		}
	}

	return from.Size == to.Size && (from.Content == schema.Binary) == (to.Content == schema.Binary)
}

// Statements implements sink.Table. A catalog takes no statements, so these only describe the changes.
func (t *Table) Statements(_ sink.Description, changes []ddl.Change) []string {
	statements := make([]string, len(changes))
	for i, change := range changes {
		change.To = t.outcome(change)
		statements[i] = change.String()
	}

	return statements
}

// Apply implements sink.Table. It works from the table as it is now.
func (t *Table) Apply(ctx context.Context, _ sink.Description, changes []ddl.Change) error {
	for _, change := range changes {
		if err := t.Allows(change); err != nil {
			return blocked("schema_change", err, "the table is unchanged")
		}
	}

	if len(changes) == 0 {
		return nil
	}

	return classify(t.untilCommitted(ctx, func() error {
		now, err := t.load(ctx)
		if errors.Is(err, errNoTable) {
			return t.create(ctx, changes)
		} else if err != nil {
			return err
		}

		return t.alter(ctx, now, changes)
	}))
}

// A draft is a schema that is being changed. Its columns and fields match.
type draft struct {
	columns []schema.Field
	fields  []ice.NestedField
	ids     fieldIDs
	changed bool
}

func (t *Table) applyAll(d *draft, changes []ddl.Change) error {
	clashed := lake.NameClash(d.columns) != nil

	for _, change := range changes {
		change.To = t.outcome(change)

		needed, err := lake.Needed(d.columns, change)
		if err != nil {
			return err
		}

		if needed {
			d.apply(change)
		}
	}

	// Records are refused for such names, so another writer must have added one of the two meanwhile.
	if clash := lake.NameClash(d.columns); clash != nil && !clashed {
		return fmt.Errorf("%w: %w", sink.ErrStale, clash)
	}

	return nil
}

func (d *draft) apply(change ddl.Change) {
	i := lake.IndexOf(d.columns, change.From.Name)
	if change.Kind == ddl.Add {
		i, d.fields = len(d.fields), append(d.fields, ice.NestedField{ID: d.ids.next()})
	}

	field := &d.fields[i]
	field.Name, field.Doc = change.To.Name, commentFor(change, field.Doc)
	field.Type = d.ids.writeType(change.To.Type, field.Type)

	d.columns, d.changed = ddl.Apply(d.columns, []ddl.Change{change}), true
}

// previousVersions is how many old metadata files a table that sinkd creates keeps. Each is a whole copy, which no reader needs.
const previousVersions = 4

func (t *Table) create(ctx context.Context, changes []ddl.Change) error {
	d := new(draft)
	if err := t.applyAll(d, changes); err != nil {
		return err
	}

	created := ice.NewSchema(0, d.fields...)

	fields, err := t.newPartitionFields(created, d.columns, 0, ice.PartitionDataIDStart)
	if err != nil {
		return err
	}

	return t.sink.catalog.create(ctx, t, created, ice.NewPartitionSpec(fields...), ice.Properties{
		table.PropertyFormatVersion: strconv.Itoa(formatVersion), managedProperty: "true",
		table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: strconv.Itoa(previousVersions),
	})
}

func (t *Table) alter(ctx context.Context, now version, changes []ddl.Change) error {
	current := now.layout.schema
	d := &draft{columns: now.layout.columns.Fields(), fields: slices.Clone(current.Fields()), ids: fieldIDs{now.LastColumnID()}}

	if err := t.applyAll(d, changes); err != nil || !d.changed {
		return err
	}

	// The catalog chooses the id of a schema or a partitioning, and -1 stands for the one just added.
	next := ice.NewSchemaWithIdentifiers(current.ID+1, current.IdentifierFieldIDs, d.fields...)
	updates := []table.Update{table.NewAddSchemaUpdate(next), table.NewSetCurrentSchemaUpdate(-1)}
	requirements := []table.Requirement{
		table.AssertTableUUID(now.TableUUID()), table.AssertCurrentSchemaID(current.ID), table.AssertLastAssignedFieldID(now.LastColumnID()),
	}

	spec, err := t.extendedSpec(now, next, d.columns)
	if err != nil {
		return err
	}

	if spec != nil {
		updates = append(updates, table.NewAddPartitionSpecUpdate(spec, false), table.NewSetDefaultSpecUpdate(-1))
		requirements = append(requirements, table.AssertDefaultSpecID(now.DefaultPartitionSpec()))
	}

	return t.sink.catalog.commit(ctx, t, requirements, updates)
}

// extendedSpec returns the partitioning with the keys whose columns are new, or nil if there are none.
func (t *Table) extendedSpec(now version, next *ice.Schema, columns []schema.Field) (*ice.PartitionSpec, error) {
	if !now.managed() {
		return nil, nil
	}

	firstID := ice.PartitionDataIDStart
	if last := now.LastPartitionSpecID(); last != nil {
		firstID = max(firstID, *last+1)
	}

	added, err := t.newPartitionFields(next, columns, now.LastColumnID(), firstID)
	if len(added) == 0 {
		return nil, err
	}

	var fields []ice.PartitionField

	current := now.PartitionSpec()
	for _, field := range current.Fields() {
		fields = append(fields, field)
	}

	return new(ice.NewPartitionSpecID(current.ID()+1, append(fields, added...)...)), nil
}

// newPartitionFields returns a field for each key whose column has an id above lastColumnID.
func (t *Table) newPartitionFields(s *ice.Schema, columns []schema.Field, lastColumnID, firstID int) ([]ice.PartitionField, error) {
	var fields []ice.PartitionField
	for _, key := range t.sink.keys {
		source, found := s.FindFieldByName(key.columnAmong(columns))
		if !found || source.ID <= lastColumnID {
			continue
		}

		if err := key.check(source.Type); err != nil {
			return nil, blocked("layout", err, "give the column another type in schema.columns, or correct iceberg.partition_by")
		}

		fields = append(fields, ice.PartitionField{
			SourceIDs: []int{source.ID}, FieldID: firstID + len(fields), Name: key.name(), Transform: key.transform,
		})
	}

	return fields, nil
}
