package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	wideColumns = 100
	wideDepth   = 6
)

// kind is a ClickHouse type with a generator of its JSON values.
type kind struct {
	declaration string
	appendValue func(dst []byte, random *rand.Rand) []byte
}

var (
	integer = kind{"Int64", func(b []byte, r *rand.Rand) []byte { return strconv.AppendInt(b, r.Int64N(2e9)-1e9, 10) }}
	float   = kind{"Float64", func(b []byte, r *rand.Rand) []byte {
		return strconv.AppendFloat(b, float64(r.IntN(1e6))/8, 'f', -1, 64)
	}}
	boolean = kind{"Bool", func(b []byte, r *rand.Rand) []byte { return strconv.AppendBool(b, r.IntN(2) == 0) }}
	text    = kind{"String", func(b []byte, r *rand.Rand) []byte {
		return append(strconv.AppendUint(append(b, `"v-`...), r.Uint64()>>16, 36), '"')
	}}
	instant = kind{"DateTime64(3)", func(b []byte, r *rand.Rand) []byte {
		return time.UnixMilli(1767225600000+r.Int64N(1e10)).UTC().AppendFormat(b, `"2006-01-02T15:04:05.000Z"`)
	}}
)

func nullable(of kind) kind {
	return kind{"Nullable(" + of.declaration + ")", func(b []byte, r *rand.Rand) []byte {
		if r.IntN(4) == 0 {
			return append(b, "null"...)
		}

		return of.appendValue(b, r)
	}}
}

func array(of kind) kind {
	return kind{"Array(" + of.declaration + ")", func(b []byte, r *rand.Rand) []byte {
		b = append(b, '[')
		for i := range r.IntN(4) {
			if i > 0 {
				b = append(b, ',')
			}

			b = of.appendValue(b, r)
		}

		return append(b, ']')
	}}
}

// nested is an object that holds objects down to that depth.
func nested(depth int) kind {
	if depth == 0 {
		return text
	}

	child := nested(depth - 1)
	return kind{"Tuple(n Int64, child " + child.declaration + ")", func(b []byte, r *rand.Rand) []byte {
		b = integer.appendValue(append(b, `{"n":`...), r)
		return append(child.appendValue(append(b, `,"child":`...), r), '}')
	}}
}

// Wide has 100 columns of mixed types, four of them objects nested to depth 6.
func Wide(seed uint64) Workload {
	flat := []kind{integer, text, float, boolean, instant, nullable(text), nullable(integer), array(integer)}
	declarations := []string{"id UInt64"}
	var keys []string

	var kinds []kind
	for i := 1; i < wideColumns; i++ {
		k := flat[i%len(flat)]
		if i%20 == 0 {
			k = nested(wideDepth)
		}

		name := fmt.Sprintf("field_%02d", i)
		declarations, keys, kinds = append(declarations, name+" "+k.declaration), append(keys, `,"`+name+`":`), append(kinds, k)
	}

	return Workload{Name: "wide", Columns: strings.Join(declarations, ", "), Append: func(dst []byte, id uint64) []byte {
		random := newRandom(seed, id)
		dst = strconv.AppendUint(append(dst, `{"id":`...), id, 10)
		for i, k := range kinds {
			dst = k.appendValue(append(dst, keys[i]...), random)
		}

		return append(dst, '}')
	}}
}
