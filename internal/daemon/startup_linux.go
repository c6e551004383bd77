package daemon

import (
	"fmt"
	"os"
	"regexp"

	"golang.org/x/sys/unix"
)

// readOnlyMapping matches an entry of smaps, and gives its addresses, its file and the size of its private copies.
var readOnlyMapping = regexp.MustCompile(`(?m)^([0-9a-f]+-[0-9a-f]+) r-[x-]p \S+ \S+ \d+ +(/.*)\n(?:.*\n)*?Anonymous: +(\d+) kB`)

// dropStartupPages lets go of the pages of the program's file that have been touched so far; the kernel maps again those that
// are still needed. The init functions of libraries that a configuration never uses would otherwise keep some 30 MiB resident.
func dropStartupPages() {
	program, err := os.Executable()
	if err != nil {
		return
	}

	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return
	}

	for _, match := range readOnlyMapping.FindAllStringSubmatch(string(mappings), -1) {
		var start, end uintptr
		_, err := fmt.Sscanf(match[1], "%x-%x", &start, &end)

		// A page that a loader or a debugger has changed could not be read from the file again.
		if err == nil && match[2] == program && match[3] == "0" {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
