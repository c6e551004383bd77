package soak

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// sample is an instance's metrics that have no labels.
type sample map[string]float64

func scrape(listen string) (sample, error) {
	response, err := (&http.Client{Timeout: 2 * time.Second}).Get("http://" + listen + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	values, lines := sample{}, bufio.NewScanner(response.Body)
	for lines.Scan() {
		name, text, _ := strings.Cut(lines.Text(), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil && !strings.Contains(name, "{") {
			values[name] = value
		}
	}

	return values, lines.Err()
}

// watch leaves out the moments at which the instance is frozen.
func watch(ctx context.Context, listen string) (samples []sample) {
	for ctx.Err() == nil {
		time.Sleep(3 * time.Second)
		if values, err := scrape(listen); err == nil {
			samples = append(samples, values)
		}
	}

	return samples
}

func (s *soak) expectEmptyBuffers(in *instance) {
	err := harness.Poll(func() error {
		values, err := scrape(in.listen)
		if held := values["sinkd_buffered_bytes"]; held != 0 {
			return fmt.Errorf("%v bytes are still counted as buffered", held)
		}

		return err
	})
	if err != nil {
		s.t.Error(err)
	}
}

// expectFlat compares the last quarter's medians with the second's. The first is for warming up.
func expectFlat(t *testing.T, samples []sample) {
	const fewest, growth = 100, 1.2
	if len(samples) < fewest {
		t.Logf("%d samples are too few to judge memory by", len(samples))
		return
	}

	for _, gauge := range []struct {
		name        string
		unit, noise float64
	}{
		{"go_goroutines", 1, 5}, {"process_open_fds", 1, 5},
		{"go_memstats_heap_inuse_bytes", 1 << 20, 4}, {"process_resident_memory_bytes", 1 << 20, 4},
	} {
		var medians [4]float64
		for quarter := range medians {
			var values []float64
			for _, s := range samples[quarter*len(samples)/4 : (quarter+1)*len(samples)/4] {
				values = append(values, s[gauge.name]/gauge.unit)
			}

			slices.Sort(values)
			medians[quarter] = values[len(values)/2]
		}

		t.Logf("%s / %.0f, median of each quarter: %.1f", gauge.name, gauge.unit, medians)

		if medians[3] > medians[1]*growth+gauge.noise {
			t.Errorf("%s grows", gauge.name)
		}
	}
}
