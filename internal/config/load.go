package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// ListenVariable replaces the default of http.listen, whose port is DefaultPort.
	ListenVariable = "SINKD_HTTP_LISTEN"
	DefaultPort    = "9480"

	defaultMemoryLimit = 512 * MiB
)

// Load reads and checks the file at path. Its error is always an *Error.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, &Error{File: path, Problems: []Problem{{
			Cause:  "cannot read the configuration: " + withoutPath(err).Error(),
			Remedy: "name a readable YAML file with -c",
		}}}
	}

	return Parse(data, path)
}

// Parse is Load for text in memory. The path names it in errors, and its folder anchors relative paths.
func Parse(data []byte, path string) (*Config, error) { return ThisHost().Parse(data, path) }

// ThisHost returns the host that sinkd is running on.
func ThisHost() Host {
	return Host{LookupEnv: os.LookupEnv, CheckPath: checkPath, CgroupLimit: memlimit.FromCgroup, CheckPEM: true}
}

// Host is what a configuration depends on outside its text. Replace it to check a file that is meant
// for another machine.
type Host struct {
	LookupEnv   func(name string) (string, bool)
	CheckPath   func(path string, dir bool) error
	CgroupLimit func() (uint64, error)
	CheckPEM    bool // read the certificates and keys that tls names
}

// Parse is the package's Parse on this host.
func (h Host) Parse(data []byte, path string) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		dir = filepath.Dir(path)
	}

	d := &decoder{report: report{lines: map[string]int{}}, host: h, dir: dir}

	cfg := defaults[Config]()
	cfg.MemoryLimit = defaultMemoryLimit
	if limit, err := h.CgroupLimit(); err == nil && limit > 0 {
		cfg.MemoryLimit = Size(min(limit/2, uint64(defaultMemoryLimit)))
	}

	if listen, set := h.LookupEnv(ListenVariable); set {
		cfg.HTTP.Listen = listen
	}

	if root := d.document(data); root != nil {
		d.lines[""] = root.Line
		d.section(root, reflect.ValueOf(&cfg).Elem(), "")
	}

	// Rules between keys would only echo a key that failed to decode.
	if len(d.problems) == 0 {
		d.validate(&cfg)
	}

	if err := d.err(path); err != nil {
		return nil, err
	}

	return &cfg, nil
}

// Select returns the pipelines with these names in the file's order, or all of them for no names.
func (c *Config) Select(names ...string) ([]Pipeline, error) {
	var known []string
	var selected []Pipeline
	for _, p := range c.Pipelines {
		known = append(known, p.Name)
		if len(names) == 0 || slices.Contains(names, p.Name) {
			selected = append(selected, p)
		}
	}

	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no pipeline is called %q; the configuration has %s", name, strings.Join(known, ", "))
		}
	}

	return selected, nil
}

func checkPath(path string, dir bool) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return withoutPath(err)
	case dir && !info.IsDir():
		return errors.New("it is not a folder")
	case !dir && info.IsDir():
		return errors.New("it is a folder")
	case !info.Mode().IsRegular():
		return nil // opening a pipe would block, or use it up
	}

	f, err := os.Open(path)
	if err != nil {
		return withoutPath(err)
	}

	return f.Close()
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}

	return err
}
