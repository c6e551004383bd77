package sinktest

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

var cases = []struct {
	name string
	run  func(*fixture)
}{
	{"CreatesWhatItDescribes", createsWhatItDescribes},
	{"ShowsOnlyPublishedRows", showsOnlyPublishedRows},
	{"AppendsPartOfABatch", appendsPartOfABatch},
	{"KeepsToItsLimits", keepsToItsLimits},
	{"PublishesOnceHoweverOften", publishesOnceHoweverOften},
	{"FinishesAnAbandonedUnit", finishesAnAbandonedUnit},
	{"FenceAbandonsTheWrite", fenceAbandonsTheWrite},
	{"DiscardsWhatIsStaged", discardsWhatIsStaged},
	{"AddedColumnsCommute", addedColumnsCommute},
	{"StaleWideningUndoesNothing", staleWideningUndoesNothing},
}

func createsWhatItDescribes(f *fixture) {
	table := f.open()
	before := f.describe(table)
	if before.Exists || len(before.Columns.Fields()) > 0 {
		f.Fatalf("a missing table is described as %+v", before)
	}

	pair := schema.Type{Kind: schema.Tuple, Nullable: true, Fields: []schema.Field{{Name: "a", Type: integer}, {Name: "b", Type: optionalText}}}
	list := schema.ArrayOf(pair)
	list.Nullable = true

	changes := f.additions(table, append(startingColumns(),
		schema.Field{Name: "list", Type: list},
		schema.Field{Name: "map", Type: schema.MapOf(schema.Type{Kind: schema.String}, schema.Type{Kind: schema.Date32})},
		schema.Field{Name: "price", Type: schema.Type{Kind: schema.Decimal, Precision: 12, Scale: 2}, Aliases: []string{"cost"}},
	)...)

	for _, change := range changes {
		f.must(table.Allows(change))
	}

	if len(table.Statements(before, changes)) == 0 || f.describe(table).Exists {
		f.Fatal("Statements must say what Apply would do, and do nothing")
	}

	f.must(table.Apply(f.Context(), before, changes))
	f.must(table.Apply(f.Context(), before, changes))

	after := f.describe(f.open())
	if !after.Exists || !after.Managed || after.Caveat != "" {
		f.Fatalf("a created table is described as %+v", after)
	}

	got := slices.Clone(after.Columns.Fields())
	for i := range got {
		got[i].Key = false
	}

	if want := ddl.Apply(nil, changes); schema.New("", got).Fingerprint() != schema.New("", want).Fingerprint() {
		f.Fatalf("columns:\n got %+v\nwant %+v", got, want)
	}
}

func showsOnlyPublishedRows(f *fixture) {
	table := f.create()
	first := f.stage(table, newID(), span(0, 0, 10), span(1, 5, 15))
	defer first.Close()

	second := f.stage(table, newID(), span(0, 10, 20))
	defer second.Close()

	f.expect()
	f.must(first.Publish(f.Context(), sink.Attempt{}))
	f.expect(span(0, 0, 10), span(1, 5, 15))
	f.must(second.Publish(f.Context(), sink.Attempt{}))
	f.expect(span(0, 0, 20), span(1, 5, 15))
}

func appendsPartOfABatch(f *fixture) {
	table := f.create()
	layout := f.describe(table)

	whole := f.build(layout, span(0, 0, 30)).Batch
	defer whole.Release()

	unit := table.Begin(newID(), layout)
	defer unit.Close()

	f.must(unit.Append(f.Context(), batch.Rows{Batch: whole, From: 2, To: 9}))
	f.must(unit.Append(f.Context(), batch.Rows{Batch: whole, From: 12, To: 25}))
	f.must(unit.Stage(f.Context(), []sink.Span{span(0, 2, 25)}))
	f.must(unit.Publish(f.Context(), sink.Attempt{}))
	f.expect(span(0, 2, 9), span(0, 12, 25))
}

func keepsToItsLimits(f *fixture) {
	table := f.add(f.Open(10), startingColumns()...)
	layout := f.describe(table)

	rows := f.build(layout, span(0, 0, 30))
	defer rows.Batch.Release()

	unit := table.Begin(newID(), layout)
	defer unit.Close()

	if unit.Full() || unit.MaxAge() <= 0 {
		f.Fatalf("an empty unit: full %t, age limit %s", unit.Full(), unit.MaxAge())
	}

	for !unit.Full() {
		room := unit.Room(rows)
		if room < 1 || rows.From+room > 10 {
			f.Fatalf("with %d of 10 rows there is room for %d", rows.From, room)
		}

		f.must(unit.Append(f.Context(), batch.Rows{Batch: rows.Batch, From: rows.From, To: rows.From + room}))
		rows.From += room
	}

	if rows.From != 10 || unit.Room(rows) != 0 || unit.Size() <= 0 {
		f.Fatalf("full at %d rows and %d bytes, with room for %d", rows.From, unit.Size(), unit.Room(rows))
	}
}

func publishesOnceHoweverOften(f *fixture) {
	table, id := f.create(), newID()
	f.deliver(table, id, span(0, 0, 10), span(1, 0, 10))
	f.deliver(table, newID(), span(2, 0, 5))

	for range 2 {
		f.must(f.takeOver(id, span(0, 0, 10), span(1, 0, 10))())
	}

	f.expect(span(0, 0, 10), span(1, 0, 10), span(2, 0, 5))
}

func finishesAnAbandonedUnit(f *fixture) {
	id := newID()
	f.stage(f.create(), id, span(0, 0, 20)).Close()

	var owners errgroup.Group
	for _, finish := range []func() error{f.takeOver(id, span(0, 0, 20)), f.takeOver(id, span(0, 0, 20)), f.takeOver(id, span(0, 0, 20))} {
		owners.Go(finish)
	}

	f.must(owners.Wait())
	f.expect(span(0, 0, 20))
}

func fenceAbandonsTheWrite(f *fixture) {
	id, revoked := newID(), errors.New("revoked")
	unit := f.stage(f.create(), id, span(0, 0, 10))
	err := unit.Publish(f.Context(), sink.Attempt{Fence: func() error { return revoked }})
	unit.Close()

	if !errors.Is(err, revoked) {
		f.Fatalf("got %v, want the fence's error", err)
	}

	f.expect()
	f.must(f.takeOver(id, span(0, 0, 10))())
	f.expect(span(0, 0, 10))
}

func discardsWhatIsStaged(f *fixture) {
	table, abandoned := f.create(), newID()
	f.deliver(table, newID(), span(0, 0, 5))
	f.stage(table, abandoned, span(0, 5, 10)).Close()
	next := f.open()
	staged, err := next.Staged(f.Context())
	f.must(err)

	if slices.ContainsFunc(staged, func(id sink.UnitID) bool { return id != abandoned }) {
		f.Fatalf("staged: %v, but only %v was left", staged, abandoned)
	}

	for range 2 {
		f.must(next.Discard(f.Context(), abandoned))
	}

	staged, err = next.Staged(f.Context())
	f.must(err)

	if len(staged) > 0 {
		f.Fatalf("still staged: %v", staged)
	}

	f.expect(span(0, 0, 5))
}

func addedColumnsCommute(f *fixture) {
	a, b := f.create(), f.open()
	f.deliver(a, newID(), span(0, 0, 1))
	old := f.describe(b)
	city, town := schema.Field{Name: "city", Type: optionalText}, schema.Field{Name: "town", Type: optionalText}
	f.add(a, city)
	f.must(b.Apply(f.Context(), old, f.additions(b, town, city)))
	f.deliver(a, newID(), span(0, 1, 2))
	f.equal(f.rows("id", "city", "town"), []string{"0|<nil>|<nil>", "1|city '1' é|town '1' é"})
}

func staleWideningUndoesNothing(f *fixture) {
	a, b := f.create(), f.open()
	f.deliver(a, newID(), span(0, 0, 5))
	old, id := f.describe(a), f.column(a, "id")

	widen := func(table sink.Table, to schema.Type) error {
		return table.Apply(f.Context(), old, []ddl.Change{{Kind: ddl.Widen, From: id, To: schema.Field{Name: id.Name, Type: to}}})
	}

	for range 2 {
		f.must(widen(a, integer))
	}

	nullable := smallInteger
	nullable.Nullable = true

	if err := widen(b, nullable); err != nil && !errors.Is(err, sink.ErrStale) {
		f.Fatal(err)
	}

	if now := f.column(b, "id").Type; now.Size != integer.Size {
		f.Fatalf("id is %s again", now)
	}

	f.deliver(b, newID(), span(0, 1<<40, 1<<40+2))
	f.expect(span(0, 0, 5), span(0, 1<<40, 1<<40+2))
}
