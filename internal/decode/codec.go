// Package decode turns segments of Kafka records into batches for a table.
package decode

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/template"
)

// maxPlans bounds a pipeline's memo against a stream of ever-new schemas.
const maxPlans = 4096

// Codec is what all tables of a pipeline share: the format, the schema settings and the memo of plans.
type Codec struct {
	// History, events and jsonKeys are nil unless the records are change data.
	History  *cdc.History
	events   *cdc.Settings
	jsonKeys format.Format

	// Shaping is nil unless the pipeline splits, transforms or routes its records.
	Shaping *shape.Program
	// routes has the codec for each of cfg.Routes.
	routes []*Codec
	cfg    config.Pipeline

	types          recordTypes
	format         format.Format
	mapping        *bind.Mapping
	plans          *template.Memo[*bind.Plan]
	maxRecordBytes config.Size
}

// NewCodec compiles a pipeline's settings. registry is nil if there is none.
func NewCodec(cfg config.Pipeline, registry *config.SchemaRegistry) (*Codec, error) {
	if cfg.Envelope == config.EnvelopeDebezium && cfg.Schema.NewFields == config.NewFieldsUnset {
		cfg.Schema.NewFields = config.NewFieldsAdd
	}

	f, err := newFormat(cfg, registry)
	if err != nil {
		return nil, err
	}

	c := &Codec{cfg: cfg, format: f, maxRecordBytes: cfg.Limits.MaxRecordBytes}
	if err := c.compileSchema(cfg.Schema, func(r config.Route) bool { return cfg.NamesOwnTable(r.Table) }); err != nil {
		return nil, err
	}

	var mentioned []string

	if cfg.Shapes() {
		if err := c.compileShaping(); err != nil {
			return nil, err
		}

		mentioned = c.Shaping.Members()
	}

	if cfg.Envelope == config.EnvelopeDebezium {
		c.events, c.jsonKeys = cdc.NewSettings(cfg, mentioned), connect.New(cfg.Limits.MaxDepth)
		c.History, err = cdc.NewHistory(cfg, f)
	}

	return c, err
}

// compileSchema takes the settings of some tables, and a test of whether a route can lead to those.
func (c *Codec) compileSchema(settings config.Schema, leadsHere func(config.Route) bool) (err error) {
	if c.mapping, err = bind.NewMapping(settings); err != nil {
		return err
	}

	c.plans = template.NewMemo[*bind.Plan](maxPlans)
	c.mapping.Untyped = !c.cfg.Format.NeedsSchema()
	c.mapping.LimitRows(int(c.cfg.Limits.MaxRowBytes))

	if c.cfg.Format == config.FormatCSV {
		c.mapping.ExpectCells(c.cfg.CSV)
	}

	explodesHere := func(r config.Route) bool { return r.Transform.Explode != "" && (r.TableFrom != "" || leadsHere(r)) }
	if c.cfg.Split || c.cfg.Transform.Explode != "" || slices.ContainsFunc(c.cfg.Routes, explodesHere) {
		c.mapping.NumberRows()
	}

	return nil
}

func (c *Codec) compileShaping() (err error) {
	if c.Shaping, err = shape.Compile(c.cfg, c.format); err != nil {
		return err
	}

	for _, route := range c.cfg.Routes {
		own := &Codec{cfg: c.cfg, format: c.format, maxRecordBytes: c.maxRecordBytes, Shaping: c.Shaping}
		if err := own.compileSchema(c.cfg.Along(route).Schema, func(r config.Route) bool { return r.Table == route.Table }); err != nil {
			return err
		}

		c.routes = append(c.routes, own)
	}

	return nil
}

// AddNoOwnColumns has records decoded without those of sinkd's columns that a table lacks. Call it before the codec is used.
func (c *Codec) AddNoOwnColumns() {
	c.mapping.AddNoOwnColumns()

	for _, route := range c.routes {
		route.AddNoOwnColumns()
	}
}

// For returns the codec that has the schema settings of a route's table.
func (c *Codec) For(route string) *Codec {
	if i := c.cfg.RouteOf(route); route != DefaultRoute && i >= 0 {
		return c.routes[i]
	}

	return c
}

func (c *Codec) checkSize(r *records.Record) error {
	if limit := c.maxRecordBytes; len(r.Value) > int(limit) {
		return fmt.Errorf("the record has %d bytes, more than limits.max_record_bytes (%s); raise that to accept it", len(r.Value), limit)
	}

	return nil
}

func (c *Codec) canQueueRows() bool {
	return c.Shaping != nil && c.Shaping.CanHoldRows() && !c.HasChangeData()
}

// HasChangeData reports whether the records are change events.
func (c *Codec) HasChangeData() bool { return c.events != nil }

// Observer hears of what happens once for a schema or a field. Decoders call it concurrently.
type Observer interface {
	PlanBuilt()
	// FieldIgnored may be called more than once for a field.
	FieldIgnored(path, why string)
}

// Layout decodes for one table as it was described. It is safe for concurrent use.
type Layout struct {
	sink.Description
	// Events is nil unless the records are change data.
	Events  *cdc.Target
	Lineage cdc.Lineage

	codec    *Codec
	target   *bind.Target
	observer Observer

	mu   sync.Mutex
	idle []*decoder
}

// Layout returns the decoder for a table.
func (c *Codec) Layout(table sink.Description, dialect ddl.Dialect, observer Observer) *Layout {
	return c.LayoutAfter(cdc.Lineage{}, table, dialect, observer)
}

// Matches reports whether the layout is still right for a table that was described again.
func (l *Layout) Matches(table sink.Description) bool {
	return l.Revision == table.Revision && l.Exists == table.Exists && l.Managed == table.Managed &&
		l.Columns.Fingerprint() == table.Columns.Fingerprint() && reflect.DeepEqual(l.Replacing, table.Replacing)
}

// Evolves reports whether records may change the table.
func (l *Layout) Evolves() bool { return l.target.Evolves() }

// Target returns the table under the pipeline's settings, for rows that do not come from records.
func (l *Layout) Target() *bind.Target { return l.target }

func (l *Layout) borrowDecoder() *decoder {
	l.mu.Lock()
	defer l.mu.Unlock()

	last := len(l.idle) - 1
	if last < 0 {
		return newDecoder(l)
	}

	d := l.idle[last]
	l.idle = l.idle[:last]

	return d
}

func (l *Layout) returnDecoder(d *decoder) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.idle = append(l.idle, d)
}
