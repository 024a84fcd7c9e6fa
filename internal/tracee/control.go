package tracee

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file has the requests that only a tracer with breakpoints needs.

// SignalMask returns the signals that a stopped thread blocks; bit 0 is signal 1.
func SignalMask(tid int) (mask uint64, err error) {
	err = requestInto(unix.PTRACE_GETSIGMASK, tid, 8, unsafe.Pointer(&mask))
	return mask, err
}

// SetSignalMask changes the signals that a stopped thread blocks.
func SetSignalMask(tid int, mask uint64) error {
	return requestInto(unix.PTRACE_SETSIGMASK, tid, 8, unsafe.Pointer(&mask))
}

// WriteFloat gives a stopped thread what [ReadFloat] returned.
func WriteFloat(tid int, set []byte) {
	if len(set) > 0 {
		_, _ = transferSet(unix.PTRACE_SETREGSET, tid, unix.NT_PRFPREG, set)
	}
}
