package tracee

import (
	"encoding/binary"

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

func callInstruction(arch *regs.Arch) string {
	if arch == regs.I386 {
		return "\xcd\x80" // after the vDSO's sysenter, too, the pc is behind one of these
	}
	return "\x0f\x05"
}

func (r *Registers) rawFlags() []byte {
	if r.Arch == regs.I386 {
		return r.raw[14*4:]
	}
	return r.raw[18*8:]
}

// flags returns the flags, which the stub changes on this machine alone.
func (r *Registers) flags() uint64 { return r.Arch.Word(r.rawFlags()) }

func (r *Registers) setFlags(flags uint64) {
	binary.LittleEndian.PutUint32(r.rawFlags(), uint32(flags))
}
