package tracee

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// status returns the bytes of rflags or pstate. It is for x86-64 and arm64 only.
func (r *Registers) status() []byte {
	if r.Arch == regs.ARM64 {
		return r.raw[33*8:]
	}
	return r.raw[18*8:]
}

// Status returns the register that has the condition flags, on x86-64 or arm64.
func (r *Registers) Status() uint64 { return binary.LittleEndian.Uint64(r.status()) }

// SetStatus changes that register.
func (r *Registers) SetStatus(value uint64) { binary.LittleEndian.PutUint64(r.status(), value) }

// PC returns the address after the instruction that made the call.
func (s *SyscallInfo) PC() uint64 { return s.pc }
