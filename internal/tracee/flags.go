package tracee

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// status returns the bytes of the flags or pstate. It is not for loong64.
func (r *Registers) status() []byte {
	switch r.Arch {
	case regs.ARM64:
		return r.raw[33*8:][:8]
	case regs.I386:
		return r.raw[14*4:][:4]
	}
	return r.raw[18*8:][:8]
}

// Status returns the register that has the condition flags, on x86 or arm64.
func (r *Registers) Status() uint64 { return r.Arch.Word(r.status()) }

// SetStatus changes that register.
func (r *Registers) SetStatus(value uint64) {
	copy(r.status(), binary.LittleEndian.AppendUint64(nil, value))
}

// PC returns the address after the instruction that made the call.
func (s *SyscallInfo) PC() uint64 { return s.pc }
