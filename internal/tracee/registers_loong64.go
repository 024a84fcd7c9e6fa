package tracee

import "github.com/fpstack/fpstack/regs"

func archOfSet(int) *regs.Arch { return regs.Loong64 }

// readExtras fills in the system call. The kernel notes its number, plus one,
// in the place of the zero register, and keeps its first argument apart.
func (r *Registers) readExtras() {
	const firstArgumentAt = 32 * 8
	noted, _ := r.Get(0)
	if r.Call.Number = int(noted) - 1; noted != 0 {
		r.Call.Args[0] = r.Arch.Word(r.raw[firstArgumentAt:])
	}
}
