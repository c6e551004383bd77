package design

import (
	"regexp"
	"slices"
	"strings"
)

// Key is the time that a table is sorted and partitioned by.
type Key struct {
	Column string
	// Path is the field that fills the column. It is empty if no field will do, and the column is Kafka's timestamp.
	Path string
	// Reason completes "Column is ...".
	Reason string
	Period Period
	// Dimensions are the columns that come before the time in the sorting key.
	Dimensions []string
}

// Period is the span of time that one partition holds.
type Period uint8

// The periods. Whole means that the times are spread too widely to partition by.
const (
	Month Period = iota
	Year
	Whole
)

// candidate is a field that is a time in every sampled record.
type candidate struct {
	path  []string
	field *field
	times times
}

var (
	// keyName matches the names that can stand in an expression, a path and a folder's key with no escapes.
	keyName       = regexp.MustCompile(`^[\pL_@][\pL\pN_@-]*$`)
	eventTimeName = regexp.MustCompile(`(?i)^[@_]*(ts|at|time|timestamp|datetime|date)$|event|occurred|created`)
	otherTimeName = regexp.MustCompile(`(?i)birth|born|dob$|expir|until|deadline|due`)
)

func (d *designer) candidates(f *field, path []string) (found []candidate) {
	for _, member := range f.members {
		if member.count() != d.root.objects || !keyName.MatchString(member.name) || otherTimeName.MatchString(member.name) {
			continue
		}

		inner := append(slices.Clone(path), member.name)
		if member.objects == member.count() {
			found = append(found, d.candidates(member, inner)...)
			continue
		}

		c := candidate{inner, member, readTimes(member)}
		if len(c.times.nanos) == member.count() && d.suits(c) {
			found = append(found, c)
		}
	}

	return found
}

// suits leaves out a nested time that is in no order, which is some other thing's, such as when the user signed up.
// Files need the order in any case, as each day that a unit touches is a file.
func (d *designer) suits(c candidate) bool {
	return followsOrder(c.times.nanos) || len(c.path) == 1 && d.target == ClickHouse
}

// rank is highest for the time that is most likely the event's own.
func (c candidate) rank() (rank int) {
	for _, sign := range []bool{followsOrder(c.times.nanos), len(c.path) == 1, c.times.hasClock, eventTimeName.MatchString(c.field.name)} {
		rank *= 2
		if sign {
			rank++
		}
	}

	return rank
}

func (d *designer) chooseKey() {
	candidates := d.candidates(d.root, nil)
	if len(candidates) == 0 {
		d.plan.Key = Key{Column: d.freeName("_timestamp"), Reason: "Kafka's timestamp, as no field gives the time of every sampled record"}
		return
	}

	best := slices.MaxFunc(candidates, func(a, b candidate) int { return a.rank() - b.rank() })
	path := strings.Join(best.path, ".")

	key := Key{Column: path, Path: path, Reason: "a time in every sampled record", Period: periodFor(best.times.years())}
	if followsOrder(best.times.nanos) {
		key.Reason += ", which follows their order"
	}

	// A lake's folders can go by a nested field as it is, and a row with no time has a folder too.
	if d.target == ClickHouse {
		if len(best.path) > 1 {
			key.Column = d.freeName(strings.Join(best.path, "_"))
		}

		d.keyField = best.field
		d.add(key.Column, choice{typ: d.keyType(best), codec: codecDelta, reason: "the table's key, so it is not Nullable"}, true)
	}

	d.plan.Key = key
}

// keyType keeps nanoseconds if a schema declares them, though the sample may show none.
func (d *designer) keyType(key candidate) string {
	if declared, ok := d.declaredType(key.path); ok {
		key.times.digits = max(key.times.digits, min(declared.Scale, 9))
	}

	return key.times.columnType()
}

// periodFor keeps the partitions to some dozens, as one insert may touch them all.
func periodFor(years float64) Period {
	switch {
	case years <= 5:
		return Month
	case years <= 50:
		return Year
	default:
		return Whole
	}
}
