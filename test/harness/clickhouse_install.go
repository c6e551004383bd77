package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const (
	chdbVersion     = "26.7.3-stable.1"
	clickHouseImage = "clickhouse/clickhouse-server:26.7"
)

// serveForever turns clickhouse-local into a server.
const serveForever = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; " +
	"SELECT sleep(3) FROM system.numbers SETTINGS max_block_size=1, log_queries=0 FORMAT Null"

// setCommand picks the ClickHouse to run: the image, the one on PATH, or else the engine in libchdb.
func (c *ClickHouseServer) setCommand(timezone string) error {
	server, err := c.chooseProgram(c.localServer, clickHouseImage, "clickhouse", "server")

	// clickhouse-local ignores the configuration's zone, and a server's watchdog would take our signals.
	env := []string{"TZ=" + timezone, "CLICKHOUSE_WATCHDOG_ENABLE=0"}
	c.command = func() *exec.Cmd { return server(env, "--config-file="+c.path("config.xml")) }

	return err
}

func (c *ClickHouseServer) localServer() (program, error) {
	if path, err := exec.LookPath("clickhouse"); err == nil {
		return localProgram(path, "server"), nil
	}

	library, err := libchdb()
	if err != nil {
		return nil, err
	}

	host, err := helperProgram("chdbhost")

	port, relay := c.tcpPort, []string(nil)
	if err == nil && !c.direct {
		port, err = ReservePort()
		relay = []string{"--relay", c.TCPAddr, address(port)}
	}

	return localProgram(host, append(relay, library, "--path="+c.path("data"), "--listen_host="+loopback,
		fmt.Sprint("--tcp_port=", port), fmt.Sprint("--http_port=", c.httpPort), "--query", serveForever)...), err
}

func libchdb() (string, error) {
	platform, ok := map[string]string{
		"linux/amd64":  "linux-x64-gnu",
		"linux/arm64":  "linux-arm64-gnu",
		"darwin/amd64": "darwin-x64",
		"darwin/arm64": "darwin-arm64",
	}[runtime.GOOS+"/"+runtime.GOARCH]
	if !ok {
		return "", fmt.Errorf("libchdb is %w on this platform: put clickhouse on PATH", ErrUnavailable)
	}

	dir, err := cached("chdb-"+chdbVersion, func(dir string) error {
		if err := run(dir, "npm", "pack", "--silent", "@chdb/lib-"+platform+"@"+chdbVersion); err != nil {
			return err
		}

		archive := filepath.Join(dir, "chdb-lib-"+platform+"-"+chdbVersion+".tgz")
		defer os.Remove(archive)

		return run(dir, "tar", "xzf", archive, "--strip-components=1")
	})

	return filepath.Join(dir, "libchdb.so"), err
}
