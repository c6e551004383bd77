package logical

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// SetDefault makes the value that give appends the field's default. The value
// goes through a column of the field's type, so it is converted exactly as a
// record's would be. If it is null or an empty map, or does not fit, the field gets no default.
func SetDefault(field *schema.Field, give func(batch.Appender) error) {
	t := field.Type
	if len(t.Fields) > 0 && t.Nullable {
		// Where such a type cannot hold null, an explicit null would turn into the default.
		return
	}

	builder := batch.NewBuilder(schema.New("", []schema.Field{{Name: field.Name, Type: t}}), batch.Rules{})
	if give(builder.Column(0)) != nil || builder.EndRow(0, 0) != nil {
		return
	}

	rows, _ := builder.Seal()
	defer rows.Release()

	column := &rows.Columns[0]
	if column.Len == 0 || column.Mark(0) != batch.Present {
		return
	}

	if t.Kind != schema.Map || column.Ends[0] > 0 {
		field.DefaultKind, field.Default = schema.Default, inSQL.spell(t, column, 0)
	}
}

// notation is a way to write values.
type notation struct {
	openMap, afterKey, closeMap, openTuple string
	// quoteDecimals keeps SQL from reading them as floats.
	quoteDecimals bool
}

var (
	inSQL    = notation{"map(", ",", ")", "tuple(", true}
	asValues = notation{"{", ":", "}", "(", false}
)

// Spell writes slot i of a column as ClickHouse prints it, with times in UTC. It knows the types that formats give.
func Spell(t schema.Type, c *batch.Column, i int) string { return asValues.spell(t, c, i) }

func (n notation) spell(t schema.Type, c *batch.Column, i int) string {
	if t.Nullable && c.Mark(i) != batch.Present && len(t.Fields) == 0 {
		return "NULL"
	}

	part := func(child, slot int) string { return n.spell(t.Fields[child].Type, &c.Children[child], slot) }
	var items []string
	switch t.Kind {
	case schema.String:
		return schema.QuoteText(string(c.Bytes(i)))
	case schema.Array:
		for j := c.Start(i); j < c.Start(i+1); j++ {
			items = append(items, part(0, j))
		}

		return "[" + strings.Join(items, ",") + "]"
	case schema.Map:
		for j := c.Start(i); j < c.Start(i+1); j++ {
			items = append(items, part(0, j)+n.afterKey+part(1, j))
		}

		return n.openMap + strings.Join(items, ",") + n.closeMap
	case schema.Tuple:
		for j := range t.Fields {
			items = append(items, part(j, i))
		}

		return n.openTuple + strings.Join(items, ",") + ")"
	default:
		text := spellFixed(t, c.Data[i*t.Width():][:t.Width()])
		if t.Kind == schema.Decimal && n.quoteDecimals {
			return schema.QuoteText(text)
		}

		return text
	}
}

func spellFixed(t schema.Type, data []byte) string {
	switch t.Kind {
	case schema.Bool:
		return strconv.FormatBool(data[0] != 0)
	case schema.Int, schema.UInt, schema.Decimal:
		return spellExact(t, data)
	case schema.Float:
		var v float64
		if t.Size == 4 {
			v = float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
		} else {
			v = math.Float64frombits(binary.LittleEndian.Uint64(data))
		}

		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(v, 'g', -1, 8*t.Size), "+"))
	case schema.UUID:
		return schema.QuoteText(uuid.UUID(data).String())
	case schema.Date32:
		days := int64(int32(binary.LittleEndian.Uint32(data)))
		return schema.QuoteText(time.Unix(days*86400, 0).UTC().Format(time.DateOnly))
	case schema.DateTime64:
		n, perSecond := int64(binary.LittleEndian.Uint64(data)), int64(math.Pow10(t.Scale))
		layout := strings.TrimSuffix(time.DateTime+"."+strings.Repeat("0", t.Scale), ".")

		return schema.QuoteText(time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)).UTC().Format(layout))
	default:
		return schema.QuoteText(string(data))
	}
}

func spellExact(t schema.Type, data []byte) string {
	number := slices.Clone(data)
	if t.Kind == schema.UInt {
		number = append(number, 0)
	}

	slices.Reverse(number)
	var s Scratch
	s.spellLarge(number)

	if len(s.text) == 0 {
		s.text = append(s.text, '0')
	}

	return string(s.placePoint(t.Scale))
}
