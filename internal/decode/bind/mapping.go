// Package bind joins the fields of records to the columns of a table, and
// works out which changes the table needs first.
package bind

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// The roles of the columns that schema.key_column and schema.headers_column ask for.
const (
	RoleKey     schema.Role = "key"
	RoleHeaders schema.Role = "headers"
)

// Mapping is a pipeline's schema settings, compiled. It does not change once it is in use.
type Mapping struct {
	// Positions are sinkd's columns that a table is created with, but never given later.
	Positions []schema.Field
	// Required are sinkd's columns that every table must have.
	Required []schema.Field

	newFields  config.NewFields
	maxColumns int
	conversion batch.Rules
	pinned     map[string]schema.Type
	renames    map[string]string
	sources    map[string]string // column -> field
	// rules has an entry for each path that a setting names, and for each path above one.
	rules    map[string]*rule
	settings string
}

type rule struct {
	excluded bool
	columns  []string // that take this field
	above    bool     // a rule names something inside this field
}

var epochUnits = map[string]batch.Unit{"s": batch.Seconds, "ms": batch.Millis, "us": batch.Micros, "ns": batch.Nanos}

// NewMapping compiles the settings.
func NewMapping(cfg config.Schema) (*Mapping, error) {
	m := &Mapping{
		newFields: cfg.NewFields, maxColumns: cfg.MaxColumns, renames: cfg.Renames, sources: cfg.Fields,
		pinned: map[string]schema.Type{}, rules: map[string]*rule{}, settings: fmt.Sprintf("%#v", cfg),
		conversion: batch.Rules{Clamp: cfg.OnOutOfRange == config.OutOfRangeClamp, EpochUnits: map[string]batch.Unit{}},
		Positions: []schema.Field{
			{Name: "_topic", Role: schema.RoleTopic, Type: schema.Type{Kind: schema.String, LowCardinality: true}},
			{Name: "_partition", Role: schema.RolePartition, Type: schema.Type{Kind: schema.UInt, Size: 4}},
			{Name: "_offset", Role: schema.RoleOffset, Type: schema.Type{Kind: schema.UInt, Size: 8}},
			{Name: "_timestamp", Role: schema.RoleTimestamp, Type: schema.Type{Kind: schema.DateTime64, Scale: 3, Zone: "UTC"}},
		},
	}

	var err error
	if cfg.Timezone != "" {
		if m.conversion.Zone, err = cfg.Location(); err != nil {
			return nil, err
		}
	}

	for column, name := range cfg.Columns {
		if m.pinned[column], err = schema.ParseType(name); err != nil {
			return nil, fmt.Errorf("schema.columns.%s: %w", column, err)
		}
	}

	for column, unit := range cfg.EpochUnits {
		m.conversion.EpochUnits[column] = epochUnits[unit]
	}

	for _, path := range cfg.Exclude {
		m.ruleFor(path).excluded = true
	}

	for _, column := range slices.Sorted(maps.Keys(cfg.Fields)) {
		r := m.ruleFor(cfg.Fields[column])
		r.columns = append(r.columns, column)
	}

	bytes := schema.Type{Kind: schema.String, Content: schema.Binary, Nullable: true}
	m.require(cfg.KeyColumn, RoleKey, bytes)
	m.require(cfg.HeadersColumn, RoleHeaders, schema.MapOf(schema.Type{Kind: schema.String}, bytes))

	return m, nil
}

func (m *Mapping) require(name string, role schema.Role, t schema.Type) {
	if pinned, ok := m.pinned[name]; ok {
		t = pinned
	}

	if name != "" {
		m.Required = append(m.Required, schema.Field{Name: name, Role: role, Type: t})
	}
}

func (m *Mapping) ruleFor(path string) *rule {
	if m.rules[path] == nil {
		m.rules[path] = new(rule)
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
