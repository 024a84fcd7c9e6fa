package tracee

import "github.com/fpstack/fpstack/regs"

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
}
