package harness

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// cached returns the cache's folder of that name, having filled it if no process has yet.
// It is filled in place, because Python and conda environments cannot be moved.
func cached(name string, fill func(dir string) error) (string, error) {
	if err := refuseIfShort(); err != nil {
		return "", err
	}

	root, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%s is %w: %w", name, ErrUnavailable, err)
	}

	dir := filepath.Join(root, "sinkd", name)
	marker := filepath.Join(dir, ".complete")
	if exists(marker) {
		return dir, nil
	}

	lock, err := lockFile(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()

	if exists(marker) {
		return dir, nil
	}

	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}

	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}

	fmt.Fprintf(os.Stderr, "harness: installing %s, once\n", dir)

	if err := fill(dir); err != nil {
		return "", fmt.Errorf("%s is %w: %w", name, ErrUnavailable, err)
	}

	return dir, os.WriteFile(marker, nil, 0o600)
}

// lockFile waits until no other process holds the file. Closing it lets the next one in.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}

	lock, err := os.Create(path)
	if err != nil {
		return nil, err
	}

	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}

	return lock, nil
}

// fingerprint names a cache entry after its recipe, so that a changed recipe is fetched anew.
func fingerprint(name, recipe string) string {
	sum := sha256.Sum256([]byte(recipe))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

// helperProgram builds the program in cmd/name, once for each version of its source.
func helperProgram(name string) (string, error) {
	source, err := fs.ReadFile(helperSources, "cmd/"+name+"/main.go")
	if err != nil {
		return "", err
	}

	dir, err := cached(fingerprint(name, string(source)), func(dir string) error {
		return goBuild(startDir, "test/harness/cmd/"+name, filepath.Join(dir, name), false)
	})

	return filepath.Join(dir, name), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func run(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	_, err := outputOf(cmd)

	return err
}

// outputOf runs cmd to its end and returns its standard output.
func outputOf(cmd *exec.Cmd) (string, error) {
	p, err := StartProcess(cmd)
	if err != nil {
		return "", err
	}

	if state := p.State(); !state.Success() {
		return "", fmt.Errorf("%s: %s\n%s%s", filepath.Base(cmd.Path), state, tail(p.Stdout()), tail(p.Logs()))
	}

	return p.Stdout(), nil
}

//go:embed cmd/*/main.go
var helperSources embed.FS
