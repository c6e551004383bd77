package storage

import (
	"strings"
	"sync"
	"time"
)

// Op is a sort of storage operation. Its names are metric labels and are stored in manifests.
type Op uint8

// Open counts as OpStat, Commit as an OpWrite of no bytes, and Abort as OpDelete.
const (
	OpCreate Op = iota
	OpWrite
	OpRead
	OpRename
	OpDelete
	OpList
	OpStat
	OpMkdir
	// NumOps bounds Op, for arrays and `for op := range NumOps`.
	NumOps
)

var opNames = [NumOps]string{"create", "write", "read", "rename", "delete", "list", "stat", "mkdir"}

func (o Op) String() string { return opNames[o] }

// Kind tells Parquet files from bookkeeping.
type Kind uint8

const (
	// Data is all that is not Meta.
	Data Kind = iota
	// Meta is what lies in MetaDir or in an Iceberg table's metadata folder, but for staged and Parquet files.
	Meta
	// NumKinds bounds Kind.
	NumKinds
)

var kindNames = [NumKinds]string{"data", "meta"}

func (k Kind) String() string { return kindNames[k] }

// kindOf returns the kind of a file or folder.
func kindOf(name string) Kind {
	if InMetaDir(name) && !strings.HasSuffix(name, StagedSuffix) {
		return Meta
	}

	dir, base := Split(name)
	if _, folder := Split(dir); folder == "metadata" && !strings.HasSuffix(base, ".parquet") {
		return Meta
	}

	return Data
}

// An Event is one operation attempted, whether or not it succeeded.
type Event struct {
	Op      Op
	Kind    Kind
	Bytes   int64
	Elapsed time.Duration
}

// A Cost totals the operations of one sort and kind. Its JSON form is stored in manifests.
type Cost struct {
	Op      string  `json:"op"`
	Kind    string  `json:"kind"`
	Count   int64   `json:"count"`
	Bytes   int64   `json:"bytes"`
	Seconds float64 `json:"seconds"`
}

// A Tally adds up events in constant space. The zero value is empty, and it is safe for
// concurrent use.
type Tally struct {
	mu     sync.Mutex
	totals [NumOps][NumKinds]total
}

type total struct {
	count, bytes int64
	elapsed      time.Duration
}

// Track returns a view of s whose operations, and no others, are added to the tally.
func (t *Tally) Track(s Store) Store { return Meter(s, t.Observe) }

// Observe adds one event.
func (t *Tally) Observe(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()

	sum := &t.totals[e.Op][e.Kind]
	sum.count++
	sum.bytes += e.Bytes
	sum.elapsed += e.Elapsed
}

// Take returns the costs since the last Take, leaving out operations that never ran.
func (t *Tally) Take() []Cost {
	t.mu.Lock()
	defer t.mu.Unlock()

	var costs []Cost
	for op := range NumOps {
		for kind := range NumKinds {
			if sum := t.totals[op][kind]; sum.count > 0 {
				costs = append(costs, Cost{op.String(), kind.String(), sum.count, sum.bytes, sum.elapsed.Seconds()})
			}
		}
	}

	clear(t.totals[:])

	return costs
}
