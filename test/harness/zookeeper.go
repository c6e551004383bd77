package harness

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"
)

const zooKeeperVersion = "3.9.6"

// The log is not synced: tests kill the process, and never the machine.
const zooKeeperProperties = `dataDir=%s
clientPortAddress=%s
clientPort=%d
tickTime=500
maxSessionTimeout=60000
maxClientCnxns=0
forceSync=no
preAllocSize=1024
admin.enableServer=false
4lw.commands.whitelist=srvr
`

// ZooKeeperServer is a one-node ZooKeeper, which ClickHouse's replicas take for their Keeper.
type ZooKeeperServer struct {
	*Service

	port int
}

// NewZooKeeper starts a server that the caller must Close.
func NewZooKeeper() (*ZooKeeperServer, error) {
	z := &ZooKeeperServer{}
	if err := reservePorts(&z.port); err != nil {
		return nil, err
	}

	return z, launch("zookeeper", func(s *Service) error {
		z.Service = s
		s.ready = z.serves

		// ZooKeeper leaves these two libraries to whoever runs it.
		jars, err := mavenJars("zookeeper", "org.apache.zookeeper:zookeeper:"+zooKeeperVersion,
			"io.dropwizard.metrics:metrics-core:4.2.40", "org.xerial.snappy:snappy-java:1.1.10.7")
		if err != nil {
			return err
		}

		s.command = func() *exec.Cmd {
			return java(jars)(nil, "-Dlogback.configurationFile="+s.path("logback.xml"),
				"org.apache.zookeeper.server.ZooKeeperServerMain", s.path("zoo.cfg"))
		}

		return errors.Join(
			s.write("logback.xml", `<configuration><root level="off"/></configuration>`),
			s.write("zoo.cfg", fmt.Sprintf(zooKeeperProperties, s.path("data"), loopback, z.port)))
	})
}

func (z *ZooKeeperServer) serves() error {
	conn, err := net.Dial("tcp", address(z.port))
	if err != nil {
		return err
	}
	defer conn.Close()

	// A starting server may accept a connection and never answer on it.
	_ = conn.SetDeadline(time.Now().Add(3 * time.Second))

	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}

	reply, err := io.ReadAll(conn)
	if !strings.Contains(string(reply), "Mode: standalone") {
		return errors.Join(err, fmt.Errorf("ZooKeeper says %q", reply))
	}

	return nil
}
