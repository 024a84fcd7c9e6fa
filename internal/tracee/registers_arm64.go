package tracee

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// archOfSet tells the kind of thread by the size of its NT_PRSTATUS set.
func archOfSet(size int) *regs.Arch {
	if size != 34*8 {
		return nil
	}
	return regs.ARM64
}

const (
	svc     = 0xd4000001
	svcSize = 4
)

// readExtras fills in what is in register sets of its own.
//
// Before any stop but one at a system call, this kernel settles whether the call
// starts again, and forgets it. The instructions around the pc and x8 still tell.
func (r *Registers) readExtras() {
	var word [8]byte
	if _, err := transferSet(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_TLS, word[:]); err == nil {
		r.Put(regs.ThreadPointer, binary.LittleEndian.Uint64(word[:]))
	}
	if _, err := transferSet(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_SYSTEM_CALL, word[:4]); err == nil {
		r.Call.Number = int(int32(binary.LittleEndian.Uint32(word[:])))
		if r.Call.Number != syscalls.None {
			return
		}
	}
	number, _ := r.Get(8)
	r.Call.Number = int(int32(number))
	switch around := r.peek(r.PC() - svcSize); {
	case around>>32 == svc:
		r.rewound = true
	case uint32(around) == svc && r.Affected() && r.readFirstArgument():
	default:
		r.Call.Number = syscalls.None
	}
}

// readFirstArgument gets what the result has overwritten in x0. The kernel still has
// it, and tells it at what it takes for a seccomp stop, which it judges by si_code alone.
// Claiming a call through NT_ARM_SYSTEM_CALL would not do: newer kernels then overwrite it.
func (r *Registers) readFirstArgument() bool {
	var actual Siginfo
	if actual.Read(r.tid) != nil {
		return false
	}
	seccomp := actual
	binary.LittleEndian.PutUint32(seccomp[8:], uint32(unix.SIGTRAP)|unix.PTRACE_EVENT_SECCOMP<<8)
	var info SyscallInfo
	told := seccomp.Write(r.tid) == nil && info.Read(r.tid) == nil && info.op == unix.PTRACE_SYSCALL_INFO_SECCOMP
	_ = actual.Write(r.tid)
	r.Call.Args[0] = info.Args[0]
	return told && int64(info.Args[0]) != -int64(unix.EINTR)
}

// mayBeEntering is for a stop at a system call. For its length, the kernel says in x7 which end of the call it is.
func (r *Registers) mayBeEntering() bool {
	leaving, _ := r.Get(7)
	return leaving == 0
}

func (r *Registers) abi() uint32 { return unix.AUDIT_ARCH_AARCH64 }

func callInstruction(*regs.Arch) string { return "\x01\x00\x00\xd4" }

// The stub changes no flags here.
func (r *Registers) flags() uint64   { return 0 }
func (r *Registers) setFlags(uint64) {}
