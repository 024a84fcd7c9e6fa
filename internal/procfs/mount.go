package procfs

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrForeign means that /proc is missing or numbers processes otherwise than system calls do,
// so that a PID from one could be another process to the other.
var ErrForeign = errors.New("/proc is not that of our PID namespace")

// Mounted reports whether there is a /proc at all.
func Mounted() bool {
	var fs unix.Statfs_t
	return unix.Statfs("/proc", &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC
}

// CheckOurs returns [ErrForeign] unless /proc is that of our own PID namespace.
var CheckOurs = sync.OnceValue(func() error {
	self, err := readFile("/proc/self/status")
	if err != nil || len(Status(self).Ints("NSpid")) > 1 {
		return ErrForeign
	}
	return nil
})
