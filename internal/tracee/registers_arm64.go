package tracee

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// archOfSet tells the kind of thread by the size of its NT_PRSTATUS set.
func archOfSet(size int) *regs.Arch {
	if size != 34*8 {
		return nil
	}
	return regs.ARM64
}

// readExtras fills in what is in register sets of its own.
func (r *Registers) readExtras() {
	var word [8]byte
	if _, err := transferSet(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_TLS, word[:]); err == nil {
		r.Put(regs.ThreadPointer, binary.LittleEndian.Uint64(word[:]))
	}
	r.Call.Number = -1
	if _, err := transferSet(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_SYSTEM_CALL, word[:4]); err == nil {
		r.Call.Number = int(int32(binary.LittleEndian.Uint32(word[:])))
	}
}

func (r *Registers) repeatCall() error { return errors.ErrUnsupported }
