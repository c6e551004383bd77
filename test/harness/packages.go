package harness

import (
	"strings"
	"testing"
)

// NPMPackage returns a folder that holds the files of NAME@VERSION. Nothing in it is run.
func NPMPackage(t testing.TB, spec string) string {
	t.Helper()
	return unpacked(t, "npm", "pack", "--silent", spec)
}

// PyPISource returns a folder that holds the source distribution of NAME==VERSION.
func PyPISource(t testing.TB, spec string) string {
	t.Helper()
	return unpacked(t, "python3", "-m", "pip", "download", "--quiet", "--no-deps", spec)
}

// unpacked runs a command that fetches one archive, and unpacks that.
func unpacked(t testing.TB, fetch ...string) string {
	t.Helper()

	dir, err := cached(fingerprint("package", strings.Join(fetch, " ")), func(dir string) error {
		if err := run(dir, fetch[0], fetch[1:]...); err != nil {
			return err
		}

		return run(dir, "sh", "-ec", `for archive in *gz; do tar xzf "$archive" --strip-components=1; rm "$archive"; done`)
	})

	Must(t, err)

	return dir
}
