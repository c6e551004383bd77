package storage

import (
	"crypto/rand"
	"fmt"
	"strings"
)

const (
	// MetaDir is the folder, in a table's base, for manifests and staged files.
	MetaDir = "_sinkd"
	// StagedSuffix ends the name of a Parquet file that waits under MetaDir. It keeps the file
	// from matching *.parquet, and has it metered as data.
	StagedSuffix = ".staged"

	tempPrefix = ".sinkd-"
	tempSuffix = ".tmp"
)

// CheckName refuses, with ErrBadName, a name that is not a plain path under the base.
// "" passes: it is the base.
func CheckName(name string) error {
	if name == "" {
		return nil
	}

	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." || strings.IndexByte(part, 0) >= 0 {
			return fmt.Errorf(`%w %q: use a relative path with no empty, "." or ".." part`, ErrBadName, name)
		}
	}

	return nil
}

// CheckChild is CheckName for operations that must not touch the base itself.
func CheckChild(names ...string) error {
	for _, name := range names {
		if name == "" {
			return fmt.Errorf("%w: the name is empty", ErrBadName)
		}

		if err := CheckName(name); err != nil {
			return err
		}
	}

	return nil
}

// Join joins two names, of which either may be "". Unlike path.Join it resolves no "..",
// so that CheckName still sees it.
func Join(dir, name string) string {
	switch {
	case dir == "":
		return name
	case name == "":
		return dir
	}

	return dir + "/" + name
}

// Split returns a name's folder, "" at the top, and its last part.
func Split(name string) (dir, base string) {
	i := strings.LastIndexByte(name, '/')
	return name[:max(i, 0)], name[i+1:]
}

// TempName returns a fresh name in dir for a file being written. Its leading dot hides it from
// query engines, and its length does not depend on the final name's.
func TempName(dir string) string {
	return Join(dir, tempPrefix+rand.Text()+tempSuffix)
}

// IsTemp reports whether name is a file being written, or one that a crash left.
func IsTemp(name string) bool {
	_, base := Split(name)
	return strings.HasPrefix(base, tempPrefix) && strings.HasSuffix(base, tempSuffix)
}

// InMetaDir reports whether name is a MetaDir, at any level, or lies in one.
func InMetaDir(name string) bool {
	if !strings.Contains(name, MetaDir) {
		return false
	}

	for part := range strings.SplitSeq(name, "/") {
		if part == MetaDir {
			return true
		}
	}

	return false
}
