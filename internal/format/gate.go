package format

import "github.com/sinkd/sinkd/pkg/batch"

// Gated is an appender that stands in front of a column's own, and has no interest in a value that the column stores exactly.
// While the gate is open, a walker may give one such value straight to the column. It must then shut the gate.
type Gated interface {
	Gate() (column batch.Appender, gate Gate)
}

// Gate opens once in each walk. The zero Gate is always open.
type Gate struct {
	// Walk is the number of the present walk, which rises. While it is 0, the gate is shut.
	Walk *uint64
	// ShutIn is the last walk in which the column got a value.
	ShutIn *uint64
}

// IsOpen reports whether the column has yet to get its value.
func (g *Gate) IsOpen() bool { return g.Walk == nil || *g.ShutIn < *g.Walk }

// Shut notes that the column has its value.
func (g *Gate) Shut() {
	if g.Walk != nil {
		*g.ShutIn = *g.Walk
	}
}
