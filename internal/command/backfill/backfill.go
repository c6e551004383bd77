// Package backfill loads Parquet files into a ClickHouse table, each row once.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Options configure a Backfill.
type Options struct {
	Store storage.Store
	Files projection.Files
	// Table must be a feature.ProgressKeeper.
	Table  sink.Table
	Schema config.Schema

	Workers int
	// MemoryLimit goes half to reading and a quarter to units. The rest is for garbage.
	MemoryLimit int
	// UnitRows bounds one INSERT, as the memory does. Zero means a million.
	UnitRows int
	Log      *zap.Logger
}

const (
	// maxUnitFiles bounds the statements that name a unit's files, or look up a page of the listing.
	maxUnitFiles = 1000
	maxUnitBytes = 64 << 20
	heartbeat    = 5 * time.Second
	// maxSilence is how long a run that gave way waits for one that has fallen silent.
	maxSilence = 6 * heartbeat
)

// errStopped says that a signal ended the run early.
var errStopped = errors.New("stopped before the end; run the same command to go on")

// A Backfill is one command's work. Report may be called beside Run.
type Backfill struct {
	options Options
	session *deliver.Session
	keeper  feature.ProgressKeeper
	reading *semaphore.Weighted
	tally   tally
	ignored sync.Map
}

// New contacts nothing, so its errors are those of the options.
func New(options Options) (*Backfill, error) {
	// A file's schema is finite, unlike a stream's.
	options.Schema.MaxColumns = math.MaxInt32
	options.UnitRows = cmp.Or(options.UnitRows, 1_000_000)

	codec, err := decode.NewCodec(config.Pipeline{Schema: options.Schema}, nil)
	if err != nil {
		return nil, err
	}

	keeper, ok := options.Table.(feature.ProgressKeeper)
	if !ok {
		return nil, errors.New("this sink cannot keep the progress of a backfill")
	}

	return &Backfill{
		options: options, keeper: keeper, reading: semaphore.NewWeighted(int64(options.MemoryLimit / 2)),
		session: deliver.NewSession(options.Table, codec, deliver.Policy{}, tableLog{deliver.NewLog(options.Log)}),
	}, nil
}

// A pass is one listing of the files, under one run of the progress table.
type pass struct {
	*Backfill
	waiter
	// progress is nil until the table exists.
	progress feature.Progress
}

// Run loads what is not loaded yet. When stop ends it delivers the rows that it has read; when abort does, it ends at once.
// A file that cannot be loaded is in the Report, and is no error.
func (b *Backfill) Run(stop, abort context.Context) error {
	for {
		p := &pass{Backfill: b}
		err := p.run(stop, abort)

		p.stop = stop
		if errors.Is(err, feature.ErrSuperseded) {
			b.options.Log.Warn("another backfill into this table has started, so this one waits for it to end")
			if err = p.awaitTurn(stop); err == nil {
				continue
			}
		}

		if errors.Is(err, errListing) {
			b.options.Log.Warn("the listing starts again", zap.Error(err))
			if err = sleep(stop, heartbeat); err == nil {
				continue
			}
		}

		if stop.Err() != nil && errors.Is(err, context.Canceled) {
			return errStopped
		}

		if r := b.Report(); err == nil && r.Rows+r.FilesSkipped == 0 && len(r.Failed) == 0 {
			b.options.Log.Warn(projection.NoneChosen)
		}

		return err
	}
}

func (p *pass) run(stop, ctx context.Context) error {
	// The first failure stops the other workers as a signal would.
	group, stop := errgroup.WithContext(stop)
	p.waiter = waiter{stop: stop, log: p.options.Log}
	group.Go(func() error {
		if err := p.createTable(ctx); err != nil || !p.session.Layout().Exists {
			return err
		}

		return p.loadFiles(ctx, group)
	})

	err := group.Wait()

	if p.progress != nil {
		// Nothing depends on this but how long another run waits.
		brief, cancel := context.WithTimeout(ctx, heartbeat)
		defer cancel()

		_ = p.progress.Announce(brief, feature.Ended)
	}

	return err
}

// createTable makes a missing table from the first file that has rows.
func (p *pass) createTable(ctx context.Context) error {
	if err := p.describe(ctx); err != nil || p.session.Layout().Exists {
		return err
	}

	w := p.newWorker()
	for entry, err := range p.options.Files.Walk(p.stop, p.options.Store) {
		if err != nil {
			return listingError(err)
		}

		if err := w.createFrom(ctx, entry); p.fatal(entry.Path, err) {
			return err
		}

		if p.session.Layout().Exists {
			break
		}

		if !p.tally.hasFailed(storage.FileURL(p.options.Store, entry.Path)) {
			p.tally.skip(entry.Size)
		}
	}

	return nil
}

func (p *pass) loadFiles(ctx context.Context, group *errgroup.Group) error {
	if caveat := p.session.Layout().Caveat; caveat != "" {
		p.options.Log.Warn("rows can be loaded twice if the backfill is interrupted: " + caveat)
	}

	p.progress = p.keeper.OpenProgress(p.retry)

	open, err := p.progress.Begin(ctx)
	if err != nil {
		return err
	}

	beating, stopBeating := context.WithCancel(p.stop)
	defer stopBeating()

	group.Go(func() error {
		for sleep(beating, heartbeat) == nil {
			_ = p.progress.Announce(beating, feature.Running) // the workers meet any lasting failure too
		}

		return nil
	})

	for _, unit := range open {
		if err := p.newWorker().settle(ctx, unit); err != nil {
			return err
		}
	}

	p.tally.beginListing()

	jobs := make(chan job)
	var working sync.WaitGroup
	for range p.options.Workers {
		working.Add(1)
		group.Go(func() error {
			defer working.Done()

			return p.newWorker().work(ctx, jobs)
		})
	}

	err = p.list(jobs)
	close(jobs)
	working.Wait()

	return cmp.Or(err, p.stop.Err())
}

// A job is a file that may have rows to load.
type job struct {
	entry  storage.Entry
	loaded []feature.Piece
}

var errListing = errors.New("list the files")

func listingError(err error) error {
	if !isTransient(err) || errors.Is(err, context.Canceled) {
		return err
	}

	return fmt.Errorf("%w: %w", errListing, err)
}

// list asks about a page of files at a time, so that memory does not grow with the archive.
func (p *pass) list(jobs chan<- job) error {
	page := make([]storage.Entry, 0, maxUnitFiles)
	for entry, err := range p.options.Files.Walk(p.stop, p.options.Store) {
		if err != nil {
			return listingError(err)
		}

		page = append(page, entry)
		if len(page) == maxUnitFiles {
			if err := p.dispatch(page, jobs); err != nil {
				return err
			}

			page = page[:0]
		}
	}

	return p.dispatch(page, jobs)
}

func (p *pass) dispatch(page []storage.Entry, jobs chan<- job) error {
	if len(page) == 0 {
		return nil
	}

	urls := make([]string, len(page))
	for i, entry := range page {
		urls[i] = storage.FileURL(p.options.Store, entry.Path)
	}

	found, err := p.progress.Loaded(p.stop, urls)
	if err != nil {
		return err
	}

	for i, entry := range page {
		have := found[urls[i]]
		if isWhole(entry, have) {
			p.tally.skip(entry.Size)
			continue
		}

		select {
		case jobs <- job{entry, have}:
		case <-p.stop.Done():
			return p.stop.Err()
		}
	}

	return nil
}

func (p *pass) awaitTurn(ctx context.Context) error {
	for {
		if silent, err := p.progress.Silence(ctx); err != nil || silent > maxSilence {
			return err
		}

		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// A fileError ends the work on one file, and not the run.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

// isFilesFault is false for a read that a signal cut short.
func isFilesFault(err error) bool {
	_, ok := errors.AsType[fileError](err)
	return ok && !errors.Is(err, context.Canceled)
}

// fatal reports whether an error ends the run. It notes one that is only a file's.
func (p *pass) fatal(name string, err error) bool {
	if !isFilesFault(err) {
		return err != nil
	}

	p.failFile(storage.FileURL(p.options.Store, name), err)
	return false
}

// asFlags rewrites the remedies that were worded for a pipeline.
var asFlags = strings.NewReplacer("schema.on_out_of_range", "--on-out-of-range", "schema.new_fields", "--new-fields",
	"schema.timezone", "--timezone", "schema.exclude", "--exclude", "schema.columns", "--column")

func (b *Backfill) failFile(url string, err error) {
	if reason := asFlags.Replace(err.Error()); b.tally.fail(url, reason) {
		b.options.Log.Error("a file cannot be loaded", zap.String("file", url), zap.String("error", reason))
	}
}

func (b *Backfill) onIgnore(path, why string) {
	if _, told := b.ignored.LoadOrStore(path, true); !told {
		b.options.Log.Warn("a field is left out: "+asFlags.Replace(why), zap.String("field", path))
	}
}
