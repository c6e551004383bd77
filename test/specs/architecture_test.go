package specs_test

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

func TestArchitectureShowsEveryPackage(t *testing.T) {
	repo := os.DirFS("../..")

	page, err := fs.ReadFile(repo, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}

	missing := map[string]bool{}

	for _, root := range []string{"internal", "pkg"} {
		err := fs.WalkDir(repo, root, func(name string, _ fs.DirEntry, err error) error {
			folder := strings.TrimPrefix(path.Dir(name), "internal/")
			if path.Ext(name) == ".go" && !strings.HasSuffix(folder, "test") && !strings.Contains(string(page), "`"+folder+"`") {
				missing[folder] = true
			}

			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}

	for folder := range missing {
		t.Errorf("docs/architecture.md does not show the package %s", folder)
	}
}
