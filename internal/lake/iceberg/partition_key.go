package iceberg

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A partitionKey is one entry of partition_by.
type partitionKey struct {
	entry, column string
	// function is the transform's name, without its number.
	function  string
	transform ice.Transform
}

var (
	keySyntax     = regexp.MustCompile(`^\s*(?:(\w+)\s*\(\s*(?:(\d{1,9})\s*,\s*)?([^=(),]+?)\s*\)|([^=(),]+?))\s*$`)
	timeFunctions = []string{"year", "month", "day", "hour"}
)

func parsePartitionKeys(entries []string) ([]partitionKey, error) {
	var keys []partitionKey
	for _, entry := range entries {
		key, ok := parsePartitionKey(entry)
		if !ok {
			return nil, fmt.Errorf("partition_by %q: write a column, year(column), month(column), day(column), hour(column), "+
				`"bucket(16, column)" or "truncate(4, column)", with quotes around an entry that has a comma`, entry)
		}

		for _, earlier := range keys {
			if earlier.name() == key.name() || earlier.column == key.column && earlier.byTime() && key.byTime() {
				return nil, fmt.Errorf("partition_by has both %s and %s, which Iceberg does not allow; keep the finer one", earlier.entry, entry)
			}
		}

		keys = append(keys, key)
	}

	return keys, nil
}

func parsePartitionKey(entry string) (partitionKey, bool) {
	match := keySyntax.FindStringSubmatch(entry)
	if match == nil {
		return partitionKey{}, false
	}

	// Spark spells them days(at), and so on.
	key := partitionKey{entry: entry, function: strings.TrimSuffix(strings.ToLower(match[1]), "s"), column: match[3] + match[4]}
	if match[1] == "" {
		key.function = "identity"
	}

	spelling, number := key.function, strings.TrimLeft(match[2], "0")
	switch {
	case (key.function == "bucket" || key.function == "truncate") && number != "":
		spelling += "[" + number + "]"
	case match[2] != "" || key.function != "identity" && !key.byTime():
		return partitionKey{}, false
	}

	// The position columns may go by the names that they have in the other sinks.
	for _, role := range lake.PositionRoles {
		if key.column == "_"+string(role) {
			key.column = lake.PortableOwn(schema.Field{Role: role}).Name
		}
	}

	var err error
	key.transform, err = ice.ParseTransform(spelling)

	return key, err == nil
}

func (k partitionKey) byTime() bool { return slices.Contains(timeFunctions, k.function) }

// name returns that of the partition field, as Iceberg's Java library would choose it.
func (k partitionKey) name() string {
	switch k.function {
	case "identity":
		return k.column
	case "truncate":
		return k.column + "_trunc"
	default:
		return k.column + "_" + k.function
	}
}

// columnAmong returns the key's column as the table spells it.
func (k partitionKey) columnAmong(columns []schema.Field) string {
	if i := schema.Find(columns, k.column); i >= 0 {
		return columns[i].Name
	}

	return k.column
}

// asTime makes a time of the text or number that path leads to, from field on, if the key needs one.
func (k partitionKey) asTime(field schema.Field, path string) schema.Field {
	if !k.byTime() {
		return field
	}

	if strings.EqualFold(path, field.Name) && slices.Contains([]schema.Kind{schema.String, schema.Int, schema.Float}, field.Type.Kind) {
		field.Type = schema.Type{Kind: schema.DateTime64, Scale: 6}
	}

	if rest, isInside := strings.CutPrefix(path, field.Name+"."); isInside && field.Type.Kind == schema.Tuple {
		field.Type.Fields = slices.Clone(field.Type.Fields)
		for i, member := range field.Type.Fields {
			field.Type.Fields[i] = k.asTime(member, rest)
		}
	}

	return field
}

func (k partitionKey) check(source ice.Type) error {
	if _, isPrimitive := source.(ice.PrimitiveType); !isPrimitive || !k.transform.CanTransform(source) {
		return fmt.Errorf("Iceberg cannot partition by %s, as the column is of type %s", k.entry, source)
	}

	return nil
}

var notInAvroName = regexp.MustCompile(`^\d|\W`)

// withAvroNames returns the partitioning with names that a manifest can have. Readers go by the fields' ids.
func withAvroNames(spec ice.PartitionSpec) ice.PartitionSpec {
	var fields []ice.PartitionField
	for _, field := range spec.Fields() {
		name := notInAvroName.ReplaceAllStringFunc(field.Name, func(char string) string {
			if char[0] >= '0' && char[0] <= '9' {
				return "_" + char
			}

			return fmt.Sprintf("_x%X", []rune(char)[0])
		})

		fields = append(fields, ice.PartitionField{SourceIDs: field.SourceIDs, FieldID: field.FieldID, Name: name, Transform: field.Transform})
	}

	return ice.NewPartitionSpecID(spec.ID(), fields...)
}
