package format

import "github.com/sinkd/sinkd/pkg/batch"

// Gated is an appender that stands in front of a column's own, and has no interest in a value that the column stores exactly.
// While the gate is open, a walker may give one such value straight to the column. It must then shut the gate.
type Gated interface {
	Gate() (column batch.Appender, gate *Gate)
}

// Gate opens once in each walk.
type Gate struct {
	// Walk points to the number of the present walk, which rises. While it is 0, all gates are shut.
	Walk *uint64
	// ShutIn is the last walk in which the column got a value.
	ShutIn uint64
}

// IsOpen reports whether the column has yet to get its value.
func (g *Gate) IsOpen() bool { return g.ShutIn < *g.Walk }

// Shut notes that the column has its value.
func (g *Gate) Shut() { g.ShutIn = *g.Walk }
