package trace

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// comms reads threads' names at each hit, since one may change its own just before.
// It keeps their files open, by TID, which makes that much quicker.
type comms map[int]int

func (c comms) read(tid int) string {
	const mostOpen = 200
	fd, open := c[tid]
	if !open {
		var err error
		if fd, err = unix.Open(procfs.Path(tid)+"/comm", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return ""
		}
		if len(c) < mostOpen {
			c[tid] = fd
		} else {
			defer unix.Close(fd)
		}
	}
	var name [64]byte
	n, _ := unix.Pread(fd, name[:], 0)
	return string(bytes.TrimSuffix(name[:max(n, 0)], []byte("\n")))
}

func (c comms) forget(tid int) {
	if fd, open := c[tid]; open {
		_ = unix.Close(fd)
		delete(c, tid)
	}
}
