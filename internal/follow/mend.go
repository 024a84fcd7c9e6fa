package follow

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// mendIfIgnored hides a signal that the program ignores. The kernel drops such a
// signal at its source, unless the thread is traced: then it ends the thread's wait.
func (tr *Tracer) mendIfIgnored(task *Task, signal unix.Signal) {
	r := &tr.registers
	if r.Read(task.TID) != nil || !r.Affected() {
		return
	}
	// In doubt an EINTR is mended, since the kernel makes it one again if a handler runs.
	if does := DispositionOf(task.TID, signal); does != Ignored && (does != Unknown || !r.Failed() && byDefault(signal) != Ignored) {
		tr.endWait(task)
		return
	}
	// This is asked before the wait's end is set, or the time between the two would be taken off the wait.
	var slept time.Duration
	if !tr.timed[task] && tr.Slept != nil {
		slept = tr.Slept(task)
	}
	if tr.mend(task); tr.timed[task] {
		task.waitEnds = task.waitEnds.Add(-slept)
	}
}

// mend repairs the call in tr.registers. Making a call again starts its timeout
// again, so a wait that is repaired often would never end: we keep its time instead.
// One with no timeout is watched too. A signal that wakes it may be taken by
// another thread, and then the call's exit is the only stop that we see.
func (tr *Tracer) mend(task *Task) {
	r, goesOn := &tr.registers, task.waitGoesOn
	task.waitGoesOn = false
	if timeout, ok := r.Call.Timeout(); ok && r.Failed() {
		if !tr.timed[task] {
			const never = 100 * 365 * 24 * time.Hour
			tr.timed[task], task.waitEnds = true, time.Now().Add(cmp.Or(max(readTimeout(task, &r.Call, timeout), 0), never))
		} else if !goesOn && !time.Now().Before(task.waitEnds) {
			tr.endWait(task)
			_ = r.SetResult(timeout.Result)
			return
		}
	}
	switch r.Repair(&task.history, &task.stub) {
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
	}
	if !tr.registers.Affected() {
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
