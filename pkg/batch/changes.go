package batch

// Changes is what a batch of change data holds besides its values.
type Changes struct {
	// The indexes of the columns with a row's version, its delete mark, and its
	// position and time at the source. The last two are -1 if the table lacks them.
	Version, Deleted, Position, Time int
	// Key has the indexes of the columns that tell rows apart, or none if the table keeps every change.
	Key []int
	// Transformed is set if a delete may stand for a row that was filtered out, and an unchanged value may be a computed one.
	Transformed bool

	// Truncates are the rows that are not stored, but remove those that came before them at the source.
	Truncates []int
	// Unchanged is in the order of the rows.
	Unchanged []Unchanged
}

// Unchanged is a row that has no values for some columns, which keep those of the change before.
type Unchanged struct {
	Row     int
	Columns []int
	// Moved is set if the change before was under another key: the delete at the same source position.
	Moved bool
}
