package tracee

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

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
func (s *SyscallInfo) Read(tid int) error { return s.ReadNext(tid, false) }

// ReadNext is Read for a caller that knows whether the thread's last stop was the entry of a call.
// Before Linux 5.3, nothing else on x86 tells an entry from an exit with ENOSYS.
func (s *SyscallInfo) ReadNext(tid int, entered bool) error {
	err := requestInto(unix.PTRACE_GET_SYSCALL_INFO, tid, unsafe.Sizeof(*s), unsafe.Pointer(s))
	if !errors.Is(err, unix.EIO) {
		return err
	}
	var r Registers
	if err := r.Read(tid); err != nil {
		return err
	}
	*s = SyscallInfo{op: unix.PTRACE_SYSCALL_INFO_EXIT, ABI: r.abi(), pc: r.PC(), sp: r.SP(), Value: r.Result()}
	if !entered && r.mayBeEntering() {
		s.op, s.Value, s.Args = unix.PTRACE_SYSCALL_INFO_ENTRY, int64(r.Call.Number), r.Call.Args
	}
	return nil
}

// Entering reports whether the stop is the call's entry.
func (s *SyscallInfo) Entering() bool { return s.op == unix.PTRACE_SYSCALL_INFO_ENTRY }

// LeavingSyscall reports whether a thread at a system-call stop is at the call's exit.
func LeavingSyscall(tid int) bool {
	var info SyscallInfo
	return info.Read(tid) == nil && info.op == unix.PTRACE_SYSCALL_INFO_EXIT
}

// peek returns a word of the thread's memory, or zero.
func (r *Registers) peek(addr uint64) (word uint64) {
	_ = requestInto(unix.PTRACE_PEEKDATA, r.tid, uintptr(addr), unsafe.Pointer(&word))
	return word
}

// InStub reports whether the thread is making the call for us.
func (s *SyscallInfo) InStub(tid int, arch *regs.Arch) bool {
	r := Registers{Set: regs.Set{Arch: arch}, tid: tid}
	r.Put(arch.PC, s.pc)
	r.Put(arch.SP, s.sp)
	return r.InStub()
}
