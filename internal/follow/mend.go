package follow

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// mendIfIgnored hides a signal that the program ignores. The kernel drops such a
// signal at its source, unless the thread is traced: then it ends the thread's wait.
func (tr *Tracer) mendIfIgnored(task *Task, signal unix.Signal) {
	r := &tr.registers
	if r.Read(task.TID) != nil || !r.Failed() && !r.Call.MayBeCutShort(r.Result()) {
		return
	}
	if DispositionOf(task, signal) != Ignored {
		tr.endWait(task)
		return
	}
	first := !tr.timed[task]
	if tr.mend(task); first && tr.timed[task] && tr.Slept != nil {
		task.waitEnds = task.waitEnds.Add(-tr.Slept(task))
	}
}

// mend repairs the call in tr.registers. Making a call again starts its timeout
// again, so a wait that is repaired often would never end: we keep its time instead.
// One with no timeout is watched too. A signal that wakes it may be taken by
// another thread, and then the call's exit is the only stop that we see.
func (tr *Tracer) mend(task *Task) {
	r := &tr.registers
	if timeout, ok := r.Call.Timeout(); ok && r.Failed() {
		if !tr.timed[task] {
			const never = 100 * 365 * 24 * time.Hour
			tr.timed[task], task.waitEnds = true, time.Now().Add(cmp.Or(max(readTimeout(task, &r.Call, timeout), 0), never))
		} else if !time.Now().Before(task.waitEnds) {
			tr.endWait(task)
			_ = r.SetResult(timeout.Result)
			return
		}
	}
	switch r.Mend(&task.witness) {
	case tracee.Repaired:
		tr.Repaired++
	case tracee.Disturbed:
		tr.endWait(task)
		tr.Disturbed++
	}
}

// leaveWait handles the exit from a wait whose time we keep.
func (tr *Tracer) leaveWait(task *Task) {
	if !tr.registers.Failed() {
		tr.endWait(task)
		return
	}
	// This stop has used up any interruption of ours, and a call cannot be restarted from here.
	_ = tracee.Interrupt(task.TID)
}

// endTimedWaits interrupts the waits whose time is up, and returns the sooner
// of deadline and the end of the next.
func (tr *Tracer) endTimedWaits(deadline time.Time) time.Time {
	for task := range tr.timed {
		switch {
		case task.Stopped:
			tr.endWait(task) // as without us, it sees EINTR when it is continued
		case !time.Now().Before(task.waitEnds):
			if stat, _ := procfs.ReadStat(task.TID); stat.Dying {
				tr.endWait(task) // an interrupt would cut its core short
			} else if event, _ := tracee.Poll(task.TID); event.Kind == tracee.Nothing {
				_ = tracee.Interrupt(task.TID)
			}
		case task.waitEnds.Before(deadline):
			deadline = task.waitEnds
		}
	}
	return deadline
}

func (tr *Tracer) endWait(task *Task) { delete(tr.timed, task) }

// A Disposition is what a signal will do when it is delivered.
type Disposition int

// The dispositions.
const (
	Handled Disposition = iota
	Ignored
	Stops
	Ends
	Crashes // it ends the process, with a core if limits allow
)

// DispositionOf says what a signal will do to a task.
func DispositionOf(task *Task, signal unix.Signal) Disposition {
	status, err := procfs.ReadStatus(task.TID)
	switch {
	case err != nil || status.Bit("SigCgt", int(signal)-1):
		return Handled
	case status.Bit("SigIgn", int(signal)-1):
		return Ignored
	}
	switch signal {
	case unix.SIGCHLD, unix.SIGWINCH, unix.SIGURG, unix.SIGCONT:
		return Ignored
	case unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
		return Stops
	}
	if CanCrash(signal) {
		return Crashes
	}
	return Ends
}

// CanCrash reports whether a signal's default action is a core dump.
func CanCrash(signal unix.Signal) bool {
	switch signal {
	case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGABRT, unix.SIGTRAP,
		unix.SIGSYS, unix.SIGQUIT, unix.SIGXCPU, unix.SIGXFSZ:
		return true
	}
	return false
}

// faultsForever reports whether a fault that should be fatal will only repeat itself.
// The kernel spares the first process of a PID namespace for as long as it is traced.
func faultsForever(task *Task, signal unix.Signal) bool {
	var info tracee.Siginfo
	if signal != unix.SIGSEGV && signal != unix.SIGBUS && signal != unix.SIGILL && signal != unix.SIGFPE ||
		info.Read(task.TID) != nil || info.Code() <= 0 || DispositionOf(task, signal) != Crashes {
		return false
	}
	status, _ := procfs.ReadStatus(task.TID)
	return slices.Contains(status.Ints("NStgid"), 1)
}
