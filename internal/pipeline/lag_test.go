package pipeline

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/metrics"
)

func TestLagAgesWhileItsRecordCannotBeFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := records.Partition{Topic: "t"}
		ends, failures := map[records.Partition]int64{p: 9}, consumer.PartitionsError{p: errors.New("no leader")}

		instruments, err := metrics.NewPipeline(prometheus.NewRegistry(), "p")
		if err != nil {
			t.Fatal(err)
		}

		l := &lane{metrics: instruments.Table("t")}
		l.progress.owned, l.progress.committed = []records.Partition{p}, map[records.Partition]int64{p: 4}
		l.sampleLag(ends, nil, nil)

		unfetched := func() {
			if wanted := l.sampleLag(ends, nil, nil); !slices.Equal(wanted, []position{{p, 4}}) {
				t.Errorf("the records to look at are %v", wanted)
			}
		}

		for i, look := range []func(){unfetched, unfetched, func() { l.sampleLag(nil, nil, failures) }, func() { l.noteNoAnswer(failures) }, unfetched} {
			time.Sleep(time.Second)
			look()

			if l.progress.LagSeconds != float64(i+1) {
				t.Errorf("after %d seconds the lag is %v", i+1, l.progress.LagSeconds)
			}
		}

		l.progress.committed[p] = 9
		l.sampleLag(ends, nil, nil)

		if l.progress.LagSeconds != 0 {
			t.Errorf("with all committed the lag is %v", l.progress.LagSeconds)
		}
	})
}
