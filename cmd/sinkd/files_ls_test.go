package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestFilesLs(t *testing.T) {
	t.Chdir(t.TempDir())

	for name, day := range map[string]int{"dt=2/b.parquet": 2, "dt=1/a.parquet": 1, "dt=1/notes.txt": 3, "_sinkd/m.json": 4} {
		path, modified := filepath.Join("lake", name), time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, make([]byte, day), 0o600) != nil || os.Chtimes(path, modified, modified) != nil {
			t.Fatal("cannot write", path)
		}
	}

	for _, c := range []struct {
		args   string
		status int
		output string // a pattern for standard output, then standard error
	}{
		{"lake --sort", exitDone, `^rw------- .* 1  2026-01-01T00:00:00Z  dt=1/a.parquet\n.*notes.txt\n.*dt=2/b.parquet\n$`},
		{"lake --json --partition dt=2", exitDone, `^{"path":"dt=2/b.parquet","size":2,"modified":"2026-01-02T00:00:00Z","owner":.*"permissions":"rw-------"}\n$`},
		{"lake --all --glob *.json", exitDone, `^.* _sinkd/m.json\n$`},
		{"lake --modified-after 2026-01-02 --modified-before 2026-01-03", exitDone, `^.* dt=2/b.parquet\n$`},
		{"lake --summary --json", exitDone, `^{"partition":"dt=1","files":2,"bytes":4,.*\n{"partition":"dt=2","files":1,"bytes":2,.*\n$`},
		{"lake/dt=1/a.parquet", exitDone, `^.*Z  a.parquet\n$`},
		{"laek", exitFailed, `laek: no such file or directory; check the path`},
		{"ftp://lake", exitUsage, `unknown scheme "ftp"`},
		{"lake --glob [", exitUsage, `bad glob`},
		{"lake --modified-after soon", exitUsage, `bad time "soon"`},
		{"", exitUsage, `accepts 1 arg`},
	} {
		var stdout, stderr bytes.Buffer
		a := &app{stdout: &stdout, stderr: &stderr, abort: t.Context()}

		status := a.execute(t.Context(), strings.Fields("files ls "+c.args))
		if output := stdout.String() + stderr.String(); status != c.status || !regexp.MustCompile(c.output).MatchString(output) {
			t.Errorf("files ls %s: status %d and\n%s\nwant %d and %s", c.args, status, output, c.status, c.output)
		}
	}
}
