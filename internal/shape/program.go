// Package shape turns a record into the rows that a pipeline's split, transform and routes ask for, and says which table each goes to.
//
// What it gives depends on the record and the configuration alone, so that a rebuilt unit has the same rows in the same tables.
package shape

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/internal/shape/value"
)

// Program is a pipeline's shaping, compiled. It is safe for concurrent use.
type Program struct {
	format format.Format
	// A CSV record is split even if it may have only one row, as a header can come before that.
	split, alwaysSplits bool

	limits config.Limits
	zone   *time.Location
	// keyTransform is transform for the change events that have only a key.
	transform, keyTransform *transform
	routes                  []*route
	choice                  textChoice
	rules                   string
	// members are those of a document that expressions name or transforms change. Only they become a tree, unless needsWholeTree is set.
	members        *value.Selection
	needsWholeTree bool
	// MaxTables bounds those that table_from names.
	MaxTables int
	// survey is nil unless one has been started.
	survey *Survey

	mu   sync.Mutex
	idle []*Shaper
}

type route struct {
	// number counts from 1.
	number int
	// where is nil if the route takes every row, and tableFrom is nil if it has a table.
	where, tableFrom *expr.Expr
	table            string
	transform        *transform
	// transforms is set unless that does nothing.
	transforms bool
}

// Compile cannot fail for a pipeline that config.Load returned.
func Compile(cfg config.Pipeline, f format.Format) (*Program, error) {
	zone, err := cfg.Schema.Location()
	if err != nil {
		return nil, err
	}

	c := new(compiler)
	p := &Program{format: f, split: cfg.Split, alwaysSplits: cfg.Format == config.FormatCSV, limits: cfg.Limits, zone: zone, MaxTables: cfg.MaxTables}
	p.transform = c.transform(cfg.Transform)
	p.keyTransform = p.transform.forKeys(cfg.Mode == config.ModeHistory || !cfg.CanMirror())

	p.rules = fmt.Sprintf("%s %t %q %q %s", cfg.Format, cfg.Split, cfg.CSV.Columns, cfg.CSV.Delimiter, spell(cfg.Transform))

	if mark := cfg.CSV.DecimalMark; mark != "" {
		p.rules += " decimal mark " + mark
	}

	for i, r := range cfg.Routes {
		p.routes = append(p.routes, &route{
			number: i + 1, where: c.expression(r.Where), tableFrom: c.expression(r.TableFrom), table: r.Table,
			transform: c.transform(r.Transform), transforms: r.Transform.IsSet(),
		})

		p.rules += fmt.Sprintf("\n%q %q %q %s", r.Where, r.Table, r.TableFrom, spell(r.Transform))
	}

	p.choice = newTextChoice(p.routes)

	// Expressions read times in the zone.
	if cfg.Transform.IsSet() || p.HasRoutes() {
		p.rules += "\n" + zone.String()
	}

	p.members, p.needsWholeTree = value.Select(c.paths), c.needsWholeTree

	return p, c.err
}

// Members returns the outermost fields that the program reads or changes.
func (p *Program) Members() []string { return p.members.Names }

func spell(t config.Transform) string {
	return fmt.Sprintf("%q %q %q %q", t.ParseJSON, t.Explode, t.Where, t.Set)
}

// compiler keeps the first error, and notes what the program needs of a document.
type compiler struct {
	err            error
	paths          []*value.Path
	needsWholeTree bool
}

func (c *compiler) path(field string) *value.Path {
	path := value.ParsePath(field)
	c.paths = append(c.paths, path)

	return path
}

func (c *compiler) expression(text string) *expr.Expr {
	if text == "" {
		return nil
	}

	compiled, err := expr.Compile(text)
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return nil
	}

	c.paths = append(c.paths, compiled.Fields...)

	return compiled
}

// Rules spells all that decides which rows a record gives, and their tables. Intents store its hash, so the spelling must not change.
func (p *Program) Rules() string { return p.rules }

// HasRoutes is false for a nil program.
func (p *Program) HasRoutes() bool { return p != nil && len(p.routes) > 0 }

// Lists reports whether a route has a table as its `table`.
func (p *Program) Lists(table string) bool {
	return slices.ContainsFunc(p.routes, func(r *route) bool { return r.table == table })
}

// MayDerive reports whether a name that is not listed starts as those do that some table_from gives.
func (p *Program) MayDerive(table string) bool {
	derives := func(r *route) bool { return r.tableFrom != nil && strings.HasPrefix(table, r.tableFrom.Prefix) }
	return !p.Lists(table) && slices.ContainsFunc(p.routes, derives)
}

// Borrow returns a shaper for one goroutine, which must release it.
func (p *Program) Borrow() *Shaper {
	p.mu.Lock()
	defer p.mu.Unlock()

	last := len(p.idle) - 1
	if last < 0 {
		return newShaper(p)
	}

	s := p.idle[last]
	p.idle = p.idle[:last]

	return s
}

// Release gives a shaper back to its program.
func (s *Shaper) Release() {
	s.scope.Reset()
	s.scope.Record, s.origin.Record, s.visit, s.visited.Body = nil, nil, nil, nil

	s.program.mu.Lock()
	defer s.program.mu.Unlock()

	s.program.idle = append(s.program.idle, s)
}
