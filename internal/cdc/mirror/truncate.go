package mirror

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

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

// Mark is a truncate as a table remembers it.
type Mark struct {
	// Scope is the topicScope of the truncate's topic, or 0 if the table's rows name no topic.
	Scope uint32
	Truncate
}

// topicScope tells the topics of one table apart. It is stored data.
func topicScope(topic string) uint32 { return crc32.ChecksumIEEE([]byte(topic)) }

// Covers reports whether the mark applies to a topic's rows.
func (m Mark) Covers(topic string) bool { return m.Scope == 0 || m.Scope == topicScope(topic) }

func (u *Unit) scopeOf(topic string) uint32 {
	if !slices.ContainsFunc(u.layout.Columns.Fields(), func(f schema.Field) bool { return f.Role == schema.RoleTopic }) {
		return 0
	}

	return topicScope(topic)
}

// writeMarks adds the unit's marks to the table, and drops those that they supersede.
func (u *Unit) writeMarks(ctx context.Context) error {
	if len(u.marks) == 0 {
		return nil
	}

	stored, err := u.table.ReadMarks(ctx, u.layout)
	if err != nil {
		return err
	}

	all := slices.Concat(stored, u.marks)
	isSuperseded := func(mark Mark) bool {
		return slices.ContainsFunc(all, func(other Mark) bool { return other.Scope == mark.Scope && other.Supersedes(mark.Truncate) })
	}

	var add, drop []Mark
	for _, mark := range stored {
		if isSuperseded(mark) {
			drop = append(drop, mark)
		}
	}

	for _, mark := range u.marks {
		if !isSuperseded(mark) && !slices.Contains(stored, mark) && !slices.Contains(add, mark) {
			add = append(add, mark)
		}
	}

	if len(add)+len(drop) == 0 {
		return nil
	}

	return u.table.ChangeMarks(ctx, u.layout, add, drop)
}

// deleteLate marks as deleted the unit's rows that a truncate has removed. It reports whether there are any, and any that were live.
func (u *Unit) deleteLate(marks []Mark) (late, wereLive bool) {
	if u.layout.Position < 0 {
		return false, false
	}

	for _, mark := range marks {
		for _, run := range u.rows {
			b := run.Batch
			if !mark.Covers(b.Topic) {
				continue
			}

			for i := run.From; i < run.To; i++ {
				if mark.Removes(pointOf(b, i), versionOf(b, i)) {
					late = true
					wereLive = wereLive || !u.isDeleted(b, i)
					b.Columns[u.layout.Deleted].Data[i] = byte(u.layout.DeletedMark())
				}
			}
		}
	}

	return late, wereLive
}
