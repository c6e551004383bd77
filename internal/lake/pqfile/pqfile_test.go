package pqfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

func eachSeed(seeds uint64, test func(seed uint64, r *rand.Rand)) {
	for seed := range seeds {
		test(seed, rand.New(rand.NewPCG(seed, 0)))
	}
}

// randomValues returns values of width bytes, or of any length if that is 0. Most bytes are alike, so that values share prefixes.
func randomValues(r *rand.Rand, count, width int) [][]byte {
	values := make([][]byte, count)
	for i := range values {
		length := width
		if width == 0 {
			length = r.IntN(41)
		}

		values[i] = make([]byte, length)
		for range min(length, 2) {
			values[i][r.IntN(length)] = byte(r.Uint32())
		}
	}

	return values
}

func plainOf(values [][]byte, width int) (plain []byte) {
	for _, value := range values {
		if width == 0 {
			plain = appendByteArray(plain, value)
		} else {
			plain = append(plain, value...)
		}
	}

	return plain
}

func draw(r *rand.Rand, from [][]byte, count int) [][]byte {
	values := make([][]byte, count)
	for i := range values {
		values[i] = from[r.IntN(len(from))]
	}

	return values
}

// indexPage gives the dictionary spare capacity that is not zero.
func indexPage(d *dictionary, values [][]byte, width int) (indexes []int32, ok bool) {
	plain := plainOf(values, width)
	plain = append(plain, bytes.Repeat([]byte{0xff}, keyBytes)...)[:len(plain)]
	indexes = make([]int32, len(values))

	return indexes, d.index(indexes, plain, width)
}

func TestADictionaryNumbersValuesAsAMapDoes(t *testing.T) {
	var d dictionary

	eachSeed(60, func(seed uint64, r *rand.Rand) {
		d.reset()

		width := []int{0, 4, 8}[seed%3]
		numbers, entries := map[string]int32{}, [][]byte(nil)

		for page := 0; page < 4 && !d.closed; page++ {
			values := draw(r, randomValues(r, 1<<r.IntN(12), width), 1+r.IntN(2000))

			indexes, ok := indexPage(&d, values, width)
			for i := 0; ok && i < len(values); i++ {
				if _, known := numbers[string(values[i])]; !known {
					numbers[string(values[i])], entries = int32(len(entries)), append(entries, values[i])
				}

				if indexes[i] != numbers[string(values[i])] {
					t.Fatalf("seed %d: %x has the number %d, want %d", seed, values[i], indexes[i], numbers[string(values[i])])
				}
			}

			if len(d.entries) != len(entries) || !bytes.Equal(d.plain, plainOf(entries, width)) {
				t.Fatalf("seed %d: the entries are wrong after page %d", seed, page)
			}
		}
	})
}

func TestADictionaryIsKeptOnlyForValuesThatRepeat(t *testing.T) {
	eachSeed(5, func(seed uint64, r *rand.Rand) {
		for distinct, want := range map[uint32]bool{1: true, 500: true, 1 << 20: false} {
			values := make([][]byte, 5000)
			for i := range values {
				values[i] = binary.LittleEndian.AppendUint32(nil, r.Uint32N(distinct))
			}

			var d dictionary

			_, kept := indexPage(&d, values, 4)
			if kept != want {
				t.Errorf("seed %d: with %d distinct values, kept is %t", seed, distinct, kept)
			}
		}
	})
}

func TestBoundsOfBytesAreTheLeastAndTheGreatest(t *testing.T) {
	signed := func(a, b []byte) int {
		return bytes.Compare(append([]byte{a[0] ^ 0x80}, a[1:]...), append([]byte{b[0] ^ 0x80}, b[1:]...))
	}

	eachSeed(600, func(seed uint64, r *rand.Rand) {
		e, compare := encoding{order: byBytes}, bytes.Compare
		if seed%2 == 0 {
			e, compare = encoding{order: bySignedBytes, plainWidth: 1 + r.IntN(16)}, signed
		}

		var b bounds

		values := randomValues(r, 1+r.IntN(12), e.plainWidth)
		for page := range slices.Chunk(values, 5) {
			b.include(&e, plainOf(page, e.plainWidth))
		}

		if !bytes.Equal(b.least, slices.MinFunc(values, compare)) || !bytes.Equal(b.greatest, slices.MaxFunc(values, compare)) {
			t.Fatalf("seed %d: the bounds of %x are %x and %x", seed, values, b.least, b.greatest)
		}
	})
}

func textColumn(values [][]byte) batch.Column {
	c := batch.Column{Len: len(values)}
	for _, value := range values {
		c.Data = append(c.Data, value...)
		c.Ends = append(c.Ends, uint32(len(c.Data)))
	}

	return c
}

func TestByteArraysAreCopiedAsOneByOne(t *testing.T) {
	eachSeed(200, func(seed uint64, r *rand.Rand) {
		values := randomValues(r, 1+r.IntN(20), 0)
		column, from := textColumn(values), r.IntN(len(values))
		to := from + r.IntN(len(values)-from+1)

		got := appendByteArrays(plainOf(values[:from], 0), &column, from, to)
		if !bytes.Equal(got, plainOf(values[:to], 0)) {
			t.Fatalf("seed %d: %x became %x", seed, values[:to], got)
		}
	})
}

// randomColumn returns text in lists that are depth deep, of which some are empty and some null.
func randomColumn(r *rand.Rand, slots, depth int) batch.Column {
	if depth == 0 {
		return textColumn(draw(r, randomValues(r, 1<<r.IntN(14), 0), slots))
	}

	c, elements := batch.Column{Len: slots}, 0
	for range slots {
		mark := batch.Null
		if r.IntN(5) > 0 {
			mark, elements = batch.Present, elements+r.IntN(4)
		}

		c.Marks, c.Ends = append(c.Marks, mark), append(c.Ends, uint32(elements))
	}

	c.Children = []batch.Column{randomColumn(r, elements, depth-1)}

	return c
}

func layoutOf(t *testing.T, types ...string) *Layout {
	var fields []schema.Field
	for i, name := range types {
		parsed, err := schema.ParseType(name)
		if err != nil {
			t.Fatal(err)
		}

		fields = append(fields, schema.Field{Name: fmt.Sprint("c", i), Type: parsed})
	}

	return NewLayout(fields)
}

func TestFlatListsAreShreddedAsAnyOthers(t *testing.T) {
	eachSeed(100, func(seed uint64, r *rand.Rand) {
		depth, rows := 1+r.IntN(2), 1+r.IntN(30)
		layout := layoutOf(t, []string{"Array(String)", "Array(Array(String))"}[depth-1])

		b := &batch.Batch{Columns: []batch.Column{randomColumn(r, rows, depth)}}
		runs := []batch.Rows{{Batch: b, From: r.IntN(rows), To: rows}, {Batch: b, To: rows}}

		var fast, general page
		fast.gather(&layout.leaves[0], runs)

		// Elements that have marks take the general path.
		elements := &b.Columns[0]
		for range depth {
			elements = &elements.Children[0]
		}

		elements.Marks = slices.Repeat([]batch.Mark{batch.Present}, elements.Len)
		general.gather(&layout.leaves[0], runs)

		if !reflect.DeepEqual(fast, general) {
			t.Fatalf("seed %d:\ngot  %v\nwant %v", seed, fast, general)
		}
	})
}

func TestAFileIsTheSameOnAnyNumberOfCores(t *testing.T) {
	const columns, rows = 16, minValuesPerCore / 4

	layout, r := layoutOf(t, slices.Repeat([]string{"String", "Array(String)"}, columns/2)...), rand.New(rand.NewPCG(1, 0))

	b := new(batch.Batch)
	for i := range columns {
		b.Columns = append(b.Columns, randomColumn(r, rows, i%2))
	}

	write := func() []byte {
		pool, err := NewPool("snappy")
		must(err)

		f := NewFile(layout, pool)
		for range 2 {
			f.AddPage([]batch.Rows{{Batch: b, To: rows}})
		}

		var out bytes.Buffer
		_, err = f.Finish(&out)
		must(err)

		return out.Bytes()
	}

	onAllCores := write()

	spare := int64(runtime.GOMAXPROCS(0) - 1)
	if !spareCores.TryAcquire(spare) {
		t.Fatal("a core was not given back")
	}

	defer spareCores.Release(spare)

	if !bytes.Equal(write(), onAllCores) {
		t.Fatal("the files differ")
	}
}
