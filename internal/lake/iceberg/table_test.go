package iceberg

import (
	"errors"
	"slices"
	"testing"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func TestNeighboursAreTheTablesOfTheNamespace(t *testing.T) {
	for name, catalog := range catalogs {
		t.Run(name, func(t *testing.T) {
			cfg, namespace := catalog(t), harness.UniqueName("routed")
			cfg.Table = namespace + ".own"
			own := openTable(t, cfg)

			names, err := own.Neighbours(t.Context())
			must(t, err)
			equal(t, len(names), 0)

			for _, table := range []string{".a", ".b", ".inner.c"} {
				cfg.Table = namespace + table
				newFixture(t, cfg, "id Int64")
			}

			names, err = own.Neighbours(t.Context())
			must(t, err)
			equal(t, slices.Sorted(slices.Values(names)), []string{"a", "b"})
		})
	}
}

func TestAllRowsOfARecordAreRefusedWithOne(t *testing.T) {
	t.Parallel()

	cfg := inREST(t)
	engine(t, cfg, "create")

	f := newFixture(t, cfg, "")
	rows := f.rows(`{"id":1}`, `{"id":2}`, `{"name":"no id"}`, `{"id":3}`, `{"id":4}`)
	copy(rows.Batch.Offsets, []int64{0, 1, 1, 1, 2})

	u := f.Begin(sink.UnitID{ID: "a"}, f.description)
	defer u.Close()

	must(t, u.Append(t.Context(), rows))
	must(t, u.Stage(t.Context(), []sink.Span{{Topic: "events", To: 3}}))

	refused, _ := errors.AsType[*sink.RefusedError](u.Publish(t.Context(), sink.Attempt{}))
	equal(t, len(refused.Rows), 3)

	must(t, u.Publish(t.Context(), sink.Attempt{}))
	equal(t, f.values("id"), []string{"1", "4"})
}
