package e2e

import (
	"strings"
	"testing"
)

func TestPortableParquetRefusesWhatWouldBreakTheFolder(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, t.TempDir(), 1)
	keys := []string{r.sink("types: portable, partition_by: [dt=day(_timestamp)]"), r.deadLetterKey()}

	r.produce(0, `{"id":0,"price":10,"level":"a"}`)
	r.runOnce(0, keys...)

	r.produce(0,
		`{"id":1,"price":10.5}`,
		`{"id":2,"price":0.0012345678901234567}`,
		`{"id":3,"level":"b","Level":"c"}`,
		`{"id":4,"deep":`+strings.Repeat("[", 50)+"1"+strings.Repeat("]", 50)+`}`,
		`{"id":5,"_partition":7}`,
		`{"id":6,"price":11.0,"Level":"d","big":18446744073709551615}`)

	r.runOnce(0, keys...)

	r.expectValues([]string{"0 10 a NULL 0 0", "6 11 d 18446744073709551615 0 6"},
		"id", "price", "level", "big", "_kafka_partition", "_kafka_offset")

	if letters := r.kafka.ReadTopic(r.topic + ".dead"); len(letters) != 5 {
		t.Errorf("%d dead letters, want 5", len(letters))
	}
}

func TestPortableParquetOverflowsANameThatDiffersOnlyInCase(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, t.TempDir(), 1)
	keys := []string{r.sink("types: portable"), "schema: {overflow: _rest, columns: {level: String}}"}

	r.produce(0, `{"id":0,"Id":1,"Level":"b","level":"a","user":{"n":2,"N":3},"_Kafka_Offset":7,"_REST":8}`)
	r.runOnce(0, keys...)

	r.produce(0, `{"id":1,"new":4,"NEW":5,"user":{"m":6,"M":7}}`)
	r.runOnce(0, keys...)

	r.expectValues([]string{
		`0 a 2 NULL NULL 0 {"Id":1,"Level":"b","user":{"N":3},"_Kafka_Offset":7,"_REST":8}`,
		`1 NULL NULL 6 4 1 {"NEW":5,"user":{"M":7}}`,
	}, "id", "level", "user.n", "user.m", "new", "_kafka_offset", "_rest")
}
