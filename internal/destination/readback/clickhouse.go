package readback

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// clickHouseTable is what the ClickHouse sink's tables have besides sink.Table.
type clickHouseTable interface {
	Select(ctx context.Context, sql string, row func([]string)) error
	Location() (database, name string)
	Engine() (family string, arguments, sortedBy []string, hasTTL bool)
	Truncates(topic string) []mirror.Truncate
}

// clickHouseSource has the server make the digests, so that no large value crosses the network.
type clickHouseSource struct{ clickHouseTable }

// digestSQL gives the digest of an expression of the type in decimal digits, or no text for null.
func digestSQL(expression string, t *schema.Type) string {
	value := "assumeNotNull(" + expression + ")"
	switch {
	case t.Kind == schema.String:
		value = "xxHash64(" + value + ")"
	case t.Kind == schema.JSON:
		value = "xxHash64(toJSONString(" + value + "))"
	case isSmall(t):
		value = "reinterpretAsUInt64(formatRow('RowBinary', " + value + "))"
	default:
		value = "xxHash64(formatRow('RowBinary', " + value + "))"
	}

	if t.Nullable {
		return "CAST(if(isNull(" + expression + "), '', toString(" + value + ")), 'String')"
	}

	return "CAST(" + value + ", 'String')"
}

func parseCell(text string) Cell {
	digest, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return Cell{Mark: batch.Null}
	}

	return Cell{Digest: digest}
}

var literal = regexp.MustCompile(`^(-?[\d.]+(e[-+]?\d+)?|'([^'\\]|\\.)*'|true|false|NULL|\[\])$`)

// inspect fills in what a description does not tell.
func (s clickHouseSource) inspect(ctx context.Context, t *Table) error {
	if !t.Exists {
		return nil
	}

	t.Engine, t.EngineColumns, t.SortedBy, t.HasTTL = s.Engine()

	list, targets := []string{"toString(toUnixTimestamp(metadata_modification_time))"}, []*Cell{new(Cell)}
	for i := range t.Compared {
		c := &t.Compared[i]
		if c.Type.Kind == schema.JSON {
			empty, err := s.restate(ctx, c, []string{"{}"})
			if err != nil {
				return err
			}

			c.Zero = empty["{}"]
			if !c.Type.Nullable {
				c.Unset.Digest = c.Zero
			}
		}

		switch {
		case c.Default == "":
			// A missing part of a Nested column is made as long as the row's other parts.
			c.Unpredictable = c.Type.Kind == schema.Array && strings.Contains(c.Name, ".") || hasTwoEmptyValues(c.Type)
		case literal.MatchString(c.Default) && (c.Default != "NULL" || c.Type.Nullable):
			list, targets = append(list, digestSQL(castSQL(c.Default, c.Type), &c.Type)), append(targets, &c.Unset)
		default:
			c.Unpredictable = true
		}
	}

	database, name := s.Location()
	query := fmt.Sprintf("SELECT %s FROM system.tables WHERE database = %s AND name = %s",
		strings.Join(list, ", "), schema.QuoteText(database), schema.QuoteText(name))

	return s.Select(ctx, query, func(row []string) {
		for i, text := range row {
			*targets[i] = parseCell(text)
		}

		t.AlteredAt = time.Unix(int64(targets[0].Digest)+1, 0)
	})
}

// hasTwoEmptyValues knows that an empty Date32 is in 1970, but in 1900 if its insert left the whole column out.
func hasTwoEmptyValues(t schema.Type) bool {
	inPart := func(f schema.Field) bool { return hasTwoEmptyValues(f.Type) }
	return !t.Nullable && (t.Kind == schema.Date32 || t.Kind == schema.Tuple && slices.ContainsFunc(t.Fields, inPart))
}

func castSQL(expression string, t schema.Type) string {
	return "CAST(" + expression + ", " + schema.QuoteText(t.String()) + ")"
}

func (s clickHouseSource) scan(ctx context.Context, t *Table, scope Scope, visit func([]Cell) error) error {
	list := []string{"''"} // a table may have no column that can be compared
	for i := range t.Compared {
		list = append(list, digestSQL(schema.QuoteName(t.Compared[i].Name), &t.Compared[i].Type))
	}

	database, name := s.Location()
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + schema.QuoteName(database) + "." + schema.QuoteName(name)
	if scope.Final {
		query += " FINAL"
	}

	if scope.Ranges != nil {
		query += " WHERE " + t.rangeSQL(scope)
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	cells := make([]Cell, len(t.Compared))
	err := s.Select(ctx, query, func(row []string) {
		for i := range cells {
			cells[i] = parseCell(row[i+1])
		}

		if ctx.Err() == nil {
			if err := visit(cells); err != nil {
				stop(err)
			}
		}
	})

	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return fmt.Errorf("read %s.%s: %w", database, name, err)
	}

	return nil
}

func (t *Table) rangeSQL(scope Scope) string {
	name := func(i int) string { return schema.QuoteName(t.Compared[i].Name) }
	var conditions []string
	for p, offsets := range scope.Ranges {
		condition := fmt.Sprintf("%s = %d AND %s BETWEEN %d AND %d", name(t.place.partition), p.Index, name(t.place.offset), offsets.From, offsets.To-1)
		if t.place.topic >= 0 {
			condition = name(t.place.topic) + " = " + schema.QuoteText(p.Topic) + " AND " + condition
		}

		conditions = append(conditions, "("+condition+")")
	}

	return strings.Join(conditions, " OR ")
}

// restate asks the server, which drops nulls, sorts members and respells times.
func (s clickHouseSource) restate(ctx context.Context, column *Column, texts []string) (map[string]uint64, error) {
	texts = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(texts))), func(text string) bool { return text == "" })
	stored := make(map[string]uint64, len(texts))

	return stored, s.restateInto(ctx, column, texts, stored)
}

// restateInto leaves out the values that the server refuses, as it did when they were delivered.
func (s clickHouseSource) restateInto(ctx context.Context, column *Column, texts []string, stored map[string]uint64) error {
	if len(texts) == 0 {
		return nil
	}

	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = schema.QuoteText(text)
	}

	query := "SELECT text, " + digestSQL(castSQL("text", column.Type), &column.Type) + " FROM (SELECT arrayJoin([" + strings.Join(quoted, ",") + "]) AS text)"
	if s.Select(ctx, query, func(row []string) { stored[row[0]] = parseCell(row[1]).Digest }) == nil {
		return nil
	}

	if len(texts) == 1 {
		// An outage must not pass for a refusal.
		return s.Select(ctx, "SELECT ''", nil)
	}

	if err := s.restateInto(ctx, column, texts[:len(texts)/2], stored); err != nil {
		return err
	}

	return s.restateInto(ctx, column, texts[len(texts)/2:], stored)
}
