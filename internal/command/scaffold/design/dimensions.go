package design

import (
	"fmt"
	"slices"
	"strings"
)

// chooseDimensions puts columns before the time in the sorting key where that pays: where other columns go with
// them, and so compress better. Each becomes required, so a small sample is not enough to tell.
func (d *designer) chooseDimensions() {
	const minRecords, maxDimensions = 1000, 3

	if d.target != ClickHouse || d.root.objects < minRecords || d.plan.Key.Period != Month {
		return
	}

	var chosen []*field
	var predicted []string

	candidates := d.dimensions()
	for n := 1; n <= min(len(candidates), maxDimensions); n++ {
		if names := d.predictedBy(candidates[:n]); len(names) > len(predicted) {
			chosen, predicted = candidates[:n], names
		}
	}

	for _, f := range chosen {
		d.plan.Key.Dimensions = append(d.plan.Key.Dimensions, f.name)
		reason := fmt.Sprintf("%d distinct values; in the table's key, so it is not Nullable", distinct(f.texts))
		d.add(f.name, choice{typ: "LowCardinality(String)", codec: codecPlain, reason: reason}, true)
	}

	if len(chosen) > 0 {
		d.groups = d.groupBy(chosen)
		d.plan.Key.Reason += "; the columns before it predict " + strings.Join(predicted[:min(len(predicted), 3)], ", ") + ", which saves space"
	}
}

// dimensions returns the fields that have one of a few texts in every record, those with the fewest first.
func (d *designer) dimensions() (found []*field) {
	const maxValues = 256

	values := map[*field]int{}
	for _, f := range d.root.members {
		if len(f.texts) != d.root.objects || !keyName.MatchString(f.name) || len(readTimes(f).nanos) > 0 {
			continue
		}

		values[f] = distinct(f.texts)
		if values[f] > 1 && values[f] <= maxValues && repeats(f.texts) {
			found = append(found, f)
		}
	}

	slices.SortStableFunc(found, func(a, b *field) int { return values[a] - values[b] })

	return found
}

// predictedBy names the other fields whose values would repeat from row to row far more often if sorted by these.
func (d *designer) predictedBy(dimensions []*field) (names []string) {
	const minGain = 0.5

	groups := d.groupBy(dimensions)

	oneGroup := make([]string, len(groups))
	for _, f := range d.root.members {
		values := f.texts
		if len(values) != len(groups) {
			values = f.numbers
		}

		if len(values) == len(groups) && !slices.Contains(dimensions, f) && repeatShare(values, groups)-repeatShare(values, oneGroup) >= minGain {
			names = append(names, f.name)
		}
	}

	return names
}

func (d *designer) groupBy(dimensions []*field) []string {
	groups := make([]string, d.root.objects)
	for row := range groups {
		for _, f := range dimensions {
			groups[row] += f.texts[row] + "\x00"
		}
	}

	return groups
}

// recursInKeyOrder reports whether most of a field's numbers have come before among the rows that the key puts together.
func (d *designer) recursInKeyOrder(f *field) bool {
	if d.groups == nil || len(f.numbers) != len(d.groups) {
		return false
	}

	pairs := map[[2]string]bool{}
	for row, number := range f.numbers {
		pairs[[2]string{d.groups[row], number}] = true
	}

	return 2*len(pairs) < len(f.numbers)
}

// repeatShare returns the share of rows whose value is that of the row before them in their group.
func repeatShare(values, groups []string) float64 {
	same := 0
	previous := map[string]string{}

	for row, value := range values {
		if last, ok := previous[groups[row]]; ok && last == value {
			same++
		}

		previous[groups[row]] = value
	}

	return float64(same) / float64(len(values))
}
