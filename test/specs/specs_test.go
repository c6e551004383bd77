// Package specs_test keeps the files in specs/ in step with the code.
package specs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fenced      = regexp.MustCompile("(?ms)^```.*?^```")
	backticked  = regexp.MustCompile("`([^`\n]+)`")
	citedPath   = regexp.MustCompile(`^(?:(?:\.ci|cmd|deploy|docs|internal|pkg|specs|test)/[\w./*-]*|[\w./*-]*\w\.go)$`)
	citedTest   = regexp.MustCompile(`^(?:\w+\.)?((?:Test|Fuzz|Benchmark|Example)[A-Z0-9_]\w*)(?:/.*)?$`)
	declaration = regexp.MustCompile(`(?m)^func (\w+)\(`)
)

func declaredTests(repo fs.FS) (map[string]bool, error) {
	tests := map[string]bool{}
	return tests, fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}

		if err != nil || !strings.HasSuffix(name, "_test.go") {
			return err
		}

		source, err := fs.ReadFile(repo, name)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			tests[string(match[1])] = true
		}

		return err
	})
}

func problems(t *testing.T, repo fs.FS) (found []string) {
	t.Helper()

	tests, err := declaredTests(repo)
	if err != nil {
		t.Fatal(err)
	}

	specs, _ := fs.Glob(repo, "specs/*.md") // fails only on a bad pattern
	if len(specs) == 0 {
		return []string{"specs/ holds no spec"}
	}

	for _, spec := range specs {
		text, err := fs.ReadFile(repo, spec)
		if err != nil {
			t.Fatal(err)
		}

		for _, section := range []string{"## Invariants", "## Code", "## Tests"} {
			if path.Base(spec) != "README.md" && !strings.Contains(string(text), "\n"+section+"\n") {
				found = append(found, fmt.Sprintf("%s lacks the section %s", spec, section))
			}
		}

		for _, match := range backticked.FindAllStringSubmatch(fenced.ReplaceAllString(string(text), ""), -1) {
			cited := match[1]
			if test := citedTest.FindStringSubmatch(cited); test != nil && !tests[test[1]] {
				found = append(found, fmt.Sprintf("%s cites the test %s, which does not exist", spec, test[1]))
			}

			if citedPath.MatchString(cited) {
				if files, _ := fs.Glob(repo, path.Clean(cited)); len(files) == 0 {
					found = append(found, fmt.Sprintf("%s cites %s, which is no path from the repository's root", spec, cited))
				}
			}
		}
	}

	return found
}

func TestSpecsCiteWhatExists(t *testing.T) {
	for _, problem := range problems(t, os.DirFS("../..")) {
		t.Error(problem)
	}
}

func TestStaleSpecIsReported(t *testing.T) {
	got := problems(t, fstest.MapFS{
		"pkg/a/a_test.go": {Data: []byte("package a\n\nfunc TestKept(t *testing.T) {}\n// func TestGone()\n")},
		"specs/a.md": {Data: []byte("# A\n\n## Code\n`pkg/a/` `pkg/a/a_test.go` `pkg/a/gone.go` `_sinkd/manifest`\n\n" +
			"## Tests\n`TestKept` `TestKept/case` `TestGone` `Testing`\n")},
	})

	want := []string{
		"specs/a.md lacks the section ## Invariants",
		"specs/a.md cites pkg/a/gone.go, which is no path from the repository's root",
		"specs/a.md cites the test TestGone, which does not exist",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
