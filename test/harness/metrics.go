package harness

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Metric sums the series of a name whose labels hold all the given text. It is 0 while nothing answers at addr.
func Metric(addr, name string, labels ...string) float64 {
	page, _ := httpDo(http.MethodGet, "http://"+addr+"/metrics", "", "")

	var sum float64
	for line := range strings.Lines(page) {
		named := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		lacks := func(label string) bool { return !strings.Contains(line, label) }

		if named && !slices.ContainsFunc(labels, lacks) {
			fields := strings.Fields(line)
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}

	return sum
}
