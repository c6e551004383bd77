package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// digestSQL gives the digest of an expression of the type in decimal digits, or no text for null.
func digestSQL(expression string, t *schema.Type) string {
	value := "assumeNotNull(" + expression + ")"
	switch {
	case t.Kind == schema.String:
		value = "xxHash64(" + value + ")"
	case t.Kind == schema.JSON:
		value = "xxHash64(toJSONString(" + value + "))"
	case feature.IsOwnDigest(t):
		value = "reinterpretAsUInt64(formatRow('RowBinary', " + value + "))"
	default:
		value = "xxHash64(formatRow('RowBinary', " + value + "))"
	}

	if t.Nullable {
		return "CAST(if(isNull(" + expression + "), '', toString(" + value + ")), 'String')"
	}

	return "CAST(" + value + ", 'String')"
}

func parseCell(text string) feature.Cell {
	digest, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return feature.Cell{Mark: batch.Null}
	}

	return feature.Cell{Digest: digest}
}

var constantDefault = regexp.MustCompile(`^(-?[\d.]+(e[-+]?\d+)?|'([^'\\]|\\.)*'|true|false|NULL|\[\])$`)

// mergingEngines make rows that are no record's.
var mergingEngines = []string{
	"SummingMergeTree", "AggregatingMergeTree", "CoalescingMergeTree", "CollapsingMergeTree", "VersionedCollapsingMergeTree",
	"GraphiteMergeTree", "Null",
}

// Inspect implements feature.DigestScanner.
func (t *table) Inspect(ctx context.Context, columns []feature.Column) (feature.Storage, error) {
	var altered feature.Cell

	list, targets := []string{"toString(toUnixTimestamp(metadata_modification_time))"}, []*feature.Cell{&altered}
	for i := range columns {
		c := &columns[i]
		if err := t.inspectJSON(ctx, c); err != nil {
			return feature.Storage{}, err
		}

		switch {
		case c.Default == "":
			// A missing part of a Nested column is made as long as the row's other parts.
			c.Unpredictable = c.Type.Kind == schema.Array && strings.Contains(c.Name, ".") || hasTwoEmptyValues(c.Type)
		case constantDefault.MatchString(c.Default) && (c.Default != "NULL" || c.Type.Nullable):
			list = append(list, digestSQL(cast(c.Default, c.Type.String()), &c.Type))
			targets = append(targets, &c.Unset)
		default:
			c.Unpredictable = true
		}
	}

	err := t.stream(ctx, "SELECT "+commas(list)+" FROM system.tables WHERE "+t.name().filter("name"), func(row []string) {
		for i, text := range row {
			*targets[i] = parseCell(text)
		}
	})

	storage := t.snapshot().storage().describeStorage()
	storage.AlteredAt = time.Unix(int64(altered.Digest)+1, 0)

	return storage, err
}

// inspectJSON asks what the empty value of a JSON column reads as.
func (t *table) inspectJSON(ctx context.Context, c *feature.Column) error {
	if c.Type.Kind != schema.JSON {
		return nil
	}

	stored, err := t.StoredJSON(ctx, c.Type, []string{"{}"})

	c.Zero = stored["{}"]
	if !c.Type.Nullable {
		c.Unset.Digest = c.Zero
	}

	return err
}

// describeStorage takes nil for a table that cannot be seen.
func (s *snapshot) describeStorage() (storage feature.Storage) {
	if s == nil {
		return storage
	}

	if slices.Contains(mergingEngines, s.family()) {
		storage.Merging = s.family()
	}

	if replacing := s.replacing(); replacing != nil {
		storage.Replaces, storage.Versioned, storage.SortedBy = true, replacing.Version != "", replacing.Identity
	}

	storage.HasTTL = s.hasTTL

	return storage
}

// hasTwoEmptyValues knows that an empty Date32 is in 1970, but in 1900 if its insert left the whole column out.
func hasTwoEmptyValues(t schema.Type) bool {
	inPart := func(f schema.Field) bool { return hasTwoEmptyValues(f.Type) }
	return !t.Nullable && (t.Kind == schema.Date32 || t.Kind == schema.Tuple && slices.ContainsFunc(t.Fields, inPart))
}

// ScanDigests implements feature.DigestScanner.
func (t *table) ScanDigests(ctx context.Context, scan feature.Scan, visit func([]feature.Cell) error) error {
	list := []string{"''"} // a table may have no column that can be compared
	for i := range scan.Columns {
		column := &scan.Columns[i]

		name := schema.QuoteName(column.Name)
		if column.CellOfText != nil {
			list = append(list, "CAST(ifNull("+name+", ''), 'String')")
		} else {
			list = append(list, digestSQL(name, &column.Type))
		}
	}

	query := "SELECT " + commas(list) + " FROM " + t.name().sql()
	if scan.Final {
		query += " FINAL"
	}

	where := "1"
	if scan.Spans != nil {
		where = withinSpans(scan.Spans, scan.Topic, scan.Partition, scan.Offset)
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	cells := make([]feature.Cell, len(scan.Columns))
	err := t.streamFresh(ctx, query+" WHERE ("+where+")", func(row []string) {
		if ctx.Err() != nil {
			return
		}

		for i := range cells {
			if cellOf := scan.Columns[i].CellOfText; cellOf != nil {
				cells[i] = cellOf([]byte(row[i+1]))
			} else {
				cells[i] = parseCell(row[i+1])
			}
		}

		if err := visit(cells); err != nil {
			stop(err)
		}
	})

	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return fmt.Errorf("read %s: %w", t.name(), err)
	}

	return nil
}

// StoredJSON implements feature.DigestScanner. The server drops nulls, sorts members and respells times.
func (t *table) StoredJSON(ctx context.Context, column schema.Type, texts []string) (map[string]uint64, error) {
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" })
	stored := make(map[string]uint64, len(texts))

	return stored, t.digestJSON(ctx, column, texts, stored)
}

// digestJSON halves the texts until it has found those that the server refuses.
func (t *table) digestJSON(ctx context.Context, column schema.Type, texts []string, stored map[string]uint64) error {
	if len(texts) == 0 {
		return nil
	}

	digest := digestSQL(cast("text", column.String()), &column)
	query := "SELECT text, " + digest + " FROM (SELECT arrayJoin([" + quoteEach(texts, schema.QuoteText) + "]) AS text)"

	if t.stream(ctx, query, func(row []string) { stored[row[0]] = parseCell(row[1]).Digest }) == nil {
		return nil
	}

	if len(texts) == 1 {
		// An outage must not pass for a refusal.
		return t.stream(ctx, "SELECT ''", nil)
	}

	if err := t.digestJSON(ctx, column, texts[:len(texts)/2], stored); err != nil {
		return err
	}

	return t.digestJSON(ctx, column, texts[len(texts)/2:], stored)
}

// stream runs a query whose columns are all Strings, and passes on its rows as they come.
func (t *table) stream(ctx context.Context, sql string, row func([]string)) error {
	return t.sink.withSession(ctx, func(session *wire.Session) error {
		// This finds a live server, which a query that streams cannot, as it cannot be repeated.
		if _, err := session.Query(ctx, "SELECT ''", nil); err != nil {
			return err
		}

		r, err := t.sink.reading(ctx, session)
		if err != nil {
			return err
		}

		return r.stream(ctx, sql, nil, row)
	})
}

// streamFresh is stream for a query of the table that ends in its WHERE. Rows that a replica has yet to fetch are
// waited for, if the user may do that, so that they do not pass for missing.
func (t *table) streamFresh(ctx context.Context, sql string, row func([]string)) error {
	return t.withTable(ctx, func(r reading, now *snapshot) error {
		fresh, err := r.catchUp(ctx, now)
		if hasCode(err, codeAccessDenied) {
			fresh = alwaysFresh
		} else if err != nil {
			return err
		}

		return r.stream(ctx, sql+" AND "+fresh.condition, fresh.settings, row)
	})
}

func (r reading) stream(ctx context.Context, sql string, overrides wire.Settings, row func([]string)) error {
	settings := r.server.settings(lookupSettings, typeSettings, overrides)
	settings["max_block_size"] = "4096" // a block is held whole

	return r.session.Run(ctx, wire.Request{SQL: sql, Settings: settings, Row: row})
}
