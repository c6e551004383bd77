package harness_test

import (
	"net/http"
	"testing"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/sinkd/sinkd/test/harness"
)

func TestS3KeepsObjectsOverARestart(t *testing.T) {
	t.Parallel()
	server := harness.StartS3(t)
	object := "/" + server.Bucket(t) + "/dt=1/a.txt"
	_, err := server.Request(http.MethodPut, object, "kept")
	harness.Must(t, err)
	server.Stop()
	harness.Must(t, server.Start())
	_, err = server.Request(http.MethodPut, object+".next", "other")
	harness.Must(t, err)
	text, err := server.Request(http.MethodGet, object, "")
	harness.Must(t, err)
	equal(t, text, "kept")

	unsigned, err := http.Get(server.Endpoint + object)
	harness.Must(t, err)
	defer unsigned.Body.Close()

	equal(t, unsigned.StatusCode, http.StatusForbidden)
}

func TestHDFSKeepsFilesOverARestart(t *testing.T) {
	t.Parallel()
	server := harness.StartHDFS(t)
	connect := func() *hdfs.Client {
		conf, err := hadoopconf.Load(server.ConfDir)
		harness.Must(t, err)
		options := hdfs.ClientOptionsFromConf(conf)
		options.User = harness.HDFSUser
		client, err := hdfs.NewClient(options)
		harness.Must(t, err)
		t.Cleanup(func() { client.Close() })

		return client
	}

	file, err := connect().Create("/a.txt")
	harness.Must(t, err)
	_, err = file.Write([]byte("kept"))
	harness.Must(t, err)
	harness.Eventually(t, file.Close) // it fails until the data node has reported the block
	server.Stop()
	harness.Must(t, server.Start())
	text, err := connect().ReadFile("/a.txt")
	harness.Must(t, err)
	equal(t, string(text), "kept")
}

func TestPythonHasBothParquetReaders(t *testing.T) {
	t.Parallel()
	equal(t, harness.RunPython(t, `
import sys, duckdb, pyarrow, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table({"n": [4, 5]}), sys.argv[1])
print(duckdb.read_parquet(sys.argv[1]).fetchall())`, t.TempDir()+"/a.parquet"), "[(4,), (5,)]\n")
}
