package tracee

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Siginfo is the kernel's siginfo_t, as this machine lays it out.
type Siginfo [128]byte

// Read gets the signal that a stopped thread is about to receive.
func (s *Siginfo) Read(tid int) error {
	return requestInto(unix.PTRACE_GETSIGINFO, tid, 0, unsafe.Pointer(s))
}

// Where the fields lie. The last two share their place: which there is depends on the signal.
const numberAt, codeAt, senderAt, addressAt = 0, 8, 16, 16

// Signal returns si_signo.
func (s *Siginfo) Signal() unix.Signal { return unix.Signal(binary.NativeEndian.Uint32(s[numberAt:])) }

// Sender returns the PID that sent the signal, or 0 if the kernel did.
func (s *Siginfo) Sender() int {
	if s.Code() > 0 {
		return 0
	}
	return int(binary.NativeEndian.Uint32(s[senderAt:]))
}

// Code returns si_code, which is positive for a signal that the kernel made.
func (s *Siginfo) Code() int { return int(int32(binary.NativeEndian.Uint32(s[codeAt:]))) }

// Write replaces the signal that a stopped thread is about to receive.
func (s *Siginfo) Write(tid int) error {
	return requestInto(unix.PTRACE_SETSIGINFO, tid, 0, unsafe.Pointer(s))
}

// Segfault describes the SIGSEGV of an access to addr.
func Segfault(addr uint64) (s Siginfo) {
	const notMapped = 1
	binary.NativeEndian.PutUint32(s[numberAt:], uint32(unix.SIGSEGV))
	binary.NativeEndian.PutUint32(s[codeAt:], notMapped)
	binary.NativeEndian.PutUint64(s[addressAt:], addr)
	return s
}
