package schema

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// DefaultKind says how a column gets a value that a record does not give.
type DefaultKind uint8

// The default kinds, as in ClickHouse. Records cannot fill Materialized and Alias columns.
const (
	NoDefault DefaultKind = iota
	Default
	Materialized
	Alias
	Ephemeral
)

// Role marks a column that sinkd fills, as opposed to the record. Sinks store it with the column.
type Role string

// The roles that place a row in Kafka.
const (
	RoleTopic     Role = "topic"
	RolePartition Role = "partition"
	RoleOffset    Role = "offset"
	RoleTimestamp Role = "timestamp"
)

// RoleIndex is that of a row's place in its record, where one record can give several.
const RoleIndex Role = "index"

// The roles of the columns that change data adds.
const (
	RoleVersion        Role = "version"
	RoleDeleted        Role = "deleted"
	RoleOperation      Role = "operation"
	RoleUnchanged      Role = "unchanged"
	RoleSourcePosition Role = "source_position"
	RoleSourceTime     Role = "source_time"
)

// Field is a column of a table, a field of a record, or a part of a nested type.
type Field struct {
	Name        string
	Type        Type
	DefaultKind DefaultKind
	// Default is an expression in ClickHouse's SQL; in a record schema, always a literal.
	Default string
	// Codec lists the compression codecs that a new ClickHouse column is given. Describing a table leaves it empty.
	Codec string
	// Aliases are the field's former names.
	Aliases []string
	Role    Role
	// Origin tells a column of change data from others that had its name at the source. A sink that can stores it, unread.
	Origin string
	// Key is set on a column that the table is sorted or partitioned by.
	Key bool
}

// Computed reports whether the destination derives the column's values, so that none may be sent.
func (f Field) Computed() bool { return f.DefaultKind == Materialized || f.DefaultKind == Alias }

// Schema is an immutable list of fields with an identity and a content fingerprint.
type Schema struct {
	identity    string
	fields      []Field
	fingerprint uint64
}

// New takes ownership of fields. The identity says where the schema comes
// from, such as a registry id or a table's name; its content may change under it.
func New(identity string, fields []Field) *Schema {
	digest := xxhash.New()
	describe(digest, fields)

	return &Schema{identity: identity, fields: fields, fingerprint: digest.Sum64()}
}

func describe(w io.Writer, fields []Field) {
	for _, f := range fields {
		t := f.Type
		_, _ = fmt.Fprintf(w, "%q %d %q %q %q %q %q %t:", f.Name, f.DefaultKind, f.Default, f.Codec, f.Aliases, f.Role, f.Origin, f.Key)
		t.Fields = nil
		_, _ = fmt.Fprintf(w, "%s %t %d(", t, t.FullRange, t.Content)
		describe(w, f.Type.Fields)
		_, _ = io.WriteString(w, ")")
	}
}

// Identity returns the identity that the schema was made with.
func (s *Schema) Identity() string { return s.identity }

// Fingerprint differs between schemas whose fields differ in any way. It is not stable across releases.
func (s *Schema) Fingerprint() uint64 { return s.fingerprint }

// Fields returns the fields in order. The caller must not change them.
func (s *Schema) Fields() []Field { return s.fields }

// Find returns the index of the field that name stands for: the one of that
// name, else the one that used to have it, else the only one that differs from
// it in case alone. It returns -1 if there is none.
func Find(fields []Field, name string) int {
	former, similar, similarCount := -1, -1, 0
	for i := range fields {
		f := &fields[i]
		switch {
		case f.Name == name:
			return i
		case former < 0 && slices.Contains(f.Aliases, name):
			former = i
		case f.Role == "" && strings.EqualFold(f.Name, name):
			similar, similarCount = i, similarCount+1
		}
	}

	if former >= 0 || similarCount > 1 {
		return former
	}

	return similar
}

// AssignRoles gives each position role that no column has yet to the column
// named for it. Of _offset and __offset it takes the second, because sinkd's
// columns give way to a record's own by adding an underscore.
func AssignRoles(columns []Field) {
	for _, role := range []Role{RoleTopic, RolePartition, RoleOffset, RoleTimestamp} {
		if slices.ContainsFunc(columns, func(f Field) bool { return f.Role == role }) {
			continue
		}

		last := -1
		for name := "_" + string(role); ; name = "_" + name {
			i := slices.IndexFunc(columns, func(f Field) bool { return f.Name == name && !f.Computed() })
			if i < 0 {
				break
			}

			last = i
		}

		if last >= 0 {
			columns[last].Role = role
		}
	}
}
