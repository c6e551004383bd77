package daemon

import (
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// dropStartupCode lets go of the pages of code that have run so far, and the kernel maps those again that are still needed.
// The init functions of libraries that this configuration never uses would otherwise keep some 20 MiB resident.
func dropStartupCode() {
	program, err := os.Executable()
	if err != nil {
		return
	}

	self, err := procfs.Self()
	if err != nil {
		return
	}

	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Pathname == program && m.Perms.Execute && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
