package core

import (
	"io"

	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// Syscall returns the system call that a thread was blocked in, or syscalls.None.
// code is the process's memory, from [File.Memory].
func (f *File) Syscall(t *Thread, code io.ReaderAt) (number int, args [6]uint64) {
	for i, r := range f.Arch.SyscallArgs {
		args[i], _ = t.Regs.Get(r)
	}
	result, _ := t.Regs.Get(f.Arch.Result)
	// An emulator's other threads are still inside their calls, just past the instruction.
	insideAfter := func(trap uint32) bool {
		return f.emulated && t != &f.Threads[0] && instruction(code, t.Regs.PC()-4) == trap
	}
	const svc, loongSyscall = 0xd4000001, 0x002b0000
	number = syscalls.None
	switch f.Arch {
	case regs.AMD64:
		if interrupted(int64(result)) {
			number = int(int32(t.word(15))) // orig_rax
		}
	case regs.I386:
		if interrupted(int64(int32(result))) {
			number = int(int32(t.word(11))) // orig_eax
		}
	case regs.ARM64:
		// The kernel has already set the call up to be made again.
		if instruction(code, t.Regs.PC()) == svc || insideAfter(svc) {
			number = int(int32(t.word(8)))
		}
	case regs.Loong64:
		if interrupted(int64(result)) && instruction(code, t.Regs.PC()-4) == loongSyscall {
			number, args[0] = int(int32(t.word(11))), t.word(32) // orig_a0
		} else if insideAfter(loongSyscall) {
			number = int(int32(t.word(11)))
		}
	}
	if number < 0 {
		return syscalls.None, [6]uint64{}
	}
	return number, args
}

// interrupted reports whether a call's result is EINTR or one of the kernel's codes for a restart.
func interrupted(result int64) bool { return result == -4 || -516 <= result && result <= -512 }

func instruction(code io.ReaderAt, addr uint64) uint32 {
	var raw [4]byte
	if _, err := code.ReadAt(raw[:], int64(addr)); err != nil {
		return 0
	}
	return le.Uint32(raw[:])
}
