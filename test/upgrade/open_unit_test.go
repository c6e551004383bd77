package upgrade

import (
	"fmt"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

var destinations = []struct {
	name string
	open func(*testing.T, *harness.Broker) *pipeline
}{
	{"a created table", createdTable},
	{"a table with no position columns", tokenOnlyTable},
	{"a Parquet folder", parquetFolder},
	{"a mirror", mirror},
	{"a mirror with a truncate", truncatedMirror},
}

func TestTodaysBinaryFinishesTheReleasesOpenUnits(t *testing.T) { takeOverOpenUnits(t, release, today) }

func TestTheReleaseFinishesTodaysOpenUnitsAfterARollback(t *testing.T) {
	takeOverOpenUnits(t, today, release)
}

func takeOverOpenUnits(t *testing.T, killed, successor version) {
	for _, destination := range destinations {
		for _, point := range harness.CrashPoints {
			t.Run(fmt.Sprint(destination.name, ", ", point), func(t *testing.T) {
				t.Parallel()

				broker := harness.FakeKafka(t)
				p := destination.open(t, broker)
				config := instance{broker: broker, listen: harness.FreeAddr(t), id: "only", wait: "1m"}.config(t, p)
				args := []string{"run", "--until-caught-up", "-c", config}

				catchUp := func(v version) {
					if status := harness.Start(t, v.command(t, args...)).Wait(); status != 0 {
						t.Fatalf("%s exited with status %d", v.name, status)
					}
				}

				// The table, and the values that the open unit leaves unchanged, are of the killed binary's making.
				broker.ProduceRecords(p.next(300)...)
				catchUp(killed)

				p.upset()
				broker.ProduceRecords(p.next(200)...)
				broker.RunUntilCrash(killed.command(t, args...), p.group, point)

				harness.Eventually(t, func() error {
					if len(broker.OpenIntents(p.group, p.topic)) == 0 {
						return fmt.Errorf("%s left no unit open", killed.name)
					}

					return nil
				})

				// With more records, a unit that ignored the intent would end elsewhere.
				broker.ProduceRecords(p.next(50)...)
				catchUp(successor)
				harness.Must(t, p.compare())

				if open := broker.OpenIntents(p.group, p.topic); len(open) > 0 {
					t.Errorf("units are still open: %v", open)
				}
			})
		}
	}
}
