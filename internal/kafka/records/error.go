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

// UnreadableError says that the records at offsets [From, To) cannot be taken out of their batch. Those from To on may be.
type UnreadableError struct {
	From, To int64
	Err      error
}

func (e *UnreadableError) Error() string { return e.Err.Error() }
func (e *UnreadableError) Unwrap() error { return e.Err }

func unreadable(p Partition, from, to int64, cause error) *Error {
	return &Error{Partition: p, Offset: from, Err: &UnreadableError{From: from, To: to, Err: cause}}
}
