// Package bind joins the fields of records to the columns of a table, and
// works out which changes the table needs first.
package bind

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// The roles of the columns that schema.key_column, schema.headers_column and schema.overflow ask for.
const (
	RoleKey      schema.Role = "key"
	RoleHeaders  schema.Role = "headers"
	RoleOverflow schema.Role = "overflow"
)

// Mapping is a pipeline's schema settings, compiled. It does not change once it is in use, but for noting which rules have matched.
type Mapping struct {
	// Positions are sinkd's columns that a table is created with, but never given later.
	Positions []schema.Field
	// Required are sinkd's columns that every table must have.
	Required []schema.Field
	// numbering is the column for a row's place in its record, or nothing. Only a table that sinkd created is given it.
	numbering []schema.Field

	// Untyped is set if records need not have a schema, so that a column's type may be a guess from a few values.
	Untyped bool
	// addsNoOwnColumns leaves a table that exists without those of sinkd's columns that it lacks.
	addsNoOwnColumns bool

	overflow string
	// required are the paths in schema.required.
	required        []string
	replacesBadText bool
	newFields       config.NewFields
	maxColumns      int
	conversion      batch.Rules
	pinned          map[string]schema.Field
	renames         map[string]string
	sources         map[string]string // column -> field
	// rules has an entry for each path that a setting names, and for each path above one.
	rules    map[string]*rule
	settings string
}

type rule struct {
	excluded bool
	columns  []string // that take this field
	// above is set if a rule names something inside this field, and the other two say what kind of rule.
	above, excludesBelow, requiresBelow bool
	// matched is set once any record has had the field.
	matched *atomic.Bool
}

var epochUnits = map[string]batch.Unit{"s": batch.Seconds, "ms": batch.Millis, "us": batch.Micros, "ns": batch.Nanos}

// LimitRows bounds the bytes that the lists of one record may take as columns.
func (m *Mapping) LimitRows(maxBytes int) { m.conversion.MaxRowBytes = maxBytes }

// ExpectCells is for records that spell every value as text, and that a spreadsheet may have written.
func (m *Mapping) ExpectCells(cfg config.CSV) {
	m.conversion.AllText, m.conversion.DoubtDayNumbers = true, true
	m.conversion.DecimalMark = decimalMark(cfg)
}

func decimalMark(cfg config.CSV) batch.DecimalMark {
	switch {
	case cfg.DecimalMark == ".":
		return batch.PointMark
	case cfg.DecimalMark == ",":
		return batch.CommaMark
	case cfg.Delimiter == ",":
		// Where the comma is the decimal mark, programs put something else between values.
		return batch.LikelyPoint
	default:
		return batch.UnknownMark
	}
}

// AddNoOwnColumns is for decoding that must do with a table as it is, though that lacks some of sinkd's columns.
func (m *Mapping) AddNoOwnColumns() { m.addsNoOwnColumns = true }

// NumberRows is for a table in which one record can have several rows.
func (m *Mapping) NumberRows() {
	m.numbering = []schema.Field{{Name: "_index", Role: schema.RoleIndex, Type: schema.Type{Kind: schema.UInt, Size: 4}}}
	m.settings += "numbered"
}

// NewMapping compiles the settings.
func NewMapping(cfg config.Schema) (*Mapping, error) {
	m := &Mapping{
		newFields: cfg.NewFields, maxColumns: cfg.MaxColumns, renames: cfg.Renames, sources: cfg.Fields,
		pinned: map[string]schema.Field{}, rules: map[string]*rule{}, settings: fmt.Sprintf("%#v", cfg),
		overflow: cfg.Overflow, replacesBadText: cfg.OnBadText == config.BadTextReplace,
		Positions: []schema.Field{
			{Name: "_topic", Role: schema.RoleTopic, Type: schema.Type{Kind: schema.String, LowCardinality: true}},
			{Name: "_partition", Role: schema.RolePartition, Type: schema.Type{Kind: schema.UInt, Size: 4}},
			{Name: "_offset", Role: schema.RoleOffset, Type: schema.Type{Kind: schema.UInt, Size: 8}},
			{Name: "_timestamp", Role: schema.RoleTimestamp, Type: schema.Type{Kind: schema.DateTime64, Scale: 3, Zone: "UTC"}},
		},
	}

	var err error
	if m.conversion, err = conversionRules(cfg); err != nil {
		return nil, err
	}

	for column, name := range cfg.Columns {
		if m.pinned[column], err = schema.ParseColumn(name); err != nil {
			return nil, fmt.Errorf("schema.columns.%s: %w", column, err)
		}
	}

	m.takePositionCodecs()

	for _, path := range cfg.Exclude {
		m.ruleFor(path).excluded = true
		m.eachAbove(path, func(r *rule) { r.excludesBelow = true })
	}

	for _, name := range cfg.Required {
		path := cmp.Or(cfg.Fields[name], name)
		if !slices.Contains(m.required, path) {
			m.required = append(m.required, path)
			m.ruleFor(path)
			m.eachAbove(path, func(r *rule) { r.requiresBelow = true })
		}
	}

	for _, column := range slices.Sorted(maps.Keys(cfg.Fields)) {
		r := m.ruleFor(cfg.Fields[column])
		r.columns = append(r.columns, column)
	}

	bytes := schema.Type{Kind: schema.String, Content: schema.Binary, Nullable: true}
	m.require(cfg.KeyColumn, RoleKey, bytes)
	m.require(cfg.HeadersColumn, RoleHeaders, schema.MapOf(schema.Type{Kind: schema.String}, bytes))
	m.require(cfg.Overflow, RoleOverflow, schema.Type{Kind: schema.String})

	return m, nil
}

// takePositionCodecs moves to sinkd's position columns the entries of schema.columns that only give them a codec.
// A record's own field of such a name is then typed like any other.
func (m *Mapping) takePositionCodecs() {
	for i := range m.Positions {
		position := &m.Positions[i]

		pinned := m.pinned[position.Name]
		if pinned.Codec != "" && pinned.Default == "" && sameType(pinned.Type, position.Type) {
			position.Codec = pinned.Codec
			delete(m.pinned, position.Name)
		}
	}
}

func conversionRules(cfg config.Schema) (rules batch.Rules, err error) {
	rules = batch.Rules{
		Clamp: cfg.OnOutOfRange == config.OutOfRangeClamp, Round: cfg.OnExcessDigits == config.ExcessDigitsRound,
		NullValues: cfg.NullValues, EpochUnits: map[string]batch.Unit{},
	}

	for column, unit := range cfg.EpochUnits {
		rules.EpochUnits[column] = epochUnits[unit]
	}

	for _, pattern := range cfg.TimeFormats {
		format, err := batch.ParseTimeFormat(pattern)
		if err != nil {
			return rules, fmt.Errorf("schema.time_formats: %w", err)
		}

		rules.TimeFormats = append(rules.TimeFormats, format)
	}

	if cfg.Timezone != "" {
		rules.Zone, err = cfg.Location()
	}

	return rules, err
}

func (m *Mapping) require(name string, role schema.Role, t schema.Type) {
	if name != "" {
		m.Required = append(m.Required, m.pin(schema.Field{Name: name, Role: role, Type: t}, name))
	}
}

// pin gives a field what schema.columns says of a column or a path, if anything.
func (m *Mapping) pin(field schema.Field, name string) schema.Field {
	if pinned, ok := m.pinned[name]; ok {
		// The source's default goes too, as it was spelled for the source's type.
		field.Type, field.DefaultKind, field.Default, field.Codec = pinned.Type, pinned.DefaultKind, pinned.Default, pinned.Codec
	}

	return field
}

// eachAbove visits the rules of the objects that hold a path, which ruleFor has made.
func (m *Mapping) eachAbove(path string, visit func(*rule)) {
	for i := range len(path) {
		if path[i] == '.' {
			visit(m.rules[path[:i]])
		}
	}
}

func (m *Mapping) ruleFor(path string) *rule {
	if m.rules[path] == nil {
		m.rules[path] = &rule{matched: new(atomic.Bool)}
		if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
			m.ruleFor(path[:dot]).above = true
		}
	}

	return m.rules[path]
}

// rule returns what the settings say of a path, which may be nothing.
func (m *Mapping) rule(path string) rule {
	if r := m.rules[path]; r != nil {
		return *r
	}

	return rule{}
}

// laterNames returns the names that schema.renames gives a field, newest first.
func (m *Mapping) laterNames(name string) []string {
	var names []string
	for next := m.renames[name]; next != "" && next != name && !slices.Contains(names, next); next = m.renames[next] {
		names = append(names, next)
	}

	slices.Reverse(names)

	return names
}

// earlierNames returns the names that schema.renames turns into name.
func (m *Mapping) earlierNames(name string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.renames)), func(old string) bool {
		return !slices.Contains(m.laterNames(old), name)
	})
}

func join(path, name string) string {
	if path == "" {
		return name
	}

	return path + "." + name
}
