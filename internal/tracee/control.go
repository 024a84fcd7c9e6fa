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

// SyscallInfo is the kernel's struct ptrace_syscall_info.
type SyscallInfo struct {
	op     uint8
	_      [3]byte
	ABI    uint32 // an AUDIT_ARCH value
	pc, sp uint64
	Value  int64 // the call's number at its entry, and its result at its exit
	Args   [6]uint64
}

// Read describes the system-call stop that a thread is at.
func (s *SyscallInfo) Read(tid int) error {
	return requestInto(unix.PTRACE_GET_SYSCALL_INFO, tid, unsafe.Sizeof(*s), unsafe.Pointer(s))
}

// Entering reports whether the stop is the call's entry.
func (s *SyscallInfo) Entering() bool { return s.op == unix.PTRACE_SYSCALL_INFO_ENTRY }

// WriteFloat gives a stopped thread what [ReadFloat] returned.
func WriteFloat(tid int, set []byte) {
	if len(set) > 0 {
		_, _ = transferSet(unix.PTRACE_SETREGSET, tid, unix.NT_PRFPREG, set)
	}
}
