package harness

import (
	_ "embed" // for the launcher's source
	"errors"
	"fmt"
	"html"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"
)

const hadoopVersion = "3.5.0"

// HDFSUser is the superuser. Permissions are enforced for any other name.
const HDFSUser = "hdfs"

//go:embed hdfs/OneNode.java
var hdfsLauncher string

// HDFSServer is a name node with one data node.
type HDFSServer struct {
	*Service
	// Addr is the name node's host:port.
	Addr string
	// ConfDir holds core-site.xml and hdfs-site.xml.
	ConfDir string
}

var sharedHDFS = shared(NewHDFS)

// HDFS returns the shared server.
func HDFS(t testing.TB) *HDFSServer {
	t.Helper()

	server, err := sharedHDFS()
	Must(t, err)

	return server
}

// StartHDFS starts a server that ends with the test.
func StartHDFS(t testing.TB) *HDFSServer {
	t.Helper()

	server, err := NewHDFS()
	Must(t, err)
	closeWithTest(t, "HDFS", server)

	return server
}

// NewHDFS starts a server that the caller must Close.
func NewHDFS() (*HDFSServer, error) {
	jars, err := mavenJars("hadoop", "org.apache.hadoop:hadoop-client-minicluster:"+hadoopVersion,
		"org.apache.hadoop:hadoop-client-api:"+hadoopVersion, "org.apache.hadoop:hadoop-client-runtime:"+hadoopVersion, jvmLogger)
	if err != nil {
		return nil, err
	}

	classes, err := compileJava("hdfs-launcher", "OneNode", hdfsLauncher, jars)
	if err != nil {
		return nil, err
	}

	h := &HDFSServer{}

	return h, launch("hdfs", func(s *Service) error {
		h.Service, h.ConfDir = s, s.path("conf")
		s.command = func() *exec.Cmd {
			_ = os.Remove(s.path("ready")) // absent at the first start
			return java(jars+":"+classes)(h.Env(), "--add-opens=java.base/java.lang=ALL-UNNAMED", "OneNode", s.path("conf/core-site.xml"), s.path("conf/hdfs-site.xml"))
		}

		s.ready = func() error {
			_, err := os.Stat(s.path("ready"))
			return err
		}

		return h.writeConfig()
	})
}

// URL addresses an absolute path on this server.
func (h *HDFSServer) URL(path string) string { return "hdfs://" + h.Addr + path }

// Env returns the variables, as NAME=value, that point a Hadoop client at this server as its superuser.
func (h *HDFSServer) Env() []string {
	return []string{"HADOOP_CONF_DIR=" + h.ConfDir, "HADOOP_USER_NAME=" + HDFSUser}
}

func (h *HDFSServer) writeConfig() error {
	site := map[string]string{
		"dfs.replication":                                      "1",
		"dfs.namenode.name.dir":                                "file://" + h.path("name"),
		"dfs.datanode.data.dir":                                "file://" + h.path("data"),
		"dfs.datanode.hostname":                                loopback,
		"dfs.namenode.safemode.extension":                      "0",
		"dfs.namenode.edits.noeditlogchannelflush":             "true",
		"dfs.namenode.redundancy.considerLoad":                 "false",
		"dfs.namenode.datanode.registration.ip-hostname-check": "false",
	}

	for _, key := range []string{
		"dfs.namenode.rpc-address", "dfs.namenode.http-address", "dfs.datanode.address", "dfs.datanode.ipc.address", "dfs.datanode.http.address",
	} {
		port, err := ReservePort()
		if err != nil {
			return err
		}

		site[key] = address(port)
	}

	h.Addr = site["dfs.namenode.rpc-address"]
	core := map[string]string{"fs.defaultFS": h.URL(""), "hadoop.tmp.dir": h.path("tmp")}

	return errors.Join(os.Mkdir(h.ConfDir, 0o700), h.write("conf/core-site.xml", hadoopXML(core)), h.write("conf/hdfs-site.xml", hadoopXML(site)))
}

func hadoopXML(properties map[string]string) string {
	text := "<configuration>\n"
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", name, html.EscapeString(properties[name]))
	}

	return text + "</configuration>\n"
}
