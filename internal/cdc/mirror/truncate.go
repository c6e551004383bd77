package mirror

import "fmt"

// Truncate is a TRUNCATE's place at the source, and its version, which is its place in Kafka. The zero value removes nothing.
type Truncate struct {
	At      Point
	Version uint64
}

// Removes reports whether a change came before the truncate. Kafka's order decides only where the source's points cannot.
func (t Truncate) Removes(at Point, version uint64) bool {
	if at != t.At && (at.Position != 0 && t.At.Position != 0 || at.Time != 0 && t.At.Time != 0) {
		return at.Before(t.At)
	}

	return version < t.Version
}

// Supersedes reports whether the truncate came after another.
func (t Truncate) Supersedes(other Truncate) bool { return t.Removes(other.At, other.Version) }

// RemovesSQL is Removes as a ClickHouse condition on a position, a time in milliseconds and a version.
func (t Truncate) RemovesSQL(position, time, version string) string {
	positioned := fmt.Sprintf("%s != 0 AND %d != 0", position, t.At.Position)
	return fmt.Sprintf("multiIf(%[1]s = %[4]d AND %[2]s = %[5]d, %[3]s < %[6]d, "+
		"%[2]s != 0 AND %[5]d != 0 AND (NOT (%[7]s) OR abs(%[2]s - %[5]d) > %[8]d), %[2]s < %[5]d, %[7]s, %[1]s < %[4]d, %[3]s < %[6]d)",
		position, time, version, t.At.Position, t.At.Time, t.Version, positioned, skew)
}
