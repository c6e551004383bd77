// Package source orders changes by where they happened in the source database.
package source

import "fmt"

// Point is a place in a database's log. Zero in either field means unknown.
type Point struct {
	// Position is PostgreSQL's LSN, Oracle's SCN, or what Binlog gives. It is stored data.
	Position uint64
	// Time is the source's clock, in Unix milliseconds.
	Time int64
}

// Binlog returns the position of an offset in a MySQL binlog file.
func Binlog(file, offset uint64) uint64 { return file<<40 | offset }

// skew is how far apart, in milliseconds, two times must be to overrule positions. Positions
// start again after a failover, and times are too coarse to order changes that are close.
const skew = 60_000

// Before reports whether p came before q.
func (p Point) Before(q Point) bool {
	positioned := p.Position != 0 && q.Position != 0
	if p.Time != 0 && q.Time != 0 && (!positioned || max(p.Time-q.Time, q.Time-p.Time) > skew) {
		return p.Time < q.Time
	}
	return p.Position < q.Position || p == Point{} && q != Point{}
}

// BeforeSQL is Before(q) as a ClickHouse condition on a position and a time in milliseconds.
func BeforeSQL(position, time string, q Point) string {
	byPosition := fmt.Sprintf("(%[1]s < %[3]d OR %[1]s = 0 AND %[2]s = 0)", position, time, q.Position)
	if q.Time == 0 {
		return byPosition
	}
	return fmt.Sprintf("if(%[2]s != 0 AND (%[1]s = 0 OR %[3]d = 0 OR abs(%[2]s - %[4]d) > %[5]d), %[2]s < %[4]d, %[6]s)",
		position, time, q.Position, q.Time, skew, byPosition)
}
