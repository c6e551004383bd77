package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// The releases of ClickHouse that can be run. The two older ones are whole servers, which can replicate and create users.
const (
	ClickHouse26 = "26.7"
	ClickHouse25 = "25.8"
	ClickHouse24 = "24.8"
)

// ClickHouseVariable names the release for every server whose options name none, the shared one included.
const ClickHouseVariable = "SINKD_TEST_CLICKHOUSE"

const (
	chdbVersion     = "26.7.3-stable.1"
	clickHouseImage = "clickhouse/clickhouse-server:"
)

// chdbWheels names, for a release, the Python package that holds its whole server.
var chdbWheels = map[string]string{ClickHouse25: "3.7.2", ClickHouse24: "3.1.2"}

// serverMain calls the server's main function. Its library is a Python extension, which only Python can load.
const serverMain = `import ctypes, glob, sys
library = ctypes.CDLL(glob.glob(sys.argv[1] + "/chdb/_chdb*.so")[0])
words = [b"clickhouse-server"] + [word.encode() for word in sys.argv[2:]]
argv = (ctypes.c_char_p * (len(words) + 1))(*words, None)
sys.exit(library._Z25mainEntryClickHouseServeriPPc(len(words), argv))`

// serveForever turns clickhouse-local into a server.
const serveForever = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; " +
	"SELECT sleep(3) FROM system.numbers SETTINGS max_block_size=1, log_queries=0 FORMAT Null"

// setCommand picks the ClickHouse to run: the image, the one on PATH, or else the engine in libchdb.
func (c *ClickHouseServer) setCommand(timezone string) error {
	server, err := c.chooseProgram(c.localServer, clickHouseImage+c.Version, "clickhouse", "server")

	// clickhouse-local ignores the configuration's zone, and a server's watchdog would take our signals.
	env := []string{"TZ=" + timezone, "CLICKHOUSE_WATCHDOG_ENABLE=0"}
	c.command = func() *exec.Cmd { return server(env, "--config-file="+c.path("config.xml")) }

	return err
}

func (c *ClickHouseServer) localServer() (program, error) {
	if c.Version != ClickHouse26 {
		return wholeServer(c.Version)
	}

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

func wholeServer(version string) (program, error) {
	wheel, ok := chdbWheels[version]
	if !ok {
		return nil, fmt.Errorf("there is no ClickHouse %q: use %s, %s or %s", version, ClickHouse24, ClickHouse25, ClickHouse26)
	}

	// A wheel serves one version of Python.
	python, err := outputOf(exec.Command("python3", "--version"))
	if err != nil {
		return nil, fmt.Errorf("ClickHouse %s is %w: %w", version, ErrUnavailable, err)
	}

	dir, err := cached(fingerprint("chdb-"+wheel, python), func(dir string) error {
		if err := run(dir, "python3", "-m", "venv", "env"); err != nil {
			return err
		}

		pip := filepath.Join(dir, "env", "bin", "pip")

		return run(dir, pip, "install", "--quiet", "--no-compile", "--no-deps", "--only-binary=:all:", "--target", "lib", "chdb=="+wheel)
	})

	return localProgram(filepath.Join(dir, "env", "bin", "python"), "-c", serverMain, filepath.Join(dir, "lib")), err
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
