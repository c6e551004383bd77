package iceberg

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/sinkd/sinkd/internal/config"
	jsonformat "github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) {
	// No test may find this machine's own credentials. Those for S3 are vended by the catalog.
	for _, name := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"} {
		_ = os.Setenv(name, os.DevNull)
	}

	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	harness.Main(m)
}

func must(t testing.TB, err error) {
	t.Helper()
	harness.Must(t, err)
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %.3000s\nwant %.3000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func wantBlocked(t testing.TB, err error, reason string) {
	t.Helper()
	if blocked, ok := errors.AsType[*sink.BlockedError](err); !ok || blocked.Reason != reason {
		t.Fatalf("got %v, want to be blocked by %s", err, reason)
	}
}

func settings(catalog string) config.Iceberg {
	return config.Iceberg{
		Catalog: config.URL(catalog), Table: "shop." + harness.UniqueName("t"), Compression: "zstd", MaxOpenFiles: 16,
		Rotate: config.Rotate{MaxRows: 1 << 20, MaxBytes: 128 << 20, MaxAge: time.Minute}, Maintenance: byHand(),
	}
}

// byHand keeps only the current snapshot, and starts no round by itself.
func byHand() *config.Maintenance {
	return &config.Maintenance{TargetBytes: 256 << 20, MaxSnapshots: 1000}
}

func inFolder(t *testing.T) config.Iceberg { return settings(t.TempDir()) }

func inREST(t *testing.T) config.Iceberg { return throughProxy(t, nil) }

var catalogs = map[string]func(*testing.T) config.Iceberg{"folder": inFolder, "REST": inREST}

// throughProxy puts a proxy before the real catalog, which vends the S3 server's credentials as a hosted catalog would.
// intercept, if not nil, gets each request and may pass it on.
func throughProxy(t *testing.T, intercept func(w http.ResponseWriter, r *http.Request, catalog http.Handler)) config.Iceberg {
	server := harness.Iceberg(t)

	target, err := url.Parse(server.URL)
	must(t, err)

	forward := httputil.NewSingleHostReverseProxy(target)
	vending := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		forward.ServeHTTP(answer, r)

		body := answer.Body.String()
		if strings.Contains(body, `"metadata-location"`) {
			body = fmt.Sprintf(`{"config":{"s3.endpoint":%q,"client.region":%q},"storage-credentials":[{"prefix":"s3://warehouse",`+
				`"config":{"s3.access-key-id":%q,"s3.secret-access-key":%q}}],%s`,
				server.S3.Endpoint, harness.S3Region, harness.S3AccessKey, harness.S3SecretKey, body[1:])
		}

		w.WriteHeader(answer.Code)
		_, _ = w.Write([]byte(body))
	})

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil {
			vending(w, r)
		} else {
			intercept(w, r, vending)
		}
	}))

	t.Cleanup(proxy.Close)

	return settings(proxy.URL)
}

// A fixture is one instance's view of a table.
type fixture struct {
	*Table
	t           testing.TB
	description sink.Description
	partition   int32
	offset      int64
}

func openTable(t testing.TB, cfg config.Iceberg) *fixture {
	t.Helper()

	s, err := Open(cfg, "sinkd-test", &watchedBudget{limit: 256 << 20}, nil, nil)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })

	table, err := s.Table(strings.Split(cfg.Table, ".")...)
	must(t, err)

	return &fixture{Table: table, t: t}
}

func newFixture(t testing.TB, cfg config.Iceberg, columns string) *fixture {
	t.Helper()

	f := openTable(t, cfg)
	f.add(columns)

	return f
}

// parseColumns makes a column whose name starts with "binary" hold bytes.
func parseColumns(t testing.TB, declaration string) []schema.Field {
	t.Helper()

	if declaration == "" {
		return nil
	}

	tuple, err := schema.ParseType("Tuple(" + declaration + ")")
	must(t, err)

	for i, f := range tuple.Fields {
		if strings.HasPrefix(f.Name, "binary") {
			tuple.Fields[i].Type.Content = schema.Binary
		}
	}

	return lake.Portable(tuple).Fields
}

func (f *fixture) add(columns string) {
	f.t.Helper()

	var changes []ddl.Change
	for _, column := range parseColumns(f.t, columns) {
		changes = append(changes, ddl.Change{Kind: ddl.Add, To: column})
	}

	f.apply(changes...)
}

func (f *fixture) change(kind ddl.Kind, from, to string) ddl.Change {
	return ddl.Change{Kind: kind, From: parseColumns(f.t, from)[0], To: parseColumns(f.t, to)[0]}
}

func (f *fixture) apply(changes ...ddl.Change) {
	f.t.Helper()

	must(f.t, f.Apply(f.t.Context(), f.description, changes))

	var err error
	f.description, err = f.Describe(f.t.Context())
	must(f.t, err)
}

// rows makes a batch of the next offsets from JSON records, by way of one Tuple of all the columns.
func (f *fixture) rows(records ...string) batch.Rows {
	f.t.Helper()

	record := schema.Type{Kind: schema.Tuple, Fields: slices.Clone(f.description.Columns.Fields())}
	for i, column := range record.Fields {
		if column.Type.Kind == schema.Unsupported { // a Tuple with such a member would take no record
			record.Fields[i].Type = schema.Type{Kind: schema.String}
		}
	}

	builder := batch.NewBuilder(schema.New("", []schema.Field{{Name: "record", Type: record}}), batch.Rules{})

	walker := (&jsonformat.Bare{MaxDepth: 64}).NewWalker()
	for _, text := range records {
		must(f.t, walker.Walk([]byte(text), builder.Column(0)))
		must(f.t, builder.EndRow(f.offset, 0))
		f.offset++
	}

	b, _ := builder.Seal()
	b.Topic, b.Partition, b.Columns = "events", f.partition, b.Columns[0].Children

	return batch.Rows{Batch: b, To: b.Len()}
}

func (f *fixture) stage(id string, records ...string) sink.Unit {
	f.t.Helper()

	u := f.Begin(sink.UnitID{ID: id}, f.description)
	f.t.Cleanup(u.Close)

	from := f.offset
	rows := f.rows(records...)
	must(f.t, u.Append(f.t.Context(), rows))
	rows.Batch.Release()
	must(f.t, u.Stage(f.t.Context(), []sink.Span{{Topic: "events", Partition: f.partition, From: from, To: f.offset}}))

	return u
}

func (f *fixture) deliver(records ...string) {
	f.t.Helper()

	u := f.stage(rand.Text(), records...)
	must(f.t, u.Publish(f.t.Context(), sink.Attempt{}))
	u.Close()
}

func (f *fixture) now() version {
	f.t.Helper()

	now, err := f.load(f.t.Context())
	must(f.t, err)

	return now
}

func (f *fixture) maintainNow() {
	f.t.Helper()

	_, err := f.Maintain(f.t.Context())
	must(f.t, err)
}

// dataFiles returns those of the current snapshot.
func (f *fixture) dataFiles() (files []ice.DataFile) {
	f.t.Helper()

	manifests, err := f.readManifestList(f.t.Context(), f.now().CurrentSnapshot())
	must(f.t, err)

	for _, manifest := range manifests {
		must(f.t, f.eachLiveEntry(f.t.Context(), manifest, func(entry ice.ManifestEntry) error {
			files = append(files, entry.DataFile())
			return nil
		}))
	}

	return files
}

// scan returns each row's values, as text, of the columns that are not nested.
func (f *fixture) scan() (rows []map[string]string) {
	f.t.Helper()

	columns := f.now().layout.columns
	isFlat := func(i int) bool { return len(columns.Fields()[i].Type.Fields) == 0 }

	must(f.t, f.ScanRows(f.t.Context(), columns, isFlat, func(b *batch.Batch) error {
		for n := range b.Len() {
			row := map[string]string{}
			for i, column := range columns.Fields() {
				values, width := &b.Columns[i], column.Type.Width()
				switch {
				case values.Len == 0 || values.Mark(n) != batch.Present:
				case width == 0:
					row[column.Name] = string(lake.AppendText(nil, &column.Type, values.Bytes(n)))
				default:
					row[column.Name] = string(lake.AppendText(nil, &column.Type, values.Data[n*width:][:width]))
				}
			}

			rows = append(rows, row)
		}

		return nil
	}))

	return rows
}

func (f *fixture) scanJSON() (lines []byte) {
	for _, row := range f.scan() {
		line, err := json.Marshal(row)
		must(f.t, err)

		lines = append(lines, line...)
	}

	return lines
}

// values returns every row's values of the columns, joined by spaces, and sorted.
func (f *fixture) values(columns ...string) (lines []string) {
	f.t.Helper()

	for _, row := range f.scan() {
		var values []string
		for _, column := range columns {
			values = append(values, row[column])
		}

		lines = append(lines, strings.Join(values, " "))
	}

	slices.Sort(lines)

	return lines
}

// numbered returns format filled in with each number of [from, to), sorted as text.
func numbered(format string, from, to int) (lines []string) {
	for n := from; n < to; n++ {
		lines = append(lines, fmt.Sprintf(format, n))
	}

	slices.Sort(lines)

	return lines
}

func ids(from, to int) []string { return numbered(`{"id":%d}`, from, to) }
