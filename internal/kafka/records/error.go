package records

import "fmt"

// Error is a failure that one record causes, and that would pass without it.
type Error struct {
	Partition Partition
	Offset    int64
	Err       error
}

func (e *Error) Error() string { return fmt.Sprintf("%s offset %d: %v", e.Partition, e.Offset, e.Err) }
func (e *Error) Unwrap() error { return e.Err }
