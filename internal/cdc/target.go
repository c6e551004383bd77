package cdc

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Settings are a pipeline's, compiled.
type Settings struct {
	// history is set if every table is a change log.
	history     bool
	applyDrops  bool
	jsonValues  bool
	placeholder *placeholder
	mapping     config.Schema
	// transforms is set if the pipeline has a transform, and rewritten are the fields that it parses, explodes or sets.
	transforms bool
	rewritten  []string
	// mentioned are those, and the fields that its expressions read.
	mentioned []string
}

// NewSettings compiles the settings, for a transform that mentions some fields.
func NewSettings(cfg config.Pipeline, mentioned []string) *Settings {
	return &Settings{
		history: cfg.Mode == config.ModeHistory || !cfg.CanMirror(), applyDrops: cfg.Debezium.ApplyDrops && cfg.CanMirror(),
		placeholder: newPlaceholder(cfg.Debezium.UnavailableValue), mapping: cfg.Schema, jsonValues: cfg.Format == config.FormatJSON,
		transforms: cfg.Transform.IsSet(), rewritten: cfg.Transform.Rewritten(), mentioned: mentioned,
	}
}

// sinkd's columns. Their names, types and roles are stored data.
var (
	versionColumn   = schema.Field{Name: "_version", Role: schema.RoleVersion, Type: schema.Type{Kind: schema.UInt, Size: 8}}
	deletedColumn   = schema.Field{Name: "is_deleted", Role: schema.RoleDeleted, Type: schema.Type{Kind: schema.UInt, Size: 1}}
	operationColumn = schema.Field{Name: "_op", Role: schema.RoleOperation, Type: schema.Type{Kind: schema.String, LowCardinality: true}}
	unchangedColumn = schema.Field{Name: "_unchanged", Role: schema.RoleUnchanged, Type: schema.ArrayOf(schema.Type{Kind: schema.String})}
	positionColumn  = schema.Field{Name: "_source_position", Role: schema.RoleSourcePosition, Type: schema.Type{Kind: schema.UInt, Size: 8}}
	timeColumn      = schema.Field{Name: "_source_time", Role: schema.RoleSourceTime, Type: schema.Type{Kind: schema.DateTime64, Scale: 3, Zone: "UTC"}}
)

// Target is a table at one moment, as change data sees it. It is immutable.
type Target struct {
	// Description has roles on sinkd's columns, also where somebody else made them.
	sink.Description
	*Settings
	dialect ddl.Dialect
	columns []schema.Field
	lineage Lineage

	// mirror is set if the table keeps the latest row of each key, and signed if it marks a deleted one with -1.
	mirror, signed bool
	// The indexes of sinkd's columns, or -1.
	version, deleted, operation, unchanged, position, time int
	// key has the columns that tell a mirror's rows apart, and large the others that could be left out as unchanged.
	key, large []int
	// keyedByDocumentID is set if the key is a MongoDB document's _id.
	keyedByDocumentID bool
	// fault says why no event can be stored, whatever its key.
	fault error
}

// Target joins a table to the settings, and to what the source has done to its columns.
func (s *Settings) Target(table sink.Description, dialect ddl.Dialect, lineage Lineage) *Target {
	t := &Target{
		Description: table, Settings: s, dialect: dialect, lineage: lineage,
		columns: slices.Clone(table.Columns.Fields()), mirror: table.Replacing != nil,
	}
	if t.mirror {
		t.adoptEngine()
	} else if !t.Managed && t.named(versionColumn.Name) >= 0 {
		for _, own := range []schema.Field{versionColumn, deletedColumn, operationColumn, unchangedColumn} {
			if i := t.named(own.Name); i >= 0 && t.withRole(own.Role) < 0 {
				t.columns[i].Role = own.Role
			}
		}
	}

	t.version, t.deleted = t.withRole(schema.RoleVersion), t.withRole(schema.RoleDeleted)
	t.operation, t.unchanged = t.withRole(schema.RoleOperation), t.withRole(schema.RoleUnchanged)
	t.position, t.time = t.withRole(schema.RoleSourcePosition), t.withRole(schema.RoleSourceTime)

	for _, own := range []schema.Field{versionColumn, positionColumn, timeColumn} {
		own = t.inTableForm(own)
		if i := t.withRole(own.Role); i >= 0 && t.fault == nil && !t.suits(t.columns[i], own) {
			t.fault = blocked(fmt.Errorf("column %s is %s", t.columns[i].Name, t.columns[i].Type), "make it a plain %s", own.Type)
		}
	}

	for i, column := range t.columns {
		// What a transform computes of a large value is unchanged along with it.
		outermost, _, _ := strings.Cut(column.Name, ".")

		isLarge := mayBeLarge(column.Type) || slices.Contains(s.rewritten, outermost)
		if column.Role == "" && column.DefaultKind <= schema.Default && !column.Key && canBeReadBack(column) && isLarge {
			t.large = append(t.large, i)
		}
	}

	fillsKey := func(field string) bool { return slices.ContainsFunc(t.columnsOf(t.columns, field), t.isInKey) }
	t.keyedByDocumentID = fillsKey(documentID) && !fillsKey(documentKey)
	t.Columns = schema.New(table.Columns.Identity(), t.columns)

	return t
}

func canBeReadBack(field schema.Field) bool {
	hasOpaquePart := slices.ContainsFunc(field.Type.Fields, func(part schema.Field) bool { return !canBeReadBack(part) })
	return field.Type.Kind != schema.Unsupported && field.Type.Kind != schema.Dynamic && !hasOpaquePart
}

// inTableForm returns one of sinkd's columns as this table would have it.
func (t *Target) inTableForm(own schema.Field) schema.Field {
	if t.Portable {
		return lake.PortableOwn(own)
	}

	return own
}

func (t *Target) suits(column, own schema.Field) bool {
	return column.DefaultKind <= schema.Default && column.Type.Kind == own.Type.Kind && column.Type.Width() == 8 &&
		column.Type.Scale == own.Type.Scale && (!column.Type.Nullable || !t.mirror)
}

func blocked(cause error, remedy string, args ...any) error {
	return &sink.BlockedError{Reason: "layout", Err: cause, Remedy: fmt.Sprintf(remedy, args...)}
}

const recreate = "recreate the table as ReplacingMergeTree(_version, is_deleted) ordered by the source's key, or drop it for sinkd to create"

// adoptEngine takes the version and delete columns from the engine, whatever they are called.
func (t *Target) adoptEngine() {
	engine := t.Replacing
	version, deleted := t.named(engine.Version), t.named(engine.Deleted)
	for _, name := range []string{"_sign", "sign"} {
		if i := t.named(name); deleted < 0 && i >= 0 && t.columns[i].Type.String() == "Int8" {
			deleted, t.signed = i, true
		}
	}

	switch {
	case t.history:
		t.fault = blocked(errors.New("mode is history, and a ReplacingMergeTree would keep only the last change of each key"),
			"use a MergeTree table")
	case version < 0 || deleted < 0 || t.columns[deleted].Computed():
		t.fault = blocked(errors.New("its engine lacks a version column or a delete column, so deleted and outdated rows would stay"), recreate)
	case len(engine.Identity) == 0:
		t.fault = blocked(errors.New("it is not ordered by any column, so different rows would replace each other"),
			recreate+"; a source table with no key needs a MergeTree")
	default:
		t.columns[version].Role, t.columns[deleted].Role = schema.RoleVersion, schema.RoleDeleted
		for _, name := range engine.Identity {
			if i := t.named(name); i >= 0 && t.columns[i].Role == "" && !t.columns[i].Computed() {
				t.key = append(t.key, i)
			}
		}
	}
}

func (t *Target) isInKey(column int) bool { return slices.Contains(t.key, column) }

// keepsLatest reports whether the table is a mirror, or would be created as one from a record that has a key.
func (t *Target) keepsLatest() bool { return t.mirror || !t.Exists && !t.history }

// mayBeLarge reports whether PostgreSQL could store a value of the type out of line.
func mayBeLarge(t schema.Type) bool {
	return t.Width() == 0 || t.Kind == schema.Decimal || t.Kind == schema.FixedString
}

func (t *Target) named(name string) int { return lake.IndexOf(t.columns, name) }

func (t *Target) withRole(role schema.Role) int {
	return slices.IndexFunc(t.columns, func(f schema.Field) bool { return f.Role == role })
}

// takesTombstones reports whether the table is fed in the flattened form. Envelopes give a table a source position.
func (t *Target) takesTombstones() bool { return t.version >= 0 && t.position < 0 }

// isEngineColumn reports whether the engine names a column, which then cannot be renamed.
func (t *Target) isEngineColumn(name string) bool {
	return t.mirror && name != "" && (name == t.Replacing.Version || name == t.Replacing.Deleted)
}

// columnsOf returns the columns that a field fills, its own first.
func (s *Settings) columnsOf(columns []schema.Field, field string) (found []int) {
	if slices.Contains(s.mapping.Exclude, field) {
		return nil
	}

	own := schema.Find(columns, field)

	// A field fills the last column along its chain of renames. Counting the steps ends a cycle.
	name := field
	for range len(s.mapping.Renames) {
		name = s.mapping.Renames[name]
		if name == "" {
			break
		}

		if i := lake.IndexOf(columns, name); i >= 0 {
			own = i
		}
	}

	if own >= 0 && columns[own].Role == "" && !columns[own].Computed() && s.mapping.Fields[columns[own].Name] == "" {
		found = append(found, own)
	}

	for i, column := range columns {
		from := s.mapping.Fields[column.Name]

		// A transform can make an object of a field, whose members fill the columns that are named by their paths.
		if from == "" && slices.Contains(s.rewritten, field) && column.Name != field {
			from = column.Name
		}

		if !column.Computed() && (from == field || strings.HasPrefix(from, field+".")) {
			found = append(found, i)
		}
	}

	return found
}

// VersionColumn returns the name of the column that holds versions, or "".
func (t *Target) VersionColumn() string {
	if t.version < 0 || t.columns[t.version].Type.Kind != t.inTableForm(versionColumn).Type.Kind {
		return ""
	}

	return t.columns[t.version].Name
}

// IsMirror reports whether the table keeps only the latest row of each key.
func (t *Target) IsMirror() bool { return t.mirror }

// Warnings says where the table, though it takes events, does not simply equal its source.
func (t *Target) Warnings() (warnings []string) {
	if t.operation >= 0 && !t.history {
		warnings = append(warnings, "its records have no key, or had none when it was created, so it is an append-only change log; "+
			"for a mirror, give the source table a primary key or set the connector's message.key.columns, "+
			"then drop this table and take a new snapshot")
	}

	if t.signed && t.deleted >= 0 {
		warnings = append(warnings, fmt.Sprintf("its engine has no delete column, so queries need WHERE %s = 1 besides FINAL",
			t.columns[t.deleted].Name))
	}

	for _, i := range t.large {
		if column := t.columns[i]; t.mirror && hasNoPlaceholder(column.Type) {
			warnings = append(warnings, fmt.Sprintf("for a large %s that an update did not change, Debezium sends null, "+
				"which would empty column %s; "+
				"if the source is PostgreSQL, see that the table has REPLICA IDENTITY FULL", column.Type, column.Name))
		}
	}

	_, stuck := t.moves()
	for _, m := range stuck {
		warnings = append(warnings, fmt.Sprintf("column %s keeps its name, since it is in the table's key or the name %s is taken",
			t.columns[m.column].Name, m.name))
	}

	return warnings
}
