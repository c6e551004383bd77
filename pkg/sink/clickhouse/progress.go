package clickhouse

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/schema"
)

// progressTable is in the database of the table that is loaded. Its format is stored data.
const (
	progressTable   = "_sinkd_backfill"
	progressComment = "Progress of sinkd backfill, format "
	progressFormat  = "1"
)

// Rows are only ever added, and may be added twice. A run or a unit is in the highest state that it has a row for.
const progressColumns = `(
  target String COMMENT 'The UUID of the table',
  file String COMMENT 'Empty in the rows of a run',
  unit String COMMENT 'The deduplication token',
  state Enum8('running' = 1, 'ended' = 2, 'intended' = 3, 'withdrawn' = 4, 'loaded' = 5, 'forgotten' = 6),
  run UInt64, place UInt32, from_row Int64, to_row Int64, file_rows Int64, size Int64, modified Int64, digest String,
  table String, at DateTime DEFAULT now()
) ENGINE = MergeTree ORDER BY (target, file, unit) COMMENT '` + progressComment + progressFormat + `'`

// progress implements feature.Progress.
type progress struct {
	// destination is the table that is loaded.
	destination *table
	// retry waits out outages.
	retry func(ctx context.Context, request func() error) error
	// name is the destination's, and kept that of the table with the progress.
	name, kept tableName
	// Begin sets these.
	target string
	run    uint64
}

// OpenProgress implements feature.ProgressKeeper.
func (t *table) OpenProgress(retry func(ctx context.Context, request func() error) error) feature.Progress {
	name := t.name()
	return &progress{destination: t, retry: retry, name: name, kept: tableName{name.database, progressTable}}
}

func (p *progress) query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = p.retry(ctx, func() (err error) {
		rows, err = p.destination.sink.Query(ctx, sql)
		return err
	})

	return rows, err
}

// createTable sends no query, to which a Replicated database would answer with a row for each server, once all have run it.
func (p *progress) createTable(ctx context.Context) error {
	statement := "CREATE TABLE IF NOT EXISTS " + p.table() + " " + progressColumns

	job := func(r reading) error {
		exists := func() (bool, error) { return r.exists(ctx, p.kept) }
		err := confirmQueued(ctx, p.destination.submitDDL(ctx, r, statement, nil), exists)

		return refusedDDL(err, "run "+strings.Join(strings.Fields(statement), " "))
	}

	return p.retry(ctx, func() error { return p.destination.sink.withServer(ctx, job) })
}

func (p *progress) table() string { return schema.QuoteName(p.kept.database) + "." + progressTable }

func (p *progress) from() string {
	return " FROM " + p.table() + " WHERE target = " + schema.QuoteText(p.target)
}

// facts returns what tells the table from a namesake, and whether it is certain that no loaded row is left anywhere.
func (p *progress) facts(ctx context.Context) (target string, emptied bool, err error) {
	rows, err := p.query(ctx, "SELECT toString(uuid), toString(ifNull(total_rows = 0, 0) AND empty(dependencies_table)"+
		" AND endsWith(engine, 'MergeTree') AND NOT match(engine, '^(Replicated|Shared)')) FROM system.tables"+
		" WHERE "+p.name.filter("name"))

	switch {
	case err != nil:
		return "", false, err
	case len(rows) == 0:
		return "", false, fmt.Errorf("%s was dropped during the backfill; run it again", p.name)
	case isNilUUID(rows[0][0]):
		return p.name.name, rows[0][1] == "1", nil
	default:
		return rows[0][0], rows[0][1] == "1", nil
	}
}

func (p *progress) CheckTarget(ctx context.Context) error {
	target, _, err := p.facts(ctx)
	if err == nil && target != p.target {
		return fmt.Errorf("%s was replaced during the backfill; run it again", p.name)
	}

	return err
}

func (p *progress) Begin(ctx context.Context) ([]feature.Intent, error) {
	open, err := p.takeOver(ctx)
	if err != nil {
		return nil, fmt.Errorf("keep progress in %s: %w", p.table(), err)
	}

	return open, p.forgetIfEmptied(ctx, open)
}

func (p *progress) takeOver(ctx context.Context) (open []feature.Intent, err error) {
	if err = p.create(ctx); err != nil {
		return nil, err
	}

	if p.target, _, err = p.facts(ctx); err != nil {
		return nil, err
	}

	latest, _, err := p.latest(ctx)
	if err != nil {
		return nil, err
	}

	// The upper half counts runs, and the lower keeps two that start at once apart.
	p.run = (latest>>32+1)<<32 | uint64(rand.Uint32())

	if err = p.Announce(ctx, feature.Running); err != nil {
		return nil, err
	}

	rows, err := p.query(ctx, "SELECT unit, "+pieceColumns+p.from()+" AND unit IN (SELECT unit"+p.from()+
		" AND file != '' GROUP BY unit HAVING max(state) = 'intended') GROUP BY unit, file, from_row ORDER BY max(run) DESC, unit, any(place)")
	for _, row := range rows {
		if len(open) == 0 || open[len(open)-1].Token != row[0] {
			open = append(open, feature.Intent{Token: row[0]})
		}

		last := &open[len(open)-1]
		last.Pieces = append(last.Pieces, parsePiece(row[1:]))
	}

	return open, err
}

// create needs no right to create tables once the table is there.
func (p *progress) create(ctx context.Context) error {
	rows, err := p.query(ctx, "SELECT comment FROM system.tables WHERE "+p.kept.filter("name"))
	if err != nil {
		return err
	}

	if len(rows) == 0 {
		err = p.createTable(ctx)
	} else if format, ok := strings.CutPrefix(rows[0][0], progressComment); ok && format != progressFormat {
		err = fmt.Errorf("it has format %s, which a newer sinkd wrote; use that release", format)
	}

	return err
}

func (p *progress) Removal(token, url string) string {
	return "DELETE FROM " + p.table() + " WHERE unit = " + schema.QuoteText(token) + " AND file = " + schema.QuoteText(url)
}

// forgetIfEmptied lets a table that was truncated be loaded again. Only the open units can have gained rows since takeOver.
func (p *progress) forgetIfEmptied(ctx context.Context, open []feature.Intent) error {
	if _, emptied, err := p.facts(ctx); err != nil || !emptied {
		return err
	}

	spared := []string{""}
	for _, unit := range open {
		spared = append(spared, unit.Token)
	}

	_, err := p.query(ctx, fmt.Sprintf("INSERT INTO %s (target, file, unit, state, run, from_row)"+
		" SELECT target, file, unit, 'forgotten', max(run), from_row%s AND unit NOT IN %s"+
		" GROUP BY target, file, unit, from_row HAVING max(state) = 'loaded' AND max(run) < %d",
		p.table(), p.from(), textList(spared), p.run))

	return err
}

// latest returns the newest run, and for how long it has been silent, which for one that has ended is for ever.
func (p *progress) latest(ctx context.Context) (run uint64, silent time.Duration, err error) {
	rows, err := p.query(ctx, "SELECT toString(run), toString(max(state)), toString(now() - max(at))"+p.from()+
		" AND file = '' GROUP BY run ORDER BY run DESC LIMIT 1")
	if err != nil || len(rows) == 0 {
		return 0, 0, err
	}

	silent = time.Duration(parseCount(rows[0][2])) * time.Second
	if feature.State(rows[0][1]) == feature.Ended {
		silent = math.MaxInt64
	}

	return uint64(parseCount(rows[0][0])), silent, nil
}

func (p *progress) Silence(ctx context.Context) (time.Duration, error) {
	_, silent, err := p.latest(ctx)
	return silent, err
}

func (p *progress) Fence(ctx context.Context) error {
	latest, _, err := p.latest(ctx)
	if err == nil && latest != p.run {
		return feature.ErrSuperseded
	}

	return err
}

func (p *progress) Announce(ctx context.Context, s feature.State) error {
	if p.run == 0 {
		return nil
	}

	return p.Record(ctx, feature.Intent{Pieces: []feature.Piece{{}}}, s)
}

// Record writes one block, so that all of a unit's pieces change state or none does.
func (p *progress) Record(ctx context.Context, unit feature.Intent, s feature.State) error {
	values := make([]string, len(unit.Pieces))
	for i, part := range unit.Pieces {
		values[i] = fmt.Sprintf("(%s, %d, %d, %d, %d, %d, %d, %s)", schema.QuoteText(part.URL), i, part.From, part.To,
			part.Rows, part.Size, part.Modified, schema.QuoteText(part.Digest))
	}

	_, err := p.query(ctx, fmt.Sprintf("INSERT INTO %s"+
		" (target, table, unit, state, run, file, place, from_row, to_row, file_rows, size, modified, digest)"+
		" SELECT %s, %s, %s, '%s', %d,"+
		" untuple(arrayJoin(CAST([%s], 'Array(Tuple(String, UInt32, Int64, Int64, Int64, Int64, Int64, String))')))",
		p.table(), schema.QuoteText(p.target), schema.QuoteText(p.name.name), schema.QuoteText(unit.Token), s, p.run, commas(values)))

	return err
}

func (p *progress) Loaded(ctx context.Context, urls []string) (map[string][]feature.Piece, error) {
	rows, err := p.query(ctx, "SELECT "+pieceColumns+p.from()+" AND file IN "+textList(urls)+
		" GROUP BY file, unit, from_row HAVING max(state) = 'loaded' ORDER BY from_row")

	found := map[string][]feature.Piece{}
	for _, row := range rows {
		found[row[0]] = append(found[row[0]], parsePiece(row))
	}

	return found, err
}

const pieceColumns = "file, toString(from_row), toString(any(to_row)), toString(any(file_rows))," +
	" toString(any(size)), toString(any(modified)), any(digest)"

func parsePiece(row []string) feature.Piece {
	return feature.Piece{
		File: feature.File{URL: row[0], Rows: parseCount(row[3]), Size: parseCount(row[4]), Modified: parseCount(row[5]), Digest: row[6]},
		From: parseCount(row[1]), To: parseCount(row[2]),
	}
}
