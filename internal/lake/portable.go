package lake

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/schema"
)

// The portable form has only the types and names that Spark, Trino, BigQuery and Iceberg's Java library all take.
const (
	maxPortableDigits = 38
	// maxPortableDepth is BigQuery's limit.
	maxPortableDepth = 15
	// maxLevels keeps within the 100 levels of a file's schema that pyarrow reads. A list or a map takes two.
	maxLevels = 98
)

var (
	int32Type = schema.Type{Kind: schema.Int, Size: 4}
	int64Type = schema.Type{Kind: schema.Int, Size: 8}
	textType  = schema.Type{Kind: schema.String}
)

// Portable returns the type that a column made as t has in the portable form.
func Portable(t schema.Type) schema.Type { return Storable(portable(Storable(t))) }

// Keep marks a type that a table already has and that is not portable, so that Portable leaves it as it is.
func Keep(t schema.Type) schema.Type {
	t.Spelling = t.String()
	return t
}

func portable(t schema.Type) schema.Type {
	if t.Spelling != "" && (t.Kind == schema.UUID || t.Kind == schema.FixedString) {
		return t
	}

	switch t.Kind {
	case schema.Int, schema.UInt:
		return portableInteger(t)
	case schema.Decimal:
		if t.Precision > maxPortableDigits {
			return textType
		}
	case schema.UUID, schema.Enum, schema.IPv4, schema.IPv6, schema.JSON:
		return textType
	case schema.FixedString:
		return schema.Type{Kind: schema.String, Content: schema.Binary}
	case schema.Date:
		return schema.Type{Kind: schema.Date32}
	case schema.DateTime, schema.DateTime64:
		if t.Zone == "UTC" {
			t.Zone = ""
		}

		return schema.Type{Kind: schema.DateTime64, Scale: 6, Zone: t.Zone}
	case schema.Tuple:
		if len(t.Fields) == 0 {
			return textType
		}
	default:
	}

	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		part := &t.Fields[i]
		part.Type = portable(part.Type)

		if t.Kind == schema.Tuple && part.Name == "" {
			part.Name = strconv.Itoa(i + 1)
		}
	}

	return t
}

func portableInteger(t schema.Type) schema.Type {
	bits := 8 * t.Size
	if t.Kind == schema.UInt {
		bits++
	}

	switch {
	case bits <= 32:
		return int32Type
	case bits <= 64:
		return int64Type
	case bits == 65:
		return schema.Type{Kind: schema.Decimal, Precision: 20}
	default:
		return textType
	}
}

// PortableOwn returns one of sinkd's own columns as the portable form has it.
// Readers reserve _partition, and positions and versions all fit signed integers.
func PortableOwn(own schema.Field) schema.Field {
	if slices.Contains(PositionRoles, own.Role) {
		own.Name = "_kafka_" + string(own.Role)
	}

	if own.Type.Kind == schema.UInt {
		own.Type.Kind = schema.Int
	}

	own.Type = Portable(own.Type)

	return own
}

// Names that readers keep for columns of their own, in lower case.
var (
	icebergNames = []string{
		"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number",
		"_change_type", "_change_ordinal", "_commit_snapshot_id",
	}
	bigQueryPrefixes = []string{
		"_partition", "_table_", "_file_", "_row_timestamp", "__root__", "_colidentifier",
		"_change_sequence_number", "_change_type", "_change_timestamp",
	}
)

func reservedByBigQuery(name string) bool {
	return slices.ContainsFunc(bigQueryPrefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(name), prefix) })
}

// CheckColumn refuses a column of a storable type that would make a file unreadable.
func CheckColumn(column schema.Field, isPortable bool) error {
	err := checkField(column, maxLevels)
	switch {
	case err != nil || !isPortable:
	case column.Name == "" || reservedByBigQuery(column.Name) || slices.Contains(icebergNames, strings.ToLower(column.Name)):
		return fmt.Errorf("readers do not allow a column named %q; take the field under another name with schema.fields", column.Name)
	case depthOf(column.Type) > maxPortableDepth:
		err = fmt.Errorf("it nests more than %d levels deep", maxPortableDepth)
	}

	if err != nil {
		return fmt.Errorf("column %q: %w; make it a String with schema.columns, or leave it out with schema.exclude", column.Name, err)
	}

	return nil
}

func checkField(f schema.Field, levels int) error {
	switch {
	case levels <= 0:
		return errors.New("it nests deeper than readers of Parquet go")
	case !utf8.ValidString(f.Name) || slices.ContainsFunc(f.Type.Labels, func(l schema.Label) bool { return !utf8.ValidString(l.Name) }):
		return errors.New("names in Parquet must be valid UTF-8")
	case f.Type.Kind == schema.Array || f.Type.Kind == schema.Map:
		levels--
	}

	for _, part := range f.Type.Fields {
		if err := checkField(part, levels-1); err != nil {
			return err
		}
	}

	return nil
}

func depthOf(t schema.Type) int {
	depth := 0
	for _, part := range t.Fields {
		depth = max(depth, 1+depthOf(part.Type))
	}

	return depth
}

// A NameClashError names two columns or members that readers of the portable form take for one.
type NameClashError struct{ first, Second string }

func (e *NameClashError) Error() string {
	return fmt.Sprintf("readers could not tell %s from %s; take one under another name with schema.fields, or exclude it", e.Second, e.first)
}

// NameClash returns the first two dotted paths that differ in no more than case, or nil.
func NameClash(columns []schema.Field) *NameClashError {
	return findClash(columns, "", map[string]string{})
}

func findClash(fields []schema.Field, prefix string, seen map[string]string) *NameClashError {
	for i, f := range fields {
		path := prefix + f.Name
		if f.Name == "" {
			path += "[" + strconv.Itoa(i) + "]"
		}

		folded := strings.ToLower(path)
		if first, taken := seen[folded]; taken {
			return &NameClashError{first, path}
		}

		seen[folded] = path

		if clash := findClash(f.Type.Fields, path+".", seen); clash != nil {
			return clash
		}
	}

	return nil
}

// Unportable says, for each column of the native form that Spark or BigQuery would refuse, why.
func Unportable(columns []schema.Field) []string {
	var findings []string
	for i, column := range columns {
		twin := slices.IndexFunc(columns[:i], func(other schema.Field) bool { return strings.EqualFold(other.Name, column.Name) })
		why := unportableType(column.Type)

		switch {
		case reservedByBigQuery(column.Name):
			why = "BigQuery reserves its name"
		case twin >= 0:
			why = "Spark and BigQuery cannot tell it from " + columns[twin].Name
		case NameClash(column.Type.Fields) != nil:
			why = "Spark and BigQuery cannot tell two of its members apart"
		case depthOf(column.Type) > maxPortableDepth:
			why = fmt.Sprintf("BigQuery reads only %d levels of nesting", maxPortableDepth)
		}

		if why != "" {
			findings = append(findings, "column "+column.Name+": "+why)
		}
	}

	return findings
}

func unportableType(t schema.Type) string {
	switch {
	case t.Kind == schema.UUID:
		return "Spark cannot read a UUID"
	case t.Kind == schema.DateTime64 && t.Scale > 6:
		return "Spark cannot read a time in nanoseconds"
	case t.Kind == schema.Decimal && t.Precision > maxPortableDigits:
		return fmt.Sprintf("Spark cannot read a decimal of over %d digits", maxPortableDigits)
	}

	for _, part := range t.Fields {
		if why := unportableType(part.Type); why != "" {
			return why
		}
	}

	return ""
}
