package clickhouse

import "testing"

func TestARehearsalReachesNothingOutsideTheServer(t *testing.T) {
	for engine, want := range map[string]string{
		"MergeTree ORDER BY (a)":                                       "MergeTree ORDER BY (a)",
		"ReplicatedMergeTree ORDER BY (a)":                             "MergeTree ORDER BY (a)",
		"ReplicatedReplacingMergeTree('/t/{shard}', '{replica}', a) X": "ReplacingMergeTree(a) X",
		"SharedSummingMergeTree((a, b)) X":                             "SummingMergeTree((a, b)) X",
		"URL('http://localhost/', CSV) COMMENT 'x'":                    "Null",
	} {
		got := standAlone("CREATE TABLE IF NOT EXISTS `d`.`t(` ON CLUSTER 'c' (`ENGINE` UInt8) ENGINE = " + engine)
		if got != "(`ENGINE` UInt8) ENGINE = "+want {
			t.Errorf("%s: %s", engine, got)
		}
	}
}
