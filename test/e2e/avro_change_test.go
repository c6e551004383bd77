package e2e

import (
	"fmt"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestBothSinksFollowChangesInsideStructs(t *testing.T) {
	t.Parallel()
	r := newFormatRig(t)
	const fields = `{"name":"id","type":"int"},{"name":"home","type":{"type":"record","name":"Home","fields":[{"name":"city","type":"string"}%s]}},
		{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[{"name":"qty","type":%q}]}}}%s`

	old := r.avroWriter(fmt.Sprintf(fields, "", "int", ""))
	next := r.avroWriter(fmt.Sprintf(fields, `,{"name":"zip","type":"int"}`, "long", `,{"name":"rank","type":"int","default":3}`))
	old(`{"id":1,"home":{"city":"Oslo"},"items":[{"qty":1}]}`)
	next(`{"id":2,"home":{"city":"Lima","zip":7},"items":[{"qty":4294967301}],"rank":8}`)
	old(`{"id":3,"home":{"city":"Bern"},"items":[]}`)

	r.runOnce(0, "format: avro")
	r.expect("SELECT toString(tuple(id, home, items, rank)) FROM t ORDER BY id",
		"(1,('Oslo',NULL),[(1)],3)", "(2,('Lima',7),[(4294967301)],8)", "(3,('Bern',NULL),[],3)")

	dir := t.TempDir()
	r.group += "-files"
	r.runOnce(0, "format: avro", fmt.Sprintf("parquet: {url: %q, partition_by: [id]}", dir))

	// This is the recipe in docs/parquet.md.
	got := harness.RunPython(t, `
import sys, pyarrow as pa, pyarrow.dataset as ds
files = ds.dataset(sys.argv[1], partitioning="hive")
schemas = [files.schema] + [part.physical_schema for part in files.get_fragments()]
schema = pa.unify_schemas(schemas, promote_options="permissive")
for row in ds.dataset(sys.argv[1], schema=schema, partitioning="hive").to_table().sort_by("id").to_pylist():
    print(row["id"], *row["home"].values(), [item["qty"] for item in row["items"]], row["rank"])`, dir)

	// Files have no defaults.
	if want := "1 Oslo None [1] None\n2 Lima 7 [4294967301] 8\n3 Bern None [] None\n"; got != want {
		t.Errorf("the files hold\n%swant\n%s", got, want)
	}
}

func TestEverNewSchemaIDsStopAtTheColumnCap(t *testing.T) {
	t.Parallel()

	r := newFormatRig(t)
	for i := range 6 {
		r.avroWriter(fmt.Sprintf(`{"name":"f%d","type":"int"}`, i))(fmt.Sprintf(`{"f%d":%d}`, i, i+1))
	}

	r.avroWriter(`{"name":"f0","type":"int","doc":"another id"}`)(`{"f0":9}`)
	r.runOnce(0, "format: avro", "schema: {max_columns: 7}", r.deadLetterKey())
	r.expect("SELECT * EXCEPT (_topic, _partition, _offset, _timestamp) FROM t ORDER BY _offset", "1|0|0", "0|2|0", "0|0|3", "9|0|0")
	r.expectReasons("schema.max_columns", "schema.max_columns", "schema.max_columns")
}
