package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// RaggedOverflow is the column that schema.overflow must name for Ragged.
const RaggedOverflow = "_rest"

const (
	raggedShapes     = 50
	raggedSections   = 20
	sectionsPerShape = 7
)

var link = kind{"String", func(b []byte, r *rand.Rand) []byte {
	return append(strconv.AppendUint(append(b, `"https://api.example.com/v3/objects/`...), r.Uint64()>>24, 36), '"')
}}

// member is a field of an object. One that the table lacks has no declaration.
type member struct {
	name string
	kind
}

func object(members ...member) kind {
	var declarations []string
	for _, m := range members {
		if m.declaration != "" {
			declarations = append(declarations, m.name+" "+m.declaration)
		}
	}

	return kind{"Tuple(" + strings.Join(declarations, ", ") + ")", func(b []byte, r *rand.Rand) []byte {
		for i, m := range members {
			b = append(b, "{,"[min(i, 1)], '"')
			b = m.appendValue(append(append(b, m.name...), `":`...), r)
		}

		return append(b, '}')
	}}
}

// mostlyInteger is an integer that is a text in one record of ten.
var mostlyInteger = kind{"Nullable(Int64)", func(b []byte, r *rand.Rand) []byte {
	if r.IntN(10) == 0 {
		return append(b, `"unknown"`...)
	}

	return integer.appendValue(b, r)
}}

var raggedSection = object(
	member{"id", integer}, member{"name", text}, member{"url", link}, member{"state", nullable(text)}, member{"status", mostlyInteger},
	member{"created_at", instant}, member{"draft", boolean}, member{"score", float}, member{"note", kind{"", text.appendValue}},
	member{"owner", object(
		member{"id", integer}, member{"login", text}, member{"url", link}, member{"rank", kind{"", integer.appendValue}},
	)},
	member{"labels", array(object(member{"id", integer}, member{"name", text}, member{"default", boolean}))},
)

// Ragged has events of about 3 KB, in 50 shapes that each have 7 of 20 nested objects. A tenth of the values have
// no column or do not fit theirs.
func Ragged(seed uint64) Workload {
	declarations := []string{"id UInt64", "event LowCardinality(String)"}

	keys := make([]string, raggedSections)
	for i := range keys {
		name := fmt.Sprintf("section_%02d", i)
		declarations, keys[i] = append(declarations, name+" "+raggedSection.declaration), `,"`+name+`":`
	}

	shapes := make([][]int, raggedShapes)
	for i := range shapes {
		shapes[i] = newRandom(0, uint64(i)).Perm(raggedSections)[:sectionsPerShape]
	}

	columns := strings.Join(append(declarations, RaggedOverflow+" String"), ", ")

	return Workload{Name: "ragged", Columns: columns, Append: func(dst []byte, id uint64) []byte {
		random := newRandom(seed, id)
		shape := random.IntN(raggedShapes)

		dst = fmt.Appendf(dst, `{"id":%d,"event":"event_%02d"`, id, shape)
		for _, section := range shapes[shape] {
			dst = raggedSection.appendValue(append(dst, keys[section]...), random)
		}

		return append(dst, '}')
	}}
}
