package mirror

// Point is a place in a database's log. Zero in either field means unknown.
type Point struct {
	// Position is PostgreSQL's LSN, Oracle's SCN, or what Binlog gives. It is stored data.
	Position uint64
	// Time is the source's clock, in Unix milliseconds.
	Time int64
}

// Binlog returns the position of an offset in a MySQL binlog file.
func Binlog(file, offset uint64) uint64 { return file<<40 | offset }

// Skew is how far apart, in milliseconds, two times must be to overrule positions. Positions
// start again after a failover, and times are too coarse to order changes that are close.
const Skew = 60_000

// Before reports whether p came before q.
func (p Point) Before(q Point) bool {
	positioned := p.Position != 0 && q.Position != 0
	if p.Time != 0 && q.Time != 0 && (!positioned || max(p.Time-q.Time, q.Time-p.Time) > Skew) {
		return p.Time < q.Time
	}

	return p.Position < q.Position || p == Point{} && q != Point{}
}
