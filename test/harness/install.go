package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"

// Servers in tests are short-lived, so a cheap start matters more than peak speed.
var jvmFlags = []string{
	"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
	"-Xms192m", "-Xmx768m", "-Djava.net.preferIPv4Stack=true", "-Duser.timezone=UTC",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
}

const jvmLogger = "org.slf4j:slf4j-simple:1.7.36"

// mavenJars returns a class path with the jars of the group:artifact:version[:classifier] coordinates and of all they need.
func mavenJars(name string, coordinates ...string) (string, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("%s is %w: install Java 17 or later: %w", name, ErrUnavailable, err)
	}

	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>sinkd</groupId><artifactId>jars</artifactId><version>0</version><dependencies>\n"
	for _, coordinate := range coordinates {
		part := strings.Split(coordinate, ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>", part[0], part[1], part[2])

		if len(part) > 3 {
			pom += "<classifier>" + part[3] + "</classifier>"
		}

		pom += "</dependency>\n"
	}

	pom += "</dependencies></project>\n"
	dir, err := cached(fingerprint(name, pom), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o600); err != nil {
			return err
		}

		return run(dir, "mvn", "--batch-mode", "--quiet", copyDependencies, "-DoutputDirectory=lib", "-DincludeScope=runtime")
	})

	return filepath.Join(dir, "lib", "*"), err
}

// compileJava returns the folder that holds the class of that source.
func compileJava(name, class, source, jars string) (string, error) {
	return cached(fingerprint(name, jars+source), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, class+".java"), []byte(source), 0o600); err != nil {
			return err
		}

		return run(dir, "javac", "-proc:none", "--release", "17", "-cp", jars, class+".java")
	})
}

func java(classPath string) program { return localProgram("java", javaArguments(classPath)...) }

func javaArguments(classPath string) []string {
	return slices.Concat(jvmFlags, []string{"-cp", classPath})
}

// condaPackages names the conda-forge package of each program.
var condaPackages = map[string]string{
	"helm":     "kubernetes-helm=4.2.0",
	"kinit":    "krb5=1.21.3",
	"mysqld":   "mysql-server=9.6.0",
	"postgres": "postgresql",
	"weed":     "seaweedfs=4.18",
}

// Tool returns the path of a program such as promtool, prometheus or helm.
func Tool(t testing.TB, name string) string {
	t.Helper()

	path, err := FindTool(name)
	Must(t, err)

	return path
}

// FindTool looks for a program on PATH, and otherwise fetches it into the cache.
func FindTool(name string) (string, error) {
	if err := refuseIfShort(); err != nil {
		return "", err
	}

	path, err := exec.LookPath(name)
	if err == nil {
		return path, nil
	}

	if name == "prometheus" || name == "promtool" {
		return prometheusProgram(name)
	}

	if _, known := condaPackages[name]; !known {
		return "", fmt.Errorf("%s is %w: %w", name, ErrUnavailable, err)
	}

	return condaProgram(name)
}

// prometheusProgram unpacks the distribution's package, because conda-forge's lacks promtool.
// Installing it would need root, and would start a server.
func prometheusProgram(name string) (string, error) {
	const unpack = `apt-get download prometheus $(apt-cache pkgnames promtool)
		for deb in *.deb; do dpkg-deb --extract "$deb" .; rm "$deb"; done`
	dir, err := cached("prometheus-deb", func(dir string) error { return run(dir, "sh", "-ec", unpack) })

	return filepath.Join(dir, "usr", "bin", name), err
}

func condaProgram(name string) (string, error) {
	spec := condaPackages[name]
	dir, err := cached(strings.ReplaceAll(spec, "=", "-"), func(dir string) error {
		return run(dir, "micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", spec)
	})

	return filepath.Join(dir, "env", "bin", name), err
}

var pythonPackages = []string{"pyarrow==26.0.1", "duckdb==2.0.0"}

// Python returns the path of an interpreter that has pyarrow and duckdb.
func Python(t testing.TB) string {
	t.Helper()

	python, err := pythonWith("python", append([]string{"--only-binary=:all:"}, pythonPackages...)...)
	Must(t, err)

	return python
}

// pythonWith returns the interpreter of an environment into which pip has installed what its arguments name.
func pythonWith(name string, arguments ...string) (string, error) {
	dir, err := cached(fingerprint(name, strings.Join(arguments, " ")), func(dir string) error {
		if err := run(dir, "python3", "-m", "venv", "."); err != nil {
			return err
		}

		return run(dir, filepath.Join(dir, "bin", "pip"), append([]string{"install", "--quiet", "--no-compile"}, arguments...)...)
	})

	return filepath.Join(dir, "bin", "python"), err
}

// RunPython runs a script, which finds args in sys.argv[1:], and returns what it prints.
func RunPython(t testing.TB, script string, args ...string) string {
	t.Helper()
	return runScript(t, Python(t), nil, script, args)
}

func runScript(t testing.TB, python string, variables []string, script string, args []string) string {
	t.Helper()

	// Many images turn Python's cache of bytecode off, and compiling pyiceberg takes seconds at each start.
	bytecode := []string{"PYTHONDONTWRITEBYTECODE=", "PYTHONPYCACHEPREFIX=" + filepath.Join(filepath.Dir(python), "..", "bytecode")}

	cmd := exec.Command(python, append([]string{"-c", script}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), slices.Concat(os.Environ(), bytecode, variables)

	text, err := outputOf(cmd)
	Must(t, err)

	return text
}
