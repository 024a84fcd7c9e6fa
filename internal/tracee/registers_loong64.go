package tracee

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

func archOfSet(int) *regs.Arch { return regs.Loong64 }

// readExtras fills in the system call. The kernel notes its number, plus one,
// in the place of the zero register, and keeps its first argument apart.
func (r *Registers) readExtras() {
	const firstArgumentAt = 32 * 8
	noted, _ := r.Get(0)
	r.Call.Number = int(noted) - 1
	if noted != 0 {
		r.Call.Args[0] = r.Arch.Word(r.raw[firstArgumentAt:])
	}
}

// mayBeEntering is for a stop at a system call. The kernel enters one with ENOSYS for its result.
func (r *Registers) mayBeEntering() bool { return r.Result() == -int64(unix.ENOSYS) }

func (r *Registers) abi() uint32 { return unix.AUDIT_ARCH_LOONGARCH64 }

func callInstruction(*regs.Arch) string { return "\x00\x00\x2b\x00" }

// The stub changes no flags here.
func (r *Registers) flags() uint64   { return 0 }
func (r *Registers) setFlags(uint64) {}
