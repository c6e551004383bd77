package decode_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// sparseObject has some of the members of a Tuple, and now and then a value that refuses its record.
func sparseObject(random *rand.Rand, depth int) string {
	n := random.IntN(100)
	members := []string{
		fmt.Sprintf(`"n":%d`, n), fmt.Sprintf(`"w":%d`, n), fmt.Sprintf(`"s":"s%d"`, n), `"b":true`, `"e":"y"`,
		fmt.Sprintf(`"l":[{"n":%d},null,{}]`, n), fmt.Sprintf(`"m":{"k":%d}`, n), `"v":` + []string{"1", `{"n":2}`, "null"}[n%3],
	}

	if depth > 0 {
		members = append(members, `"t":`+sparseObject(random, depth-1))
	}

	if n < 5 {
		members = append(members, `"b":"neither"`)
	}

	random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })

	if n%4 == 0 {
		return "null"
	}

	return "{" + strings.Join(members[:random.IntN(len(members)+1)], ",") + "}"
}

func TestARowIsTheSameAmongSparseNeighbours(t *testing.T) {
	const members = "n Nullable(Int64), w Int128, s String, b Bool, e Enum16('x' = 300, 'y' = 301), " +
		"l Array(Tuple(n Int8)), m Map(String, Int8), v Variant(Int8, Tuple(n Int8))"

	m := newTable(t, fmt.Sprintf("t Tuple(%s, t Tuple(%[1]s, t Tuple(%[1]s)))", members), "")
	random := rand.New(rand.NewPCG(1, 2))

	records := make([]string, 150)
	for i := range records {
		records[i] = `{"t":` + sparseObject(random, 2) + "}"
	}

	for i, together := range m.deliver(segmentOf(records...)) {
		if alone := m.deliver(segmentOf(records[i]))[0]; together != alone {
			t.Fatalf("%s\n  gave %s\nalone %s", records[i], together, alone)
		}
	}
}
