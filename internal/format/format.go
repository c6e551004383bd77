// Package format is the contract between decoding and the encodings of a Kafka message.
package format

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Format is one encoding, configured for one pipeline. It is safe for
// concurrent use, and parses each schema once for all of its readers.
type Format interface {
	NewReader() Reader
}

// Reader serves one goroutine, so that its usual path takes no lock.
type Reader interface {
	// Open returns the shape of a message, and the part of it for that shape's
	// walkers. Messages of one schema give the same, comparable, Shape.
	// An error makes the record bad, unless it is an *OutageError.
	Open(ctx context.Context, message []byte, from *Origin) (Shape, []byte, error)
}

// Origin says where a message comes from. A reader does not keep it.
type Origin struct {
	Topic string
	// Record is the record whose value or key the message is. It may be nil.
	Record *records.Record
	IsKey  bool
}

// HasHeaders reports whether the message's record has any header.
func (o *Origin) HasHeaders() bool { return o.Record != nil && o.Record.HasHeaders() }

// Shape is one record schema. It is safe for concurrent use.
type Shape interface {
	// Schema returns the record's fields, or nil if only values can tell.
	Schema() *schema.Schema
	// NewWalker returns a walker for one goroutine.
	NewWalker() Walker
}

// Walker reads messages of one shape.
type Walker interface {
	// Walk gives a message to an appender as one value: an object, if it is a
	// record. It allocates nothing while it is given the same appender. An error
	// from the appender is returned as it is.
	Walk(body []byte, into batch.Appender) error
}

// IsSame is == for the hot path. It compares the words of two interfaces, which saves a call, and must be given no other type.
// It may report false for equal values that are not pointers, so it suits only a check of a cache.
func IsSame[Interface comparable](a, b Interface) bool {
	type words struct{ table, data unsafe.Pointer }
	return *(*words)(unsafe.Pointer(&a)) == *(*words)(unsafe.Pointer(&b))
}

// OutageError is a failure that says nothing about the record, such as that of a schema registry.
type OutageError struct {
	Err error
	// Denied is set if waiting will not help, as with a wrong password.
	Denied bool
}

func (e *OutageError) Error() string { return e.Err.Error() }
func (e *OutageError) Unwrap() error { return e.Err }

// ErrNoRow says that a record gives no row, as when it is null.
var ErrNoRow = errors.New("the record is null")

// TooDeep returns the error for a record that passes limits.max_depth.
func TooDeep(maxDepth int) error {
	return fmt.Errorf("the record is nested deeper than %d levels; raise limits.max_depth to accept it", maxDepth)
}
