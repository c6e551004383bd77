package sim

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/sinkd/sinkd/pkg/sink"
)

const filesInUnit = 2

// folder is what a unit has staged.
type folder struct {
	id       sink.UnitID
	files    map[int][]row
	moved    map[int]bool
	manifest bool
}

var errLostFiles = &sink.BlockedError{Reason: "lost_files", Remedy: "restore it", Err: errors.New("a staged unit is no longer whole")}

// writeFiles follows the Parquet sink: the files, and then the manifest that vouches for them.
func (u *modelUnit) writeFiles(ctx context.Context) error {
	write := func(step string, change func(*folder)) error {
		return u.call(ctx, u.request(step, func(r *rand.Rand) error {
			if u.columns.Fingerprint() != u.table.columns.Fingerprint() && r.IntN(2) == 0 {
				return sink.ErrStale
			}

			if u.table.folders[u.id.ID] == nil {
				u.table.folders[u.id.ID] = &folder{id: u.id, files: map[int][]row{}, moved: map[int]bool{}}
			}

			change(u.table.folders[u.id.ID])

			return nil
		}))
	}

	for n := range filesInUnit {
		rows := u.rows[n*len(u.rows)/filesInUnit : (n+1)*len(u.rows)/filesInUnit]
		if err := write("write file", func(f *folder) { f.files[n] = rows }); err != nil {
			return err
		}
	}

	return write("write manifest", func(f *folder) { f.manifest = true })
}

// moveFiles may be repeated, also at the same time. The manifest goes last.
func (c *tableClient) moveFiles(ctx context.Context, id string) error {
	t := c.table
	move := func(step string, do func(*folder) error) error {
		return c.call(ctx, c.request(step, func(*rand.Rand) error {
			switch f := t.folders[id]; {
			case t.published[id]:
				return nil
			case f == nil || !f.manifest:
				return errLostFiles
			default:
				return do(f)
			}
		}))
	}

	for n := range filesInUnit {
		if err := move("move file", func(f *folder) error {
			rows, ok := f.files[n]
			if !ok {
				return errLostFiles
			}

			if !f.moved[n] {
				f.moved[n] = true
				c.storeRows(t, rows)
			}

			return nil
		}); err != nil {
			return err
		}
	}

	return move("move manifest", func(*folder) error {
		t.published[id] = true
		delete(t.folders, id)

		return nil
	})
}

func (c *tableClient) Resume(ctx context.Context, id string) error {
	c.locked(func() { c.noteResume(id) })
	switch {
	case c.off == noResume:
		return nil
	case c.destination == staged:
		return c.moveFiles(ctx, id)
	case c.destination == snapshotted:
		return c.findSnapshot(ctx, id)
	default:
		return sink.ErrRebuild
	}
}

func (w *world) noteResume(id string) {
	w.note("unit published again")
	w.noteParts(id)

	_, open := w.ledger().Judge(id)
	for _, p := range open {
		if w.group.owner[p] != w.group.owner[open[0]] {
			w.note("unit split between owners")
			return
		}
	}
}

func (c *tableClient) Staged(ctx context.Context) ([]sink.UnitID, error) {
	if c.destination != staged {
		return nil, nil
	}

	return ask(ctx, c.process, c.request("list staged", nil), func() (ids []sink.UnitID, _ error) {
		for _, id := range slices.Sorted(maps.Keys(c.table.folders)) {
			ids = append(ids, c.table.folders[id].id)
		}

		return ids, nil
	})
}

func (c *tableClient) Discard(ctx context.Context, id sink.UnitID) error {
	return c.call(ctx, c.request("discard", func(*rand.Rand) error {
		delete(c.table.folders, id.ID)
		return nil
	}))
}
