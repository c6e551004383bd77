package projection

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A mirror is the part of a projection that takes a history of changes into a table that keeps each key's latest row.
type mirror struct {
	// layout has the indexes of the columns that the files fill, or -1.
	layout batch.Changes

	// The last row's operation, and the names of the fields that it left unchanged.
	operation, unchanged texts
	truncates            []int
}

// bindMirror joins the files' change data to the engine's columns, whatever those are called.
func (p *projection) bindMirror(fields []schema.Field) error {
	engine, columns := p.target.Replacing, p.target.Columns.Fields()
	if engine == nil || !hasRole(fields, schema.RoleVersion) {
		return nil
	}

	column := func(name string, kind schema.Kind, width int) int {
		return slices.IndexFunc(columns, func(c schema.Field) bool {
			isRecords := slices.ContainsFunc(fields, func(f schema.Field) bool { return f.Name == name && f.Role == "" })
			return c.Name == name && c.Type.Kind == kind && c.Type.Width() == width && !c.Computed() && (c.Role != "" || !isRecords)
		})
	}

	m := &mirror{
		layout: batch.Changes{
			Version: column(engine.Version, schema.UInt, 8), Deleted: column(engine.Deleted, schema.UInt, 1),
			Position: p.target.WithRole(schema.RoleSourcePosition), Time: p.target.WithRole(schema.RoleSourceTime),
		},
		operation: texts{Appender: batch.Discard}, unchanged: texts{Appender: batch.Discard},
	}

	layout := &m.layout
	if engine.Deleted == "" {
		layout.Deleted = column("_sign", schema.Int, 1)
		if layout.Deleted < 0 {
			layout.Deleted = column("sign", schema.Int, 1)
		}
	}

	for _, name := range engine.Identity {
		if i := schema.Find(columns, name); i >= 0 && !columns[i].Computed() {
			layout.Key = append(layout.Key, i)
		}
	}

	if layout.Version < 0 || layout.Deleted < 0 || len(layout.Key) == 0 {
		return errors.New("the file holds change data, and the table's engine lacks a UInt64 version column, a delete column or a key, " +
			"so outdated rows would stay; use ReplacingMergeTree(_version, is_deleted) ordered by the source's key, or a MergeTree")
	}

	if min(layout.Position, layout.Time) < 0 || !hasRole(fields, schema.RoleSourcePosition) || !hasRole(fields, schema.RoleSourceTime) {
		layout.Position, layout.Time = -1, -1
	}

	deleted := p.Builder.Column(layout.Deleted)
	if columns[layout.Deleted].Type.Kind == schema.Int {
		deleted = sign{deleted}
	}

	appenders := map[schema.Role]batch.Appender{
		schema.RoleVersion: p.Builder.Column(layout.Version), schema.RoleDeleted: deleted,
		schema.RoleOperation: &m.operation, schema.RoleUnchanged: &m.unchanged,
	}

	for _, field := range fields {
		if appender := appenders[field.Role]; appender != nil {
			p.own[field.Name] = appender
		}
	}

	p.mirror = m

	return nil
}

func hasRole(fields []schema.Field, role schema.Role) bool {
	return slices.ContainsFunc(fields, func(f schema.Field) bool { return f.Role == role })
}

// noteChange looks at the row that has just been walked, before it is ended.
func (p *projection) noteChange() error {
	m := p.mirror
	defer func() { m.operation.list, m.unchanged.list = m.operation.list[:0], m.unchanged.list[:0] }()

	if slices.Contains(m.operation.list, "t") {
		if m.layout.Position < 0 {
			return errors.New("it is a truncate, and the table has no source positions to tell which rows that removes; " +
				"let a pipeline write to the table first, which adds them")
		}

		m.truncates = append(m.truncates, p.Builder.Len())
	}

	// Files are loaded in no order, so the table's row need not be the change before this one.
	for _, name := range m.unchanged.list {
		if member, _, _ := p.Member([]byte(name)); member != batch.Discard && p.hasColumn(name) {
			return &batch.ValueError{Column: name, Reason: "the change leaves it unchanged, and its earlier value is not in the file's row; " +
				"load the files into a table of their own, and fill the mirror from that"}
		}
	}

	return nil
}

// seal tells the sink that a batch is change data.
func (m *mirror) seal(rows *batch.Batch) error {
	changes := m.layout
	changes.Truncates, m.truncates = m.truncates, nil

	for _, i := range []int{changes.Version, changes.Deleted, changes.Position, changes.Time} {
		if i >= 0 && (rows.Columns[i].Len == 0 || slices.ContainsFunc(rows.Columns[i].Marks, func(m batch.Mark) bool { return m != batch.Present })) {
			return fmt.Errorf("one of rows %d to %d has no version, delete mark or source position; those columns cannot be excluded or null",
				rows.Offsets[0], rows.Offsets[rows.Len()-1])
		}
	}

	rows.Changes = &changes

	return nil
}

// texts collects a text, or a list of them.
type texts struct {
	batch.Appender
	list []string
}

func (t *texts) Element() (batch.Appender, error) { return t, nil }

func (t *texts) Text(v []byte) error {
	t.list = append(t.list, string(v))
	return nil
}

// sign stores a delete mark as -1, and its absence as 1.
type sign struct{ batch.Appender }

func (s sign) Int(deleted int64) error { return s.Appender.Int(1 - 2*deleted) }
