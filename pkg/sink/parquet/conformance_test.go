package parquet

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/sinktest"
	"github.com/sinkd/sinkd/test/harness"
)

func TestConformance(t *testing.T) {
	for name, newURL := range stores {
		t.Run(name, func(t *testing.T) {
			sinktest.Run(t, func(t *testing.T) sinktest.Destination {
				url := newURL(t)
				return sinktest.Destination{
					Open: func(maxRows int) sink.Table { return newFixture(t, url, Options{MaxRows: maxRows}, "").Table },
					Read: func() []byte { return readWithClickHouse(t, newFixture(t, url, Options{}, "").store) },
				}
			})
		})
	}
}

// readWithClickHouse reads a copy of each file by itself.
func readWithClickHouse(t *testing.T, store storage.Store) (lines []byte) {
	dir, server := t.TempDir(), harness.ClickHouse(t).Server
	for i, name := range storagetest.Names(t, store, "", storage.Deep) {
		if !strings.HasSuffix(name, ".parquet") {
			continue
		}

		data, err := storage.ReadFile(t.Context(), store, name)
		must(t, err)
		local := filepath.Join(dir, strconv.Itoa(i)+".parquet")
		must(t, os.WriteFile(local, data, 0o644))
		text, err := server.Text("", "SELECT * FROM file('"+local+"') FORMAT JSONEachRow")
		must(t, err)
		lines = append(lines, text...)
	}

	return lines
}
