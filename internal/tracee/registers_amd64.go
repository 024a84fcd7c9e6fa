package tracee

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// The instructions that make a system call, as little-endian words.
const syscallInstruction, int80Instruction = 0x050f, 0x80cd

// archOfSet tells the kind of thread by the size of its NT_PRSTATUS set.
func archOfSet(size int) *regs.Arch {
	if size == 17*4 {
		return regs.I386
	}
	return regs.AMD64
}

// readExtras fills in what has no DWARF number: here orig_ax, which is -1 outside a system call.
func (r *Registers) readExtras() {
	at := 15 * 8
	if r.Arch == regs.I386 {
		at = 11 * 4
	}
	r.Call.Number = int(int32(r.Arch.Word(r.raw[at:])))
	// gVisor keeps the number after it has put the thread back before the call, whose result would then seem to be that number.
	if r.Call.Number != syscalls.None && !kernel.HasSyscallFile() && r.lastInstruction() != syscallInstruction {
		r.Call.Number = syscalls.None
	}
}

func (r *Registers) lastInstruction() uint16 { return uint16(r.peek(r.PC() - 2)) }

// mayBeEntering is for a stop at a system call. The kernel enters one with ENOSYS for its result.
func (r *Registers) mayBeEntering() bool { return r.Result() == -int64(unix.ENOSYS) }

// abi returns the AUDIT_ARCH value of the call that the thread is in.
func (r *Registers) abi() uint32 {
	if r.Arch == regs.I386 || r.lastInstruction() == int80Instruction {
		return unix.AUDIT_ARCH_I386
	}
	return unix.AUDIT_ARCH_X86_64
}
