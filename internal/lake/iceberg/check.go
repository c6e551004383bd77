package iceberg

import (
	"context"
	"errors"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Guarantee implements feature.Checker.
func (*Table) Guarantee(sink.Description) feature.Guarantee { return feature.Guarantee{} }

// Check implements feature.Checker. A catalog has no way to say whether it would allow a commit.
func (t *Table) Check(ctx context.Context, plan feature.Plan) ([]feature.Finding, error) {
	now, err := t.load(ctx)
	if errors.Is(err, errNoTable) {
		return t.checkCreation(plan)
	} else if err != nil {
		return nil, err
	}

	var found []feature.Finding
	for _, key := range t.sink.keys {
		source, exists := now.layout.schema.FindFieldByName(key.columnAmong(now.layout.columns.Fields()))
		switch {
		case !exists && now.managed():
			found = append(found, feature.Findingf(feature.Warning,
				"the table has no column %s yet, and is partitioned by it once a record adds it; check iceberg.partition_by", key.column))
		case !exists || !now.isPartitionedBy(source, key.transform):
			found = append(found, feature.Findingf(feature.Warning,
				"the table is not partitioned by %s, and sinkd follows the table; change its partitioning with another engine", key.entry))
		}
	}

	if !t.mayMaintain(now) {
		found = append(found, feature.Findingf(feature.Warning,
			"sinkd did not create the table, so it leaves compaction and expiry to you; add iceberg.maintenance to have it do them"))
	}

	location := now.layout.key.location
	if err := t.checkWritable(ctx, location); err != nil {
		return found, classify(err)
	}

	return append(found, feature.Findingf(feature.OK, "may write files under %s", location)), nil
}

func (t *Table) checkWritable(ctx context.Context, location string) error {
	store, name, err := t.files.locate(location)
	if err != nil {
		return err
	}

	if scheme, _, _ := splitLocation(location); scheme == "file" {
		return lake.CheckFolder("/"+name, "iceberg.catalog")
	}

	return lake.TryWriting(ctx, store, name)
}

func (v version) isPartitionedBy(source ice.NestedField, transform ice.Transform) bool {
	return slices.ContainsFunc(v.layout.spec.FieldsBySourceID(source.ID), func(field ice.PartitionField) bool {
		return field.Transform.Equals(transform)
	})
}

// Preview implements feature.Previewer.
func (t *Table) Preview(created sink.Description) sink.Description {
	created.Columns = schema.New(created.Columns.Identity(), t.draftOf(created.Columns).columns)
	return created
}

func (t *Table) draftOf(columns *schema.Schema) *draft {
	d := new(draft)
	for _, column := range columns.Fields() {
		change := ddl.Change{Kind: ddl.Add, To: column}
		change.To = t.outcome(change)
		d.apply(change)
	}

	return d
}

func (t *Table) checkCreation(plan feature.Plan) (found []feature.Finding, err error) {
	d := t.draftOf(plan.After.Columns)

	created := ice.NewSchema(0, d.fields...)
	if _, err := t.newPartitionFields(created, d.columns, 0, ice.PartitionDataIDStart); err != nil {
		return nil, err
	}

	var entries []string
	for _, key := range t.sink.keys {
		_, exists := created.FindFieldByName(key.columnAmong(d.columns))
		if exists {
			entries = append(entries, key.entry)
		} else if plan.HasRows {
			found = append(found, feature.Findingf(feature.Warning,
				"no record has %s, so the table would not be partitioned by it until one does; check iceberg.partition_by", key.column))
		}
	}

	if len(entries) > 0 {
		found = append(found, feature.Findingf(feature.OK, "the table would be partitioned by %s", strings.Join(entries, ", ")))
	}

	folder, isLocal := t.sink.catalog.(*folderCatalog)
	if !isLocal {
		return append(found, feature.Findingf(feature.OK, "the catalog answers, and would choose the table's location")), nil
	}

	if err := lake.CheckFolder(folder.location(t.identifier), "iceberg.catalog"); err != nil {
		return found, err
	}

	return append(found, feature.Findingf(feature.OK, "may write files under %s", folder.location(t.identifier))), nil
}
