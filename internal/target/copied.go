package target

import (
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
)

// UnwindCopy is Read for a thread that has copied its own stack into r, and has gone on. The
// caller sees to it that no library has been unloaded since.
func (l *Live) UnwindCopy(tid int, r *Reading) {
	r.Syscall = syscalls.None
	l.Program.Unwind(tid, r)
	if r.outsideCode() && l.remapIfCheap() {
		l.Program.Unwind(tid, r)
	}
}

// Runtimes counts the language runtimes that read more of a thread than its stack.
func (p *Program) Runtimes() int {
	const perfMaps = 1 // which every process has, and which needs nothing
	return len(p.runtimes) - perfMaps
}

// StoppedAt returns the Stopper of a thread whose stack stays as it is, and that is taken to have these registers.
func (l *Live) StoppedAt(set *regs.Set) Stopper {
	return func(_ *ptrace.Thread, c *ptrace.Capture) error {
		c.Prepare()
		c.Regs, c.Syscall = *set, syscalls.None
		sp := set.SP()
		start, end := sp-uint64(set.Arch.RedZone), sp+uint64(c.StackLimit)
		if c.StackEnd > sp {
			end = min(end, c.StackEnd)
		}
		if c.Stack.Copy(l.Process, start, int(end-start)) == nil && c.Stack.Copy(l.Process, sp, int(end-sp)) == nil && !l.Process.Alive() {
			return ptrace.ErrGone
		}
		c.More(c)
		return nil
	}
}
