package tracee

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file has the requests that only a tracer with breakpoints needs.

// Take consumes the event of any tracee, if one has any. Unlike [Poll] it comes
// to every tracee in turn, and passes over those that are being kept stopped.
func Take() Event {
	var info childInfo
	_, _, _ = unix.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&info)), watching&^unix.WNOWAIT|unix.WNOHANG, 0, 0)
	return info.event()
}

// SignalMask returns the signals that a stopped thread blocks; bit 0 is signal 1.
func SignalMask(tid int) (mask uint64, err error) {
	err = requestInto(unix.PTRACE_GETSIGMASK, tid, 8, unsafe.Pointer(&mask))
	return mask, err
}

// SetSignalMask changes the signals that a stopped thread blocks.
func SetSignalMask(tid int, mask uint64) error {
	return requestInto(unix.PTRACE_SETSIGMASK, tid, 8, unsafe.Pointer(&mask))
}

// Code returns si_code, which is positive for a signal that the kernel made.
func (s *Siginfo) Code() int { return int(int32(binary.NativeEndian.Uint32(s[8:]))) }

// Write replaces the signal that a stopped thread is about to receive.
func (s *Siginfo) Write(tid int) error {
	return requestInto(unix.PTRACE_SETSIGINFO, tid, 0, unsafe.Pointer(s))
}

// Segfault describes the SIGSEGV of an access to addr.
func Segfault(addr uint64) (s Siginfo) {
	const notMapped = 1
	binary.NativeEndian.PutUint32(s[0:], uint32(unix.SIGSEGV))
	binary.NativeEndian.PutUint32(s[8:], notMapped)
	binary.NativeEndian.PutUint64(s[16:], addr)
	return s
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

// Signal returns si_signo.
func (s *Siginfo) Signal() unix.Signal { return unix.Signal(binary.NativeEndian.Uint32(s[:])) }
