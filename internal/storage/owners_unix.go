//go:build unix

package storage

import (
	"io/fs"
	"os/user"
	"strconv"
	"sync"
	"syscall"
)

// ownerNames looks each user and group up once, so that entries share their strings.
type ownerNames struct {
	mu    sync.Mutex
	names map[[2]uint32][2]string
}

func (o *ownerNames) of(info fs.FileInfo) (owner, group string) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return "", ""
	}

	ids := [2]uint32{stat.Uid, stat.Gid}

	o.mu.Lock()
	defer o.mu.Unlock()

	if names, ok := o.names[ids]; ok {
		return names[0], names[1]
	}

	owner, group = strconv.FormatUint(uint64(stat.Uid), 10), strconv.FormatUint(uint64(stat.Gid), 10)
	if u, err := user.LookupId(owner); err == nil {
		owner = u.Username
	}

	if g, err := user.LookupGroupId(group); err == nil {
		group = g.Name
	}

	if o.names == nil {
		o.names = map[[2]uint32][2]string{}
	}

	o.names[ids] = [2]string{owner, group}

	return owner, group
}
