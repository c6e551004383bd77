package iceberg

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"time"
	"unicode/utf8"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A transform appends the partition value for a value that is not null. Both are as a batch holds them.
// The library's transforms box each value, which is too slow for every row.
type transform func(dst, raw []byte) []byte

const microsPerHour = 3600 * 1_000_000

// compileTransform returns nil for a transform that sinkd does not know.
func compileTransform(t ice.Transform, source schema.Type) transform {
	switch t := t.(type) {
	case ice.IdentityTransform:
		return func(dst, raw []byte) []byte { return append(dst, raw...) }
	case ice.BucketTransform:
		return bucket(uint32(t.NumBuckets), source)
	case ice.TruncateTransform:
		return truncate(t.Width, source)
	case ice.HourTransform:
		return func(dst, raw []byte) []byte { return appendInt32(dst, floorDivide(lake.Signed(raw), microsPerHour)) }
	case ice.DayTransform:
		return func(dst, raw []byte) []byte { return appendInt32(dst, daysOf(raw)) }
	case ice.MonthTransform:
		return func(dst, raw []byte) []byte { return appendInt32(dst, monthsOf(raw)) }
	case ice.YearTransform:
		return func(dst, raw []byte) []byte { return appendInt32(dst, floorDivide(monthsOf(raw), 12)) }
	default:
		return nil
	}
}

func appendInt32(dst []byte, v int64) []byte { return binary.LittleEndian.AppendUint32(dst, uint32(v)) }

func floorDivide(v, by int64) int64 {
	if v%by < 0 {
		return v/by - 1
	}

	return v / by
}

// daysOf takes a date, which has four bytes, or a timestamp.
func daysOf(raw []byte) int64 {
	if len(raw) == 4 {
		return lake.Signed(raw)
	}

	return floorDivide(lake.Signed(raw), 24*microsPerHour)
}

func monthsOf(raw []byte) int64 {
	year, month, _ := time.Unix(daysOf(raw)*24*3600, 0).UTC().Date()
	return int64(year-1970)*12 + int64(month-1)
}

func bucket(buckets uint32, source schema.Type) transform {
	return func(dst, raw []byte) []byte {
		// The bytes to hash are put together at the end of dst.
		start := len(dst)
		switch source.Kind {
		case schema.Int, schema.Date32:
			dst = binary.LittleEndian.AppendUint64(dst, uint64(lake.Signed(raw)))
			raw = dst[start:]
		case schema.Decimal:
			dst = append(dst, raw...)
			slices.Reverse(dst[start:])
			raw = fewestBytes(dst[start:])
		default:
		}

		return appendInt32(dst[:start], int64(murmur3.Sum32(raw)&math.MaxInt32%buckets))
	}
}

// fewestBytes cuts the leading bytes of a big-endian number that only repeat its sign.
func fewestBytes(number []byte) []byte {
	for len(number) > 1 && number[0] == byte(int8(number[1])>>7) {
		number = number[1:]
	}

	return number
}

func truncate(width int, source schema.Type) transform {
	switch {
	case source.Content == schema.Binary:
		return func(dst, raw []byte) []byte { return append(dst, raw[:min(width, len(raw))]...) }
	case source.Kind == schema.String:
		return func(dst, raw []byte) []byte {
			end := 0
			for n := 0; n < width && end < len(raw); n++ {
				_, size := utf8.DecodeRune(raw[end:])
				end += size
			}

			return append(dst, raw[:end]...)
		}
	case source.Width() <= 8:
		return func(dst, raw []byte) []byte {
			truncated := floorDivide(lake.Signed(raw), int64(width)) * int64(width)
			return binary.LittleEndian.AppendUint64(dst, uint64(truncated))[:len(dst)+len(raw)]
		}
	default:
		return func(dst, raw []byte) []byte { return truncateWide(dst, raw, width) }
	}
}

// truncateWide takes a decimal of 16 bytes.
func truncateWide(dst, raw []byte, width int) []byte {
	v := unscaled(raw)
	v.Sub(v, new(big.Int).Mod(v, big.NewInt(int64(width))))

	low := new(big.Int).And(v, new(big.Int).SetUint64(math.MaxUint64)).Uint64()
	high := v.Rsh(v, 64).Int64()

	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, low), uint64(high))
}

func unscaled(raw []byte) *big.Int {
	if len(raw) <= 8 {
		return big.NewInt(lake.Signed(raw))
	}

	v := big.NewInt(lake.Signed(raw[8:]))

	return v.Add(v.Lsh(v, 64), new(big.Int).SetUint64(binary.LittleEndian.Uint64(raw)))
}
