package metrics_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sinkd/sinkd/pkg/metrics"
)

// A pipeline's series live in the registry that it is given.
func ExampleNewPipeline() {
	registry := prometheus.NewRegistry()

	pipeline, err := metrics.NewPipeline(registry, "orders")
	if err != nil {
		log.Fatal(err)
	}
	defer pipeline.Close()

	table := pipeline.Table("shop.orders")
	table.Records(metrics.Committed, 998)
	table.Records(metrics.DeadLetter, 2)

	families, _ := registry.Gather() // fails only if series contradict each other
	for _, family := range families {
		if family.GetName() != "sinkd_records_total" {
			continue
		}

		for _, series := range family.GetMetric() {
			outcome, count := series.GetLabel()[0], series.GetCounter().GetValue()
			if count > 0 {
				fmt.Printf("%s=%s: %v\n", outcome.GetName(), outcome.GetValue(), count)
			}
		}
	}

	// Output:
	// outcome=committed: 998
	// outcome=dead_letter: 2
}
