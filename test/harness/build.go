package harness

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const modulePath = "github.com/sinkd/sinkd"

// startDir is inside the module, wherever a test moves later.
var startDir, _ = os.Getwd()

var moduleRoot = sync.OnceValues(func() (string, error) {
	cmd := exec.Command("go", "env", "GOMOD")
	cmd.Dir = startDir
	goMod, err := outputOf(cmd)

	return filepath.Dir(strings.TrimSpace(goMod)), err
})

// goBuild builds a program of the module in dir. Its flags are those of the Makefile,
// so that a dependency which either has compiled is not compiled again.
func goBuild(dir, program, binary string, race bool) error {
	// Without DWARF the link takes half as long, and stack traces keep their names.
	args := []string{"build", "-trimpath", "-tags=disable_grpc_modules", "-buildvcs=false", "-ldflags=-w", "-o", binary}

	cgo := "CGO_ENABLED=0"

	if race {
		args = append(args, "-race")
		cgo = "CGO_ENABLED=1"
	}

	cmd := exec.Command("go", append(args, modulePath+"/"+program)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), cgo)
	_, err := outputOf(cmd)

	return err
}

// BuildSinkd builds cmd/sinkd into dir.
func BuildSinkd(dir string) (string, error) {
	binary := filepath.Join(dir, "sinkd")
	return binary, goBuild(startDir, "cmd/sinkd", binary, false)
}

var (
	plainBinary = sync.OnceValues(func() (string, error) { return buildForTests("sinkd", false) })
	raceBinary  = sync.OnceValues(func() (string, error) { return buildForTests("sinkd-race", true) })
)

// buildForTests keeps the binary in bin/test. Go leaves one that is up to date alone, so all packages share one link.
func buildForTests(name string, race bool) (string, error) {
	if err := refuseIfShort(); err != nil {
		return "", err
	}

	root, err := moduleRoot()
	if err != nil {
		return "", err
	}

	binary := filepath.Join(root, "bin", "test", name)

	lock, err := lockFile(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()

	return binary, goBuild(root, "cmd/sinkd", binary, race)
}

// releaseFile names the commit of the last release. The Makefile reads it too.
//
//go:embed release.txt
var releaseFile string

// BuildRelease returns the binary of the last release, which it builds from the repository's history on first use.
func BuildRelease() (string, error) {
	commit := strings.TrimSpace(releaseFile)

	dir, err := cached("release-"+commit[:7], func(dir string) error {
		root, err := moduleRoot()
		if err != nil {
			return err
		}

		archive := filepath.Join(dir, "source.tar")
		defer os.Remove(archive)

		if err := run(root, "git", "archive", "--output", archive, commit); err != nil {
			return fmt.Errorf("%w\nin a shallow clone, run git fetch --unshallow", err)
		}

		if err := run(dir, "tar", "xf", archive); err != nil {
			return err
		}

		return goBuild(dir, "cmd/sinkd", "sinkd", false)
	})

	return filepath.Join(dir, "sinkd"), err
}
