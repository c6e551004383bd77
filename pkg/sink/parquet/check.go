package parquet

import (
	"context"
	"path"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Guarantee implements feature.Checker.
func (*folder) Guarantee(sink.Description) feature.Guarantee { return feature.Guarantee{} }

// Check implements feature.Checker.
func (t *folder) Check(ctx context.Context, plan feature.Plan) (found []feature.Finding, err error) {
	if plan.HasRows {
		for _, key := range t.newRouter(plan.After.Columns).Unmatched() {
			found = append(found, feature.Findingf(feature.Warning,
				"the column %s is missing or nested, so every row would go to %s; correct parquet.partition_by", key.Column, hive.Default))
		}
	}

	for _, warning := range t.portabilityWarnings(plan.After.Columns.Fields()) {
		found = append(found, feature.Finding{Level: feature.Warning, Text: warning})
	}

	switch t.location.Scheme {
	case "file":
		err = lake.CheckFolder(t.location.Path, "parquet.url")
	case "hdfs":
		err = t.writableHDFS(ctx)
	default:
		err = lake.TryWriting(ctx, t.store, "")
	}

	if err != nil {
		return found, err
	}

	return append(found, feature.Findingf(feature.OK, "may write files under %s", t.location)), nil
}

// writableHDFS tries the nearest folder that exists, so as to leave no new one behind.
func (t *folder) writableHDFS(ctx context.Context) error {
	top := t.location
	top.Path = ""

	root, err := t.sink.storeAt(top)
	if err != nil {
		return err
	}

	for dir := t.location.Path; dir != "." && dir != ""; dir = path.Dir(dir) {
		_, err := root.Stat(ctx, dir)
		if err == nil {
			return lake.TryWriting(ctx, root, dir)
		}

		if !storage.IsNotFound(err) {
			return err
		}
	}

	return lake.TryWriting(ctx, root, "")
}
