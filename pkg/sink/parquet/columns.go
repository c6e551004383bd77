package parquet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// schemaFiles is the last reading of a table's schema files. Each file has all the columns, and names
// the files that its writer had seen. Those that no other names were written at once, and are merged.
type schemaFiles struct {
	mu      sync.Mutex
	names   []string // in order
	columns *schema.Schema
}

// Describe implements sink.Table. It costs one listing while nothing changes.
func (t *folder) Describe(ctx context.Context) (sink.Description, error) {
	columns, names, err := t.readColumns(ctx)
	if err != nil {
		return sink.Description{}, classify(err)
	}

	return sink.Description{Columns: columns, Exists: len(names) > 0, Managed: true, Portable: t.portable.Load()}, nil
}

func (t *folder) readColumns(ctx context.Context) (columns *schema.Schema, names []string, err error) {
	var entries []storage.Entry
	for entry, err := range t.store.List(ctx, lake.SchemaDir, storage.Shallow) {
		if err != nil {
			return nil, nil, err
		}

		_, entry.Path = storage.Split(entry.Path)
		if strings.HasSuffix(entry.Path, ".json") {
			entries, names = append(entries, entry), append(names, entry.Path)
		}
	}

	slices.Sort(names)
	c := &t.schemaFiles

	c.mu.Lock()
	defer c.mu.Unlock()

	if c.columns == nil || !slices.Equal(names, c.names) {
		fields, err := t.mergeSchemaFiles(ctx, entries)
		if err != nil {
			return nil, nil, err
		}

		c.columns, c.names = schema.New(t.name, fields), names
	}

	return c.columns, c.names, nil
}

func (t *folder) mergeSchemaFiles(ctx context.Context, entries []storage.Entry) ([]schema.Field, error) {
	type head struct {
		storage.Entry
		lake.Columns
	}

	var heads []head
	included := map[string]bool{}

	// A name starts with the number of files that it includes, so this meets a file before those.
	slices.SortFunc(entries, func(a, b storage.Entry) int { return cmp.Compare(b.Path, a.Path) })

	for _, entry := range entries {
		if included[entry.Path] {
			continue
		}

		name := storage.Join(lake.SchemaDir, entry.Path)
		data, err := storage.ReadFile(ctx, t.store, name)
		if err != nil {
			return nil, err
		}

		stored, err := lake.DecodeColumns(data)
		if err != nil {
			return nil, t.unreadable(name, err, "restore the file, or remove it to go back to the columns before it")
		}

		for _, name := range stored.Includes {
			included[name] = true
		}

		heads = append(heads, head{entry, stored})
	}

	// The earliest wins a conflict, because its writer may have gone ahead without seeing the rest.
	slices.SortFunc(heads, func(a, b head) int { return cmp.Or(a.ModTime.Compare(b.ModTime), cmp.Compare(a.Path, b.Path)) })

	if len(heads) > 0 {
		t.portable.Store(heads[0].Portable)
	}

	var merged []schema.Field
	for _, h := range heads {
		merged = t.mergeColumns(merged, h.Fields)
	}

	return merged, nil
}

// mergeColumns adds to columns, and widens them, as far as other can be reconciled with them.
func (d *dialect) mergeColumns(columns, other []schema.Field) []schema.Field {
	known := len(columns)
	for _, f := range other {
		i := lake.IndexOf(columns[:known], f.Name)
		if i < 0 {
			i = slices.IndexFunc(columns[:known], func(c schema.Field) bool {
				return slices.Contains(c.Aliases, f.Name) || slices.Contains(f.Aliases, c.Name) && lake.IndexOf(other, c.Name) < 0
			})
		}

		if i < 0 {
			if slices.ContainsFunc(columns, func(c schema.Field) bool { return c.Role == f.Role }) {
				f.Role = ""
			}

			columns = append(columns, f)
			continue
		}

		c := &columns[i]
		if slices.Contains(f.Aliases, c.Name) {
			c.Name, c.Aliases = f.Name, f.Aliases
		}

		wide, _ := ddl.Join(c.Type, f.Type, ddl.AnyGrowth)
		widened := d.outcome(ddl.Change{Kind: ddl.Widen, From: *c, To: schema.Field{Type: wide}})
		if d.readableTogether(c.Type, widened.Type) {
			c.Type = widened.Type
		}
	}

	return columns
}

// Apply implements sink.Table.
func (t *folder) Apply(ctx context.Context, _ sink.Description, changes []ddl.Change) error {
	if name, _, err := t.nextSchemaFile(ctx, changes); name == "" {
		return classify(err)
	}

	return classify(t.withClaim(ctx, func() error {
		name, data, err := t.nextSchemaFile(ctx, changes)
		if name == "" {
			return err
		}

		return storage.WriteFile(ctx, t.store, name, data)
	}))
}

// nextSchemaFile returns the file that makes the changes, or no name if there is nothing to write.
func (t *folder) nextSchemaFile(ctx context.Context, changes []ddl.Change) (name string, data []byte, err error) {
	current, names, err := t.readColumns(ctx)
	if err != nil {
		return "", nil, err
	}

	columns := current.Fields()
	for _, change := range changes {
		if err := t.Allows(change); err != nil {
			return "", nil, &sink.BlockedError{Reason: "schema_change", Err: err, Remedy: "the table is unchanged"}
		}

		change.From.Type, change.To = t.Storable(change.From.Type), t.outcome(change)

		needed, err := lake.Needed(columns, change)
		if err != nil {
			return "", nil, err
		}

		if needed {
			columns = ddl.Apply(columns, []ddl.Change{change})
		}
	}

	if schema.New(t.name, columns).Fingerprint() == current.Fingerprint() {
		return "", nil, nil
	}

	// Records are refused for such names, so another instance must have added one of the two meanwhile.
	if clash := lake.NameClash(columns); clash != nil && t.portable.Load() && lake.NameClash(current.Fields()) == nil {
		return "", nil, fmt.Errorf("%w: %w", sink.ErrStale, clash)
	}

	data = lake.Columns{Fields: columns, Includes: names, Portable: t.portable.Load()}.Encode()
	sum := sha256.Sum256(data)

	return fmt.Sprintf("%s/%08d-%x.json", lake.SchemaDir, len(names), sum[:8]), data, nil
}

// confirm fails if another instance made one of the set's columns with a conflicting type, and won.
func (t *folder) confirm(ctx context.Context, set *columnSet) error {
	if set.confirmed.Load() {
		return nil
	}

	current, _, err := t.readColumns(ctx)
	if err != nil {
		return err
	}

	for _, mine := range set.columns.Fields() {
		i := lake.IndexOf(current.Fields(), mine.Name)
		if i < 0 {
			continue
		}

		theirs := current.Fields()[i].Type
		if !t.readableTogether(mine.Type, theirs) && !t.readableTogether(theirs, mine.Type) {
			return fmt.Errorf("column %s is now %s: %w", mine.Name, theirs, sink.ErrStale)
		}
	}

	set.confirmed.Store(true)

	return nil
}
