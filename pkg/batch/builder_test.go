package batch_test

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/test/harness"
)

func newBuilder(t *testing.T, typ string, rules batch.Rules) *batch.Builder {
	t.Helper()
	return batch.NewBuilder(schema.New("", []schema.Field{{Name: "r", Type: parse(t, typ)}}), rules)
}

func TestValuesKeepTheirKindsInsideAVariant(t *testing.T) {
	give := func(to batch.Appender) []func() error {
		return []func() error{
			func() error { return to.Bytes([]byte("abc")) },
			func() error { return to.Text([]byte("\xff")) },
			func() error { return to.Time(1769860800123, batch.Millis) },
			func() error { return to.Time(20000, batch.Days) },
			func() error { return to.Clock(1500, batch.Millis) },
			func() error { return to.Decimal(-110, 2) },
			func() error { return to.Float(float64(float32(0.1)), 32) },
			func() error { return to.Float(math.Inf(1), 64) },
			func() error { return to.Number([]byte("18446744073709551615")) },
			func() error { return to.Bool(true) },
			func() error { return to.Int(-1) },
			to.Null,
		}
	}

	// stored gives a column [{"k": value}].
	stored := func(typ string, value int) batch.Column {
		b := newBuilder(t, typ, batch.Rules{})
		list := b.Column(0)
		harness.Must(t, list.BeginList())

		object, err := list.Element()
		harness.Must(t, errors.Join(err, object.BeginObject()))

		member, _, err := object.Member([]byte("k"))
		harness.Must(t, errors.Join(err, give(member)[value](), object.EndObject(), list.EndList(), b.EndRow(0, 0)))

		sealed, _ := b.Seal()

		return sealed.Columns[0]
	}

	for _, typ := range []string{"Array(Map(String, String))", "Array(Map(String, Dynamic))"} {
		for value := range give(new(batch.Refuser)) {
			got, want := stored("Variant("+typ+", Int64)", value).Children[0].Children, stored(typ, value).Children
			if !reflect.DeepEqual(got, want) {
				t.Errorf("value %d in %s: got %v, want %v", value, typ, got, want)
			}
		}
	}
}

func TestClampsOfRemovedRowsAreNotCounted(t *testing.T) {
	b := newBuilder(t, "Int8", batch.Rules{Clamp: true})
	for range 3 {
		harness.Must(t, errors.Join(b.Column(0).Int(300), b.EndRow(0, 0)))
	}

	b.RollbackTo(1)

	if _, clamped := b.Seal(); clamped != 1 {
		t.Errorf("%d clamps in one row", clamped)
	}
}
