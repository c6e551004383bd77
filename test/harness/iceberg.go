package harness

import (
	_ "embed" // for the launcher's source
	"flag"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const icebergVersion = "1.12.0"

//go:embed iceberg/RestCatalog.java
var icebergLauncher string

// IcebergServer is the REST catalog of Iceberg's Java library, which keeps its tables in the shared S3 server.
type IcebergServer struct {
	*Service
	// URL is the catalog's.
	URL string
	S3  *S3Server
}

var sharedIceberg = shared(NewIceberg)

// Iceberg returns the shared catalog.
func Iceberg(t testing.TB) *IcebergServer {
	t.Helper()

	server, err := sharedIceberg()
	Must(t, err)

	return server
}

func icebergClassPath() (string, error) {
	jars, err := mavenJars("iceberg",
		"org.apache.iceberg:iceberg-core:"+icebergVersion, "org.apache.iceberg:iceberg-core:"+icebergVersion+":tests",
		"org.apache.iceberg:iceberg-aws:"+icebergVersion, "org.apache.iceberg:iceberg-aws-bundle:"+icebergVersion,
		"org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.15", "org.xerial:sqlite-jdbc:3.54.1.0", "org.slf4j:slf4j-simple:2.0.17",
		"org.apache.hadoop:hadoop-client-api:"+hadoopVersion, "org.apache.hadoop:hadoop-client-runtime:"+hadoopVersion)
	if err != nil {
		return "", err
	}

	classes, err := compileJava("iceberg-launcher", "RestCatalog", icebergLauncher, jars)

	return jars + ":" + classes, err
}

// NewIceberg starts a catalog that the caller must Close.
func NewIceberg() (*IcebergServer, error) {
	classPath, err := icebergClassPath()
	if err != nil {
		return nil, err
	}

	s3, err := sharedS3()
	if err != nil {
		return nil, err
	}

	if err := s3.CreateBucket("warehouse"); err != nil {
		return nil, err
	}

	port, err := ReservePort()
	if err != nil {
		return nil, err
	}

	server := &IcebergServer{URL: "http://" + address(port), S3: s3}

	return server, launch("iceberg", func(s *Service) error {
		server.Service = s
		s.command = func() *exec.Cmd {
			return java(classPath)(s3.Env(), "RestCatalog", strconv.Itoa(port),
				"uri=jdbc:sqlite:"+s.path("catalog.db"), "clients=1", "jdbc.schema-version=V1", "warehouse=s3://warehouse/tables",
				"io-impl=org.apache.iceberg.aws.s3.S3FileIO", "s3.endpoint="+s3.Endpoint, "s3.path-style-access=true")
		}

		s.ready = server.createsTables

		return nil
	})
}

// createsTables also has the server load its classes, which on a busy machine takes longer than a client waits.
func (s *IcebergServer) createsTables() error {
	namespace := UniqueName("ready")
	if _, err := s.Request(http.MethodPost, "/namespaces", `{"namespace":["`+namespace+`"]}`); err != nil {
		return err
	}

	const table = `{"name":"t","schema":{"type":"struct","fields":[{"id":1,"name":"n","required":false,"type":"int"}]}}`

	_, err := s.Request(http.MethodPost, "/namespaces/"+namespace+"/tables", table)

	return err
}

// icebergConnectVersion is not kafkaVersion, because Iceberg's sink does not run on Connect 4.4.
const icebergConnectVersion = "4.3.1"

// NewConnect starts a worker with Iceberg's sink, which the caller must Close. It is for measuring, so it has Java's full compiler.
func (s *IcebergServer) NewConnect(kafkaAddr string) (*ConnectServer, error) {
	coordinates := []string{
		"org.apache.kafka:connect-runtime:" + icebergConnectVersion, "org.apache.kafka:connect-json:" + icebergConnectVersion, jvmLogger,
		"org.apache.hadoop:hadoop-client-api:" + hadoopVersion, "org.apache.hadoop:hadoop-client-runtime:" + hadoopVersion,
	}

	for _, module := range []string{"kafka-connect", "parquet", "aws", "aws-bundle"} {
		coordinates = append(coordinates, "org.apache.iceberg:iceberg-"+module+":"+icebergVersion)
	}

	jars, err := mavenJars("iceberg-connect", coordinates...)
	if err != nil {
		return nil, err
	}

	// A task hears of a commit only between polls, and a poll that finds no records lasts until the next flush of offsets.
	const properties = "offset.flush.interval.ms=1000\n"

	return startWorker(kafkaAddr, jars, properties, s.S3.Env(), "-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx2g")
}

// Request calls the catalog's REST API and returns the reply's body.
func (s *IcebergServer) Request(method, path, body string) (string, error) {
	return httpDo(method, s.URL+"/v1"+path, "application/json", body)
}

// RunPyIceberg is RunPython with pyiceberg, and with further variables as NAME=value.
func RunPyIceberg(t testing.TB, variables []string, script string, args ...string) string {
	t.Helper()

	python, err := pythonWith("pyiceberg", append([]string{"--only-binary=:all:", "pyiceberg==0.12.0"}, pythonPackages...)...)
	Must(t, err)

	return runScript(t, python, variables, script, args)
}

var withSpark = flag.Bool("spark", false, "also run the tests that need Spark")

// NeedSpark skips the test without the flag -spark.
func NeedSpark(t testing.TB) {
	t.Helper()

	if !*withSpark {
		t.Skip("Spark is slow; run make test-spark")
	}
}

// RunSpark runs a Python script that finds a session of Spark 3.5, with Iceberg's Java library, in the variable spark.
// Call NeedSpark first.
func RunSpark(t testing.TB, script string, args ...string) string {
	t.Helper()

	python, err := pythonWith("spark", "pyspark==3.5.6")
	Must(t, err)

	jars, err := mavenJars("iceberg-spark",
		"org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:"+icebergVersion, "org.apache.iceberg:iceberg-aws-bundle:"+icebergVersion)
	Must(t, err)

	const session = `
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config(map={
    "spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false",
    "spark.driver.extraClassPath": "JARS", "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "1",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
}).getOrCreate()
`

	variables := []string{
		"SPARK_LOCAL_IP=" + loopback, "PYSPARK_PYTHON=" + python, "PATH=" + filepath.Dir(python) + ":" + os.Getenv("PATH"),
		"TZ=UTC", "AWS_EC2_METADATA_DISABLED=true",
	}

	return runScript(t, python, variables, strings.Replace(session, "JARS", jars, 1)+script, args)
}

// ReadableDir returns a folder that ends with the test, and in which the server's icebergLocal() may read.
func (c *ClickHouseServer) ReadableDir(t testing.TB) string {
	t.Helper()

	dir, err := os.MkdirTemp(c.Dir, "lake-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	return dir
}
