package clickhouse

import (
	"fmt"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// release is a server's year and month, such as 2408 for 24.8.
type release int

const (
	// minRelease is the oldest that is supported.
	minRelease release = 2408

	// The releases in which something that sinkd relies on came.
	tokenPerViewRelease  release = 2407
	jsonAsTextRelease    release = 2410
	checkGrantRelease    release = 2412
	farDatesRelease      release = 2508 // the oldest that has been seen to cast them rightly
	inputIsFreeRelease   release = 2605
	fullTimeRangeRelease release = 2607
)

// parseRelease takes a version that it cannot read for a very old one.
func parseRelease(version string) release {
	var year, month int
	_, _ = fmt.Sscanf(version, "%d.%d", &year, &month)

	return release(year*100 + month)
}

func (r release) String() string { return fmt.Sprintf("%d.%d", r/100, r%100) }

// caveat is empty for a supported release.
func (r release) caveat() string {
	if r >= minRelease {
		return ""
	}

	return fmt.Sprintf("ClickHouse %s is older than %s, and can repeat the rows of a partitioned table or lose those of a view "+
		"when an insert is sent again; upgrade it", r, minRelease)
}

// holds fails if the server cannot take the values of a column. No record is to blame for that.
func (t traits) holds(column schema.Field) error {
	if t.release >= jsonAsTextRelease || !containsKind(column.Type, schema.JSON) {
		return nil
	}

	return &sink.BlockedError{
		Reason: "server_version", Remedy: "upgrade it, or make the column a String",
		Err: fmt.Errorf("column %s is %s, which takes ClickHouse %s or later, and the server is %s",
			column.Name, column.Type, jsonAsTextRelease, t.release),
	}
}

// viewsKeepAll fails if the server would drop rows because two views insert into one table under one token.
func (s *snapshot) viewsKeepAll() error {
	if s.release >= tokenPerViewRelease {
		return nil
	}

	fed := map[tableName]bool{}
	for _, target := range s.viewTargets() {
		if fed[target.name] && target.window > 0 {
			return &sink.BlockedError{
				Reason: "server_version", Remedy: fmt.Sprintf("upgrade it to %s or later", minRelease),
				Err: fmt.Errorf("two views of %s feed %s, and ClickHouse %s would drop the rows of the second as repeats",
					s.name, target.name, s.release),
			}
		}

		fed[target.name] = true
	}

	return nil
}
