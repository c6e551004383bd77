package iceberg

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/sinktest"
	"github.com/sinkd/sinkd/test/harness"
)

func eachCatalog(t *testing.T, test func(t *testing.T, cfg config.Iceberg)) {
	t.Parallel()
	for name, newSettings := range catalogs {
		t.Run(name, func(t *testing.T) { test(t, newSettings(t)) })
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, newSettings := range catalogs {
		t.Run(name, func(t *testing.T) {
			sinktest.Run(t, func(t *testing.T) sinktest.Destination {
				cfg := newSettings(t)
				return sinktest.Destination{
					Open: func(maxRows int) sink.Table {
						cfg.Rotate.MaxRows = maxRows
						return openTable(t, cfg).Table
					},
					Read: func() []byte { return openTable(t, cfg).scanJSON() },
				}
			})
		})
	}
}

func isCommit(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/")
}

func TestACommitWithAnUnknownOutcomeIsStoredOnce(t *testing.T) {
	t.Parallel()
	const dropped = 0

	for _, status := range []int{dropped, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout} {
		for _, applied := range []bool{true, false} {
			var armed atomic.Bool
			cfg := throughProxy(t, func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
				if !isCommit(r) || !armed.Swap(false) {
					catalog.ServeHTTP(w, r)
					return
				}

				if applied {
					catalog.ServeHTTP(httptest.NewRecorder(), r)
				}

				if status == dropped {
					panic(http.ErrAbortHandler)
				}

				w.WriteHeader(status)
			})

			f := newFixture(t, cfg, "id Int64")
			armed.Store(true)

			u := f.stage("a", ids(0, 5)...)
			if u.Publish(t.Context(), sink.Attempt{}) == nil {
				t.Fatalf("status %d passed for success", status)
			}

			equal(t, errors.Is(f.Resume(t.Context(), "a"), sink.ErrRebuild), !applied)

			// The same unit again, and a copy, must neither add rows nor remove the files that the table has.
			must(t, u.Publish(t.Context(), sink.Attempt{InDoubt: true}))
			must(t, f.stage("a", ids(0, 5)...).Publish(t.Context(), sink.Attempt{InDoubt: true}))
			equal(t, f.values("id"), numbered("%d", 0, 5))
		}
	}
}

func TestAConflictWithItsOwnCommitRemovesNothing(t *testing.T) {
	t.Parallel()
	cfg := throughProxy(t, func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		if !isCommit(r) {
			catalog.ServeHTTP(w, r)
			return
		}

		catalog.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusConflict)
	})

	f := newFixture(t, cfg, "id Int64")
	f.deliver(ids(0, 1)...)
	f.deliver(ids(1, 2)...)
	must(t, f.compact(t.Context(), true, new(feature.Maintained)))

	f.wantEverySnapshotWhole()
	equal(t, f.values("id"), []string{"0", "1"})
}

func TestASlowWriterCannotTakeAFreedVersionOfAFolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64")
	folder, stale := f.sink.catalog.(*folderCatalog), f.now()

	for n := range 25 {
		f.deliver(ids(n, n+1)...)
	}

	for _, version := range []int{2, 3} {
		must(t, folder.write(t.Context(), f.Table, version, stale.Metadata))

		if folder.removeOldVersions(t.Context(), f.Table, version, stale.Properties()) == nil {
			t.Errorf("version %d passed for a commit", version)
		}
	}

	equal(t, f.values("id"), numbered("%d", 0, 25))
}

// forgetRecentUnits does what many later commits would.
func (f *fixture) forgetRecentUnits() {
	notes := f.now().Properties()
	for n := range maxRecentUnits {
		notes = noteUnit(notes, f.sink.group, fmt.Sprint("later-", n), nil)
	}

	equal(f.t, len(strings.Fields(notes[recentUnitsPrefix+f.sink.group])), maxRecentUnits)
	must(f.t, f.sink.catalog.commit(f.t.Context(), f.Table, nil, []table.Update{table.NewSetPropertiesUpdate(notes)}))
}

// The former owner freezes just after Kafka has confirmed it, and wakes when no note of its unit is left.
func TestAFrozenFormerOwnerAddsNothing(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cfg config.Iceberg) {
		former, successor := newFixture(t, cfg, "id Int64"), newFixture(t, cfg, "")
		revoked, frozen := errors.New("revoked"), false

		confirm := func() error {
			if frozen {
				return revoked
			}

			frozen = true
			must(t, successor.stage("a", ids(0, 1)...).Publish(t.Context(), sink.Attempt{InDoubt: true}))

			successor.deliver(ids(1, 2)...)
			successor.forgetRecentUnits()

			return nil
		}

		err := former.stage("a", ids(0, 1)...).Publish(t.Context(), sink.Attempt{Fence: func() error { return nil }, Confirm: confirm})
		equal(t, errors.Is(err, revoked), true)
		equal(t, successor.values("id"), numbered("%d", 0, 2))
	})
}

func TestAUnitIsKnownAfterOtherPartitionsCommitsAndExpiry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64")
	must(t, f.stage("a", ids(0, 1)...).Publish(t.Context(), sink.Attempt{}))

	f.partition = 1
	f.deliver(ids(1, 2)...)
	f.forgetRecentUnits()

	f.maintainNow()
	equal(t, len(f.now().Snapshots()), 1)
	must(t, f.Resume(t.Context(), "a"))
}

func TestAFileRemovedBeforeItsCommitIsNoticed(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cfg config.Iceberg) {
		f := newFixture(t, cfg, "id Int64")
		u := f.stage("a", ids(0, 5)...)
		must(t, f.files.remove(t.Context(), u.(*appendUnit).files[0].FilePath()))

		equal(t, errors.Is(u.Publish(t.Context(), sink.Attempt{}), sink.ErrRebuild), true)
		equal(t, errors.Is(f.Resume(t.Context(), "a"), sink.ErrRebuild), true)
		equal(t, len(f.dataFiles()), 0)
	})
}

func TestThreeInstancesAppendChangeAndMaintainAtOnce(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cfg config.Iceberg) {
		const commits = 10

		cfg.PartitionBy, cfg.Maintenance.Enabled = []string{"bucket(2, id)"}, true

		var instances sync.WaitGroup
		for n := range 3 {
			instances.Go(func() {
				f := newFixture(t, cfg, "id Int64")
				f.partition = int32(n)

				for i := range commits {
					f.deliver(ids(2*(n*commits+i), 2*(n*commits+i+1))...)

					if i == commits/2 {
						f.add(fmt.Sprintf("extra%d String", n))
					}
				}

				f.sink.maintaining.Wait()
			})
		}

		instances.Wait()

		f := newFixture(t, cfg, "")
		equal(t, f.values("id"), numbered("%d", 0, 6*commits))
		equal(t, len(f.description.Columns.Fields()), 4)

		f.maintainNow()
		equal(t, f.values("id"), numbered("%d", 0, 6*commits))
		equal(t, len(f.dataFiles()), 2)
	})
}

func TestAPartitionFieldIsAddedWithItsColumn(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cfg config.Iceberg) {
		cfg.PartitionBy = []string{"day(at)", "user.country"}
		f := newFixture(t, cfg, "id Int64, user Tuple(country String)")
		f.deliver(`{"id":0,"user":{"country":"DE"}}`)

		f.add("at String")
		f.deliver(`{"id":1,"at":"2026-01-31T23:30:00-01:00"}`)

		equal(t, f.values("id", "at"), []string{"0 ", "1 2026-02-01 00:30:00"})
		equal(t, fmt.Sprint(f.dataFiles()[0].Partition()), "map[1000:<nil> 1001:20485]")
		equal(t, fmt.Sprint(f.dataFiles()[1].Partition()), "map[1000:DE]")
	})
}

func TestWhatIcebergCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)
	cfg.PartitionBy = []string{"day(at)", "bucket(4, ratio)"}

	f := openTable(t, cfg)

	for from, to := range map[string]string{
		"v Int64": "v Decimal(38,18)", "v Int32": "v Float64", "v Decimal(9,2)": "v Decimal(18,4)", "v Date32": "v DateTime64(6)",
		"v Map(Int32, Bool)": "v Map(Int64, Bool)", "v Tuple(a Bool)": "v Tuple(a Int32)", "v String": "at_day String", "v Bool": "_file Bool",
	} {
		if f.Allows(f.change(ddl.Rename, from, to)) == nil {
			t.Errorf("%s may become %s", from, to)
		}
	}

	wantBlocked(t, f.Apply(t.Context(), f.description, []ddl.Change{f.change(ddl.Add, "ratio Float64", "ratio Float64")}), "layout")

	for _, entries := range [][]string{{"bucket(16", "id)"}, {"bucket(0, id)"}, {"week(at)"}, {"day(2, at)"}, {"day(at)", "hour(at)"}, {""}} {
		if _, err := parsePartitionKeys(entries); err == nil {
			t.Errorf("partition_by %q was taken", entries)
		}
	}
}

func TestTheCatalogGetsCredentials(t *testing.T) {
	harness.Setenv(t, harness.S3(t).Env())

	for name, c := range map[string]struct {
		set  func(cfg *config.Iceberg, secret config.Secret)
		want string
	}{
		"token": {func(cfg *config.Iceberg, secret config.Secret) { cfg.Token = secret }, "Bearer right"},
		"OAuth": {func(cfg *config.Iceberg, secret config.Secret) { cfg.ClientID, cfg.ClientSecret = "app", secret }, "Bearer for-app-right"},
		"SigV4": {
			func(cfg *config.Iceberg, secret config.Secret) {
				cfg.SigV4 = &config.SigV4{Region: secret.Reveal(), Service: "glue"}
			},
			"/right/glue/aws4_request",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := throughProxy(t, func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
				switch {
				case strings.HasSuffix(r.URL.Path, "/oauth/tokens"):
					w.Header().Set("Content-Type", "application/json")
					fmt.Fprintf(w, `{"token_type":"bearer","access_token":"for-%s-%s"}`, r.FormValue("client_id"), r.FormValue("client_secret"))
				case strings.Contains(r.Header.Get("Authorization"), c.want):
					catalog.ServeHTTP(w, r)
				default:
					w.WriteHeader(http.StatusUnauthorized)
				}
			})

			c.set(&cfg, "wrong")
			_, err := openTable(t, cfg).Describe(t.Context())
			wantBlocked(t, err, "access_denied")

			c.set(&cfg, "right")
			f := newFixture(t, cfg, "id Int64")
			f.deliver(ids(0, 1)...)
			equal(t, f.values("id"), []string{"0"})
		})
	}
}
