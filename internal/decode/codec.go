// Package decode turns segments of Kafka records into batches for a table.
package decode

import (
	"context"
	"reflect"
	"sync"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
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

	mapping, err := bind.NewMapping(cfg.Schema)
	if err != nil {
		return nil, err
	}

	f, err := newFormat(cfg, registry)
	if err != nil {
		return nil, err
	}

	c := &Codec{format: f, mapping: mapping, plans: template.NewMemo[*bind.Plan](maxPlans), maxRecordBytes: cfg.Limits.MaxRecordBytes}
	if cfg.Envelope == config.EnvelopeDebezium {
		c.events, c.jsonKeys = cdc.NewSettings(cfg), connect.New(cfg.Limits.MaxDepth)
		c.History, err = cdc.NewHistory(cfg, f)
	}

	return c, err
}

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
	Events  *cdc.Table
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
	return l.Exists == table.Exists && l.Managed == table.Managed && l.Columns.Fingerprint() == table.Columns.Fingerprint() &&
		reflect.DeepEqual(l.Replacing, table.Replacing)
}

// Evolves reports whether records may change the table.
func (l *Layout) Evolves() bool { return l.target.Evolves() }

// Options vary from one segment to the next.
type Options struct {
	// StopAtBad ends the result before the first bad record.
	StopAtBad bool
	// Overruled makes the records at these offsets bad for the reason given, or skipped if that is nil.
	Overruled map[int64]error
	// StopAtEarlyTruncate ends the result with cdc.ErrNoTable, where otherwise that record is skipped.
	StopAtEarlyTruncate bool
}

// Result is what became of the offsets [From, To) of a segment.
type Result struct {
	Partition records.Partition
	From, To  int64
	// Rows must be released. It is never nil.
	Rows    *batch.Batch
	Bad     []Bad
	Skipped []int64

	Ignored, Clamped int
	// Unsure is set if something was left out that a newer description of the table might take.
	Unsure bool

	// If To is short of the segment's end, one of these says why.

	// Changes must be made to the table before the record at To is decoded again.
	Changes []ddl.Change
	// MayBeRename is set if the source's schema-change topic may yet give other changes in their place.
	MayBeRename bool
	// Blocker is the bad record at To: any under StopAtBad, and otherwise
	// one that fills a column of an unsupported type, as the next would too.
	Blocker *Bad
	// Err is a failure that is no record's fault.
	Err error
}

// Bad is a record that cannot be stored.
type Bad struct {
	Record records.Record
	Err    error
}

// Size returns the memory that the record and its reason hold.
func (b *Bad) Size() int {
	const overhead = 512
	return b.Record.Size() + overhead
}

// Size returns the memory that the result holds.
func (r *Result) Size() int {
	size := r.Rows.Size()
	for i := range r.Bad {
		size += r.Bad[i].Size()
	}

	return size
}

// Failed returns the result for a segment of which nothing was decoded.
func Failed(segment records.Segment, err error) *Result {
	return &Result{Partition: segment.Partition, From: segment.From, To: segment.From, Rows: new(batch.Batch), Err: err}
}

// Decode decodes a segment, as far as it can.
func (l *Layout) Decode(ctx context.Context, segment records.Segment, options Options) *Result {
	l.mu.Lock()
	var d *decoder
	if last := len(l.idle) - 1; last >= 0 {
		d, l.idle = l.idle[last], l.idle[:last]
	}

	l.mu.Unlock()

	if d == nil {
		d = newDecoder(l)
	}

	result := d.decode(ctx, segment, options)
	l.mu.Lock()
	l.idle = append(l.idle, d)
	l.mu.Unlock()

	return result
}
