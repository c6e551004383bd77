package clickhouse

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// defaultOf returns what stands in for Absent in column i: a constant, or else
// an expression for the server, or neither where the type's empty value does.
func defaultOf(fields []schema.Field, shape string, i int) (constant *batch.Column, expression string) {
	f := fields[i]
	switch {
	case f.Default == "":
		return nil, nestedPadding(fields, shape, i)
	case f.Default == "NULL" && f.Type.Nullable, f.Default == "[]" && f.Type.Kind == schema.Array && nestedGroup(f) == "":
		return nil, ""
	}

	builder := batch.NewBuilder(schema.New("default", []schema.Field{{Name: f.Name, Type: f.Type}}), batch.Rules{})
	if !appendLiteral(builder.Column(0), f.Type.Kind, f.Default) || builder.EndRow(0, 0) != nil {
		return nil, f.Default
	}

	sealed, _ := builder.Seal() // never released, so its buffers are the plan's for good

	return &sealed.Columns[0], ""
}

// appendLiteral takes only literals that mean the same here as on any server.
// Times, for one, depend on the server's zone.
func appendLiteral(to batch.Appender, kind schema.Kind, literal string) bool {
	numeric := slices.Contains([]schema.Kind{schema.Int, schema.UInt, schema.Float, schema.Decimal}, kind)
	textual := slices.Contains([]schema.Kind{schema.String, schema.FixedString, schema.Enum, schema.UUID, schema.IPv4, schema.IPv6}, kind)
	if text, ok := textLiteral(literal); ok {
		return (textual || numeric) && to.Text([]byte(text)) == nil
	}

	switch {
	case kind == schema.Bool:
		return to.Text([]byte(literal)) == nil
	case numeric && numberLiteral.MatchString(literal):
		return to.Number([]byte(literal)) == nil
	default:
		return false
	}
}

// nestedPadding makes a missing part of a flattened Nested column as long as the
// row's other parts, as the server does for one that is missing from every row.
func nestedPadding(fields []schema.Field, shape string, i int) string {
	group := nestedGroup(fields[i])
	var lengths []string
	for other, f := range fields {
		if group != "" && other != i && shape[other] != unsent && nestedGroup(f) == group {
			lengths = append(lengths, "length("+inputName("v", other)+")")
		}
	}

	if lengths == nil {
		return ""
	}

	return "arrayResize(" + inputName("v", i) + ", greatest(0, " + commas(lengths) + "))"
}
