package backfill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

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

type state string

const (
	running   state = "running"
	ended     state = "ended"
	intended  state = "intended"
	withdrawn state = "withdrawn"
	loaded    state = "loaded"
)

// A piece is the rows [from, to) of one file.
type piece struct {
	fileID
	from, to int64
}

// A fileID tells a file from another that has taken its name.
type fileID struct {
	url                  string
	rows, size, modified int64
	digest               string
}

func (p piece) overlaps(q piece) bool { return p.url == q.url && p.from < q.to && q.from < p.to }

// An intent is a unit as the progress table has it.
type intent struct {
	token  string
	pieces []piece
}

var errSuperseded = errors.New("a later backfill into the table has started")

// progress is one run's view of the progress table.
type progress struct {
	// query waits out outages.
	query          func(ctx context.Context, sql string) ([][]string, error)
	database, name string
	target         string
	run            uint64
}

func (p *progress) table() string { return schema.QuoteName(p.database) + "." + progressTable }

func (p *progress) from() string {
	return " FROM " + p.table() + " WHERE target = " + schema.QuoteText(p.target)
}

// facts returns what tells the table from a namesake, and whether it is certain that no loaded row is left anywhere.
func (p *progress) facts(ctx context.Context) (target string, emptied bool, err error) {
	rows, err := p.query(ctx, "SELECT toString(uuid), toString(ifNull(total_rows = 0, 0) AND empty(dependencies_table)"+
		" AND endsWith(engine, 'MergeTree') AND NOT match(engine, '^(Replicated|Shared)')) FROM system.tables"+
		" WHERE database = "+schema.QuoteText(p.database)+" AND name = "+schema.QuoteText(p.name))

	switch {
	case err != nil:
		return "", false, err
	case len(rows) == 0:
		return "", false, fmt.Errorf("%s.%s was dropped during the backfill; run it again", p.database, p.name)
	case strings.Trim(rows[0][0], "0-") == "": // an Ordinary database
		return p.name, rows[0][1] == "1", nil
	default:
		return rows[0][0], rows[0][1] == "1", nil
	}
}

// checkTarget fails if another table has taken the name of the one whose progress this is.
func (p *progress) checkTarget(ctx context.Context) error {
	target, _, err := p.facts(ctx)
	if err == nil && target != p.target {
		return fmt.Errorf("%s.%s was replaced during the backfill; run it again", p.database, p.name)
	}

	return err
}

// begin takes the table over from every earlier run, and returns the units that they left in doubt, newest first.
func (p *progress) begin(ctx context.Context) (open []intent, err error) {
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

	p.run = (latest>>32+1)<<32 | uint64(rand.Uint32())

	if err = p.announce(ctx, running); err != nil {
		return nil, err
	}

	rows, err := p.query(ctx, "SELECT unit, "+pieceColumns+p.from()+" AND unit IN (SELECT unit"+p.from()+
		" AND file != '' GROUP BY unit HAVING max(state) = 'intended') GROUP BY unit, file, from_row ORDER BY max(run) DESC, unit, any(place)")
	for _, row := range rows {
		if len(open) == 0 || open[len(open)-1].token != row[0] {
			open = append(open, intent{token: row[0]})
		}

		last := &open[len(open)-1]
		last.pieces = append(last.pieces, parsePiece(row[1:]))
	}

	return open, err
}

// create needs no right to create tables once the table is there.
func (p *progress) create(ctx context.Context) error {
	rows, err := p.query(ctx, "SELECT comment FROM system.tables WHERE database = "+schema.QuoteText(p.database)+" AND name = '"+progressTable+"'")
	if err != nil {
		return err
	}

	if len(rows) == 0 {
		_, err = p.query(ctx, "CREATE TABLE IF NOT EXISTS "+p.table()+" "+progressColumns)
	} else if format, ok := strings.CutPrefix(rows[0][0], progressComment); ok && format != progressFormat {
		err = fmt.Errorf("it has format %s, which a newer sinkd wrote; use that release", format)
	}

	return err
}

// removal is the statement by which an operator takes a file out of a unit.
func (p *progress) removal(token, url string) string {
	return "DELETE FROM " + p.table() + " WHERE unit = " + schema.QuoteText(token) + " AND file = " + schema.QuoteText(url)
}

// forgetIfEmptied lets a table that was truncated be loaded again. Only the open units can have gained rows since begin.
func (p *progress) forgetIfEmptied(ctx context.Context, open []intent) error {
	if _, emptied, err := p.facts(ctx); err != nil || !emptied {
		return err
	}

	spared := []string{"''"}
	for _, unit := range open {
		spared = append(spared, schema.QuoteText(unit.token))
	}

	_, err := p.query(ctx, fmt.Sprintf("INSERT INTO %s (target, file, unit, state, run, from_row) SELECT target, file, unit, 'forgotten', max(run), from_row"+
		"%s AND unit NOT IN (%s) GROUP BY target, file, unit, from_row HAVING max(state) = 'loaded' AND max(run) < %d",
		p.table(), p.from(), strings.Join(spared, ", "), p.run))

	return err
}

// latest returns the newest run, and for how long it has been silent, which for one that has ended is for ever.
func (p *progress) latest(ctx context.Context) (run uint64, silent time.Duration, err error) {
	rows, err := p.query(ctx, "SELECT toString(run), toString(max(state)), toString(now() - max(at))"+p.from()+" AND file = '' GROUP BY run ORDER BY run DESC LIMIT 1")
	if err != nil || len(rows) == 0 {
		return 0, 0, err
	}

	silent = time.Duration(number(rows[0][2])) * time.Second
	if state(rows[0][1]) == ended {
		silent = 1<<63 - 1
	}

	return uint64(number(rows[0][0])), silent, nil
}

// fence goes between recording an intent and publishing it: either this run sees a later one, or that sees the intent.
func (p *progress) fence(ctx context.Context) error {
	latest, _, err := p.latest(ctx)
	if err == nil && latest != p.run {
		return errSuperseded
	}

	return err
}

func (p *progress) announce(ctx context.Context, s state) error {
	return p.record(ctx, intent{pieces: []piece{{}}}, s)
}

// record writes one block, so that all of a unit's pieces change state or none does.
func (p *progress) record(ctx context.Context, unit intent, s state) error {
	values := make([]string, len(unit.pieces))
	for i, part := range unit.pieces {
		values[i] = fmt.Sprintf("(%s, %d, %d, %d, %d, %d, %d, %s)", schema.QuoteText(part.url), i, part.from, part.to,
			part.rows, part.size, part.modified, schema.QuoteText(part.digest))
	}

	_, err := p.query(ctx, fmt.Sprintf("INSERT INTO %s (target, table, unit, state, run, file, place, from_row, to_row, file_rows, size, modified, digest)"+
		" SELECT %s, %s, %s, '%s', %d, untuple(arrayJoin(CAST([%s], 'Array(Tuple(String, UInt32, Int64, Int64, Int64, Int64, Int64, String))')))",
		p.table(), schema.QuoteText(p.target), schema.QuoteText(p.name), schema.QuoteText(unit.token), s, p.run, strings.Join(values, ", ")))

	return err
}

// loadedOf returns, by URL and in order, the pieces of some files that are in the table.
func (p *progress) loadedOf(ctx context.Context, urls []string) (map[string][]piece, error) {
	quoted := make([]string, len(urls))
	for i, url := range urls {
		quoted[i] = schema.QuoteText(url)
	}

	rows, err := p.query(ctx, "SELECT "+pieceColumns+p.from()+" AND file IN ("+strings.Join(quoted, ", ")+
		") GROUP BY file, unit, from_row HAVING max(state) = 'loaded' ORDER BY from_row")

	found := map[string][]piece{}
	for _, row := range rows {
		found[row[0]] = append(found[row[0]], parsePiece(row))
	}

	return found, err
}

const pieceColumns = "file, toString(from_row), toString(any(to_row)), toString(any(file_rows)), toString(any(size)), toString(any(modified)), any(digest)"

func parsePiece(row []string) piece {
	return piece{
		fileID: fileID{url: row[0], rows: number(row[3]), size: number(row[4]), modified: number(row[5]), digest: row[6]},
		from:   number(row[1]), to: number(row[2]),
	}
}

// number reads what toString made of an integer.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// missing returns the pieces of a file that are not among those, in order, that are loaded.
func missing(file fileID, have []piece) (gaps []piece) {
	var next int64
	for _, p := range have {
		if p.from > next {
			gaps = append(gaps, piece{file, next, p.from})
		}

		next = max(next, p.to)
	}

	if next < file.rows {
		gaps = append(gaps, piece{file, next, file.rows})
	}

	return gaps
}
