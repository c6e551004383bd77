package parquet

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/fileset"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// stagedFiles is a unit: files that are written under the table's _sinkd folder, and moved into place to publish them.
type stagedFiles struct {
	*fileset.Set
	folder    *folder
	columnSet *columnSet
	id        sink.UnitID
	dir       string
	router    *hive.Router // nil if the table has no partitions
	cost      storage.Tally

	manifest *lake.Manifest // set by Stage
}

func stagedName(number int) string { return strconv.Itoa(number) + storage.StagedSuffix }

func (u *stagedFiles) MaxAge() time.Duration { return u.folder.sink.options.MaxAge }

func (u *stagedFiles) Append(ctx context.Context, rows batch.Rows) error {
	return classify(u.Set.Append(ctx, rows))
}

// Stage writes the files and then the manifest, so a manifest vouches for its files.
func (u *stagedFiles) Stage(ctx context.Context, spans []sink.Span) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	if err := u.folder.confirm(ctx, u.columnSet); err != nil {
		return classify(err)
	}

	files, err := u.Finish(ctx)
	if err != nil {
		return classify(err)
	}

	m := &lake.Manifest{
		ID: u.id.ID, Group: u.folder.sink.options.Group, StagedAt: time.Now().UTC(), Storage: u.cost.Take(),
		Ranges: make([]lake.Range, len(spans)), Files: make([]lake.File, len(files)),
	}

	for i, span := range spans {
		m.Ranges[i] = lake.Range(span)
	}

	for i, f := range files {
		m.Files[i] = lake.File{Staged: stagedName(f.Number), Path: u.finalPath(f.Number), Rows: f.Rows, Bytes: f.Bytes}
		m.Rows += f.Rows
	}

	if err := storage.WriteFile(ctx, u.folder.store, u.dir+"/"+stagedManifest, m.Encode()); err != nil {
		return classify(err)
	}

	u.manifest = m
	u.folder.doneFilling(u.id.ID)

	return nil
}

func (u *stagedFiles) finalPath(number int) string {
	name := "part-" + u.id.ID + "-" + strconv.Itoa(number) + ".parquet"
	if u.router == nil {
		return name
	}

	return u.router.Folder(number) + "/" + name
}

func (u *stagedFiles) Publish(ctx context.Context, attempt sink.Attempt) error {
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

func (u *stagedFiles) Close() {
	u.Set.Close()
	u.folder.doneFilling(u.id.ID)

	if u.router == nil {
		return
	}

	u.router.Reset()

	select {
	case u.columnSet.spareRouters <- u.router:
	default:
	}

	u.router = nil
}
