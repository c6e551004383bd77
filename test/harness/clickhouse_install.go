package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const chdbVersion = "26.7.3-stable.1"

// serveForever turns clickhouse-local into a server.
const serveForever = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; " +
	"SELECT sleep(3) FROM system.numbers SETTINGS max_block_size=1, log_queries=0 FORMAT Null"

// setCommand picks the ClickHouse to run: the one on PATH, or else the engine in libchdb.
func (c *ClickHouseServer) setCommand(timezone string) error {
	config := "--config-file=" + c.path("config.xml")
	if program, err := exec.LookPath("clickhouse"); err == nil {
		c.command = func() *exec.Cmd {
			cmd := exec.Command(program, "server", config)
			cmd.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0") // a watchdog would take our signals
			return cmd
		}
		return nil
	}
	library, err := libchdb()
	if err != nil {
		return err
	}
	host, err := helperProgram("chdbhost")
	if err != nil {
		return err
	}
	c.command = func() *exec.Cmd {
		cmd := exec.Command(host, library, config, "--path="+c.path("data"), "--listen_host="+loopback,
			fmt.Sprint("--tcp_port=", c.tcpPort), fmt.Sprint("--http_port=", c.httpPort), "--query", serveForever)
		cmd.Env = append(os.Environ(), "TZ="+timezone) // clickhouse-local ignores the configuration's zone
		return cmd
	}
	return nil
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
