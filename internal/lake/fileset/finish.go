package fileset

import (
	"context"
	"slices"

	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage"
)

// Written is a file that is whole in the store.
type Written struct {
	// Number is the router's, and Name where the file is.
	Number      int
	Name        string
	Rows, Bytes int64
	// Statistics is nil unless the layout has field ids.
	Statistics *pqfile.Statistics
}

// Finish writes the rest of every file, and frees the set's memory.
func (s *Set) Finish(ctx context.Context) ([]Written, error) {
	defer context.AfterFunc(ctx, s.stopWriting)()

	written := make([]Written, len(s.files))
	if err := s.finishAll(ctx, written); err != nil {
		return nil, err
	}

	s.releaseHeld()
	s.files, s.fileMemory = nil, 0
	s.updateSize()

	return slices.DeleteFunc(written, func(w Written) bool { return w.Rows == 0 }), nil
}

// finishAll commits the files that are open before it opens any other, to stay within the table's cap.
func (s *Set) finishAll(ctx context.Context, written []Written) error {
	var open, unopened []int
	for number, f := range s.files {
		if f.counted {
			open = append(open, number)
		} else {
			unopened = append(unopened, number)
		}
	}

	finish := func(number int) (err error) {
		written[number], err = s.finish(ctx, number)
		return err
	}

	if err := storage.ForEach(open, storage.Workers, finish); err != nil {
		return err
	}

	openFiles, workers := s.writer.options.OpenFiles, 0
	for workers < min(storage.Workers, len(unopened)) && openFiles.TryAcquire(1) {
		workers++
	}

	defer openFiles.Release(int64(workers))

	// If the next unit has taken the whole cap, waiting for it would be waiting for this one.
	return storage.ForEach(unopened, max(workers, 1), finish)
}

func (s *Set) finish(ctx context.Context, number int) (Written, error) {
	f := s.files[number]
	defer func() {
		s.writer.giveFile(f)
		s.files[number] = nil
	}()

	if f.rows == 0 { // Room saw a row for it that was never appended
		return Written{}, nil
	}

	if err := s.encode(ctx, number, true); err != nil {
		return Written{}, err
	}

	if err := s.open(number); err != nil {
		return Written{}, err
	}

	size, err := f.parquet.Finish(f.stream)
	if err != nil {
		return Written{}, err
	}

	return Written{Number: number, Name: s.name(number), Rows: f.rows, Bytes: size, Statistics: f.parquet.Statistics()}, f.stream.Commit()
}
