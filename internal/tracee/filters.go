package tracee

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SeccompFilters returns those of a stopped thread. The kernel gives them only to a tracer with CAP_SYS_ADMIN and no filter of its own.
func SeccompFilters(tid int) (filters [][]unix.SockFilter, err error) {
	var filter [unix.BPF_MAXINSNS]unix.SockFilter
	for {
		length, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SECCOMP_GET_FILTER, uintptr(tid), uintptr(len(filters)), uintptr(unsafe.Pointer(&filter)), 0, 0)
		if errors.Is(errno, unix.ENOENT) {
			return filters, nil
		}
		if errno != 0 {
			return nil, errno
		}
		filters = append(filters, slices.Clone(filter[:length]))
	}
}
