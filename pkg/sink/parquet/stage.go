package parquet

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

// storeWorkers hides the latency of a store from a unit with many files.
const storeWorkers = 8

// Stage writes the files and then the manifest, so a manifest vouches for its files.
func (u *fileSet) Stage(ctx context.Context, spans []sink.Span) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	defer context.AfterFunc(ctx, u.stopWriting)()

	if err := u.folder.confirm(ctx, u.layout); err != nil {
		return classify(err)
	}

	m := &lake.Manifest{
		ID: u.id.ID, Group: u.folder.sink.options.Group,
		Ranges: make([]lake.Range, len(spans)), Files: make([]lake.File, len(u.files)),
	}

	for i, span := range spans {
		m.Ranges[i] = lake.Range(span)
	}

	if err := u.finishFiles(ctx, m.Files); err != nil {
		return classify(err)
	}

	u.releaseHeld()
	u.files, u.fileMemory = nil, 0
	u.updateSize()

	m.Files = slices.DeleteFunc(m.Files, func(f lake.File) bool { return f.Rows == 0 })
	for _, f := range m.Files {
		m.Rows += f.Rows
	}

	m.StagedAt, m.Storage = time.Now().UTC(), u.cost.Take()

	if err := storage.WriteFile(ctx, u.folder.store, u.dir+"/"+stagedManifest, m.Encode()); err != nil {
		return classify(err)
	}

	u.manifest = m
	u.folder.doneFilling(u.id.ID)

	return nil
}

// finishFiles commits the files that are open before it opens any other, to stay within the table's cap.
func (u *fileSet) finishFiles(ctx context.Context, entries []lake.File) error {
	var open, unopened []int
	for number, f := range u.files {
		if f.counted {
			open = append(open, number)
		} else {
			unopened = append(unopened, number)
		}
	}

	finish := func(number int) (err error) {
		entries[number], err = u.finish(ctx, number)
		return err
	}

	if err := forEach(open, storeWorkers, finish); err != nil {
		return err
	}

	workers := 0
	for workers < min(storeWorkers, len(unopened)) && u.folder.openFiles.TryAcquire(1) {
		workers++
	}

	defer u.folder.openFiles.Release(int64(workers))

	// If the next unit has taken the whole cap, waiting for it would be waiting for this one.
	return forEach(unopened, max(workers, 1), finish)
}

func (u *fileSet) finish(ctx context.Context, number int) (lake.File, error) {
	f := u.files[number]
	defer func() {
		u.giveFile(f)
		u.files[number] = nil
	}()

	if f.rows == 0 { // Room saw a row for it that was never appended
		return lake.File{}, nil
	}

	if err := u.encode(ctx, number, true); err != nil {
		return lake.File{}, err
	}

	if err := u.open(number); err != nil {
		return lake.File{}, err
	}

	size, err := f.parquet.Finish(f.stream)
	if err != nil {
		return lake.File{}, err
	}

	path := "part-" + u.id.ID + "-" + strconv.Itoa(number) + ".parquet"
	if u.router != nil {
		path = u.router.Folder(number) + "/" + path
	}

	return lake.File{Staged: stagedName(number), Path: path, Rows: f.rows, Bytes: size}, f.stream.Commit()
}

func (u *fileSet) Publish(ctx context.Context, attempt sink.Attempt) error {
	if u.manifest == nil {
		return errors.New("the unit was not staged")
	}

	if attempt.Fence != nil {
		if err := attempt.Fence(); err != nil {
			return err
		}
	}

	return classify(u.folder.publish(ctx, u.dir, u.manifest))
}

// forEach stops at the first error, once the calls under way have returned.
func forEach[T any](items []T, workers int, do func(T) error) error {
	switch len(items) {
	case 0:
		return nil
	case 1:
		return do(items[0])
	}

	var group errgroup.Group
	var next atomic.Int64
	for range min(workers, len(items)) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
				if err := do(items[i]); err != nil {
					next.Store(int64(len(items)))
					return err
				}
			}

			return nil
		})
	}

	return group.Wait()
}
