package projection

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/lake/pqread"
)

const seedColumns = "id Int64, flag Bool, name String, word String, ratio Float64, price Decimal(38,2), at DateTime64(6), key UUID, " +
	"list Array(Nullable(Int32)), pairs Map(String, Int64), inner Tuple(a Int32, b Array(String))"

// seeds are whole files, mostly uncompressed and with no checksums, so that damage reaches the decoders.
func seeds(t testing.TB) (files [][]byte) {
	type row struct {
		ID    int64            `parquet:"id,delta"`
		Flag  bool             `parquet:"flag"`
		Name  string           `parquet:"name,delta"`
		Word  string           `parquet:"word,dict,optional"`
		Ratio float64          `parquet:"ratio,split"`
		List  []int32          `parquet:"list,list"`
		Pairs map[string]int64 `parquet:"pairs"`
	}

	var rows []row
	var records []string
	for i := range 9 {
		rows = append(rows, row{int64(i * i), i%3 == 0, fmt.Sprint("name", i), "ab"[:i%3], float64(i) / 4, make([]int32, i%3), map[string]int64{"k": 1}})
		records = append(records, fmt.Sprintf(`{"id":%d,"flag":true,"name":"n","price":-1.5,"at":1e9,"key":"3210bc50-e007-42ce-a80f-ac08907677c6",`+
			`"list":[1,null],"pairs":{"k":2},"inner":{"a":1,"b":["x"]}}`, i), `{}`)
	}

	for i, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Uncompressed, &parquet.Zstd, &parquet.Gzip, &parquet.Lz4Raw} {
		var out bytes.Buffer
		must(t, parquet.Write(&out, rows, parquet.Compression(codec), parquet.DataPageVersion(1+i%2), parquet.MaxRowsPerRowGroup(5)))
		files = append(files, withoutChecksums(t, out.Bytes()))
	}

	return append(files, encode(t, columns(t, seedColumns), records...))
}

// readEveryWay prints a file and projects it. What is printed must be JSON.
func readEveryWay(t *testing.T, data []byte, printer *Printer, w *Worker, target *bind.Target) error {
	const maxRows = 1000

	file, err := pqread.Open(bytes.NewReader(data), int64(len(data)), 1<<20)
	if err != nil {
		return err
	}

	if rows, err := w.NewReader(Source{File: file}, target, 0, maxRows).Read(maxRows, 1<<30); err == nil {
		rows.Release()
	}

	var out bytes.Buffer
	printer.out = &out
	_, err = printer.Print(Source{File: file}, maxRows)

	for line := range bytes.Lines(out.Bytes()) {
		if !json.Valid(line) {
			t.Fatalf("printed %q", line)
		}
	}

	return err
}

func seedTarget(t testing.TB) *bind.Target {
	return targetOf(t, columns(t, seedColumns), config.Schema{})
}

func FuzzAnyFileIsReadOrRefused(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}

	target := seedTarget(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = readEveryWay(t, data, NewPrinter(io.Discard), newWorker(), target)
	})
}

func TestDamageNeverPanicsNorSpoilsTheNextFile(t *testing.T) {
	random, target, printer, w := rand.New(rand.NewPCG(3, 4)), seedTarget(t), NewPrinter(nil), newWorker()
	for _, seed := range seeds(t) {
		must(t, readEveryWay(t, seed, printer, w, target))

		want, refused := fmt.Sprint(printer.out), 0
		for range 1500 {
			data := bytes.Clone(seed)
			for range 1 + random.IntN(3) {
				data[random.IntN(len(data))] = []byte{0, 1, 0x7f, 0xff, byte(random.Uint32())}[random.IntN(5)]
			}

			if readEveryWay(t, data, printer, w, target) != nil {
				refused++
			}
		}

		must(t, readEveryWay(t, seed, printer, w, target))
		equal(t, fmt.Sprint(printer.out), want)

		if refused < 300 {
			t.Errorf("only %d damaged files were refused", refused)
		}
	}
}

// withoutChecksums zeroes the checksum in each page's header, keeping the header's length.
func withoutChecksums(t testing.TB, data []byte) []byte {
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	must(t, err)

	var starts []int64
	for _, index := range file.OffsetIndexes() {
		for _, page := range index.PageLocations {
			starts = append(starts, page.Offset)
		}
	}

	for _, start := range starts {
		// A header starts with four integers: the page's type, its two sizes and its checksum.
		field := data[start:]
		for range 3 {
			_, n := binary.Uvarint(field[1:])
			field = field[1+n:]
		}

		const nextInt32 = 0x15

		_, n := binary.Uvarint(field[1:])
		if field[0] == nextInt32 {
			copy(field[1:], append(bytes.Repeat([]byte{0x80}, n-1), 0))
		}
	}

	return data
}
