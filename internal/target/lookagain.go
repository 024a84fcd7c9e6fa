package target

import (
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// blockedByStop gives the call that a thread is blocked in, on a kernel that shows it only at a stop.
func (l *Live) blockedByStop(plan Plan, tid int) (call procfs.Blocked, blocked bool) {
	const patience, lookEvery = 50 * time.Millisecond, 200 * time.Microsecond
	thread := l.Process.Thread(tid)
	// After our last stop, it takes a moment to get back into its call.
	for start := time.Now(); time.Since(start) < patience; tracee.Sleep(lookEvery) {
		if status, _ := thread.Status(); status.State == 'R' || status.State == 'D' {
			continue
		}
		var c ptrace.Capture
		plan.each([]*ptrace.Thread{thread}, func(t *ptrace.Thread, stop Stopper) { blocked = stop(t, &c) == nil })
		if blocked {
			call = procfs.Blocked{Number: c.Syscall, Args: c.SyscallArgs, SP: c.Regs.SP(), PC: c.Regs.PC()}
		}
		return call, blocked && c.Syscall != syscalls.None
	}
	return call, false
}
