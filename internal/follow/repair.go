package follow

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A wait is a call that we have restarted. That starts its timeout again, so a wait that
// is repaired often would never end: we keep its time instead, and watch for its exit.
type wait struct {
	began time.Time
	limit time.Duration // zero if it has none, or we cannot learn it
	// goesOn is set once TimedOut has said so.
	goesOn bool
	// asking is the thread as its wait failed, from when it is sent to ask its socket's timeout until it waits again.
	asking *tracee.Registers
}

func (w *wait) over() bool { return w.limit > 0 && time.Since(w.began) >= w.limit }

// repairIfIgnored hides a signal that the program ignores. The kernel drops such a
// signal at its source, unless the thread is traced: then it ends the thread's wait.
func (tr *Tracer) repairIfIgnored(task *Task, signal unix.Signal) {
	r := &tr.registers
	w := tr.waits[task]
	if r.Read(task.TID) != nil || !r.Affected() && (w == nil || w.asking == nil) {
		return
	}
	// If a handler ran, it would not end a call that was made from the stub. So the timeout is asked for at a stop of our own.
	if w == nil && r.RestartsOnSocket() {
		task.callsToWatch = callsAfterSignal
		return
	}
	// In doubt an EINTR is repaired, since the kernel makes it one again if a handler runs.
	if does := DispositionOf(task.TID, signal); does != Ignored && (does != Unknown || !r.Failed() && byDefault(signal) != Ignored) {
		tr.failWait(task)
		return
	}
	task.callsToWatch = callsAfterSignal
	tr.repair(task, true)
}

// waitBegan returns a time by which the task's wait had begun. signalled says that a signal may have ended it.
func (tr *Tracer) waitBegan(task *Task, signalled bool) time.Time {
	if !task.entered.IsZero() {
		return task.entered
	}
	var slept time.Duration
	if signalled && tr.Slept != nil {
		slept = tr.Slept(task)
	}
	return time.Now().Add(-slept) // from after the asking, or its time would be taken off the wait
}

// repair repairs the call in tr.registers. signalled says that a signal may be what ended it.
func (tr *Tracer) repair(task *Task, signalled bool) {
	r, w := &tr.registers, tr.waits[task]
	failed := *r
	known := true
	if _, ok := r.Call.Timeout(); ok && r.Failed() {
		switch {
		case w == nil:
			w = &wait{began: tr.waitBegan(task, signalled)}
			tr.waits[task] = w
			w.limit, known = tracee.TimeLimit(task.PID, task.TID, &r.Call)
		case !w.goesOn && w.over():
			tr.endWait(task)
			_ = r.TimeOut()
			return
		}
	}
	switch r.Repair(&task.history, &task.stub) {
	case tracee.Repaired:
		tr.Repaired++
	case tracee.Disturbed:
		tr.endWait(task)
		tr.Disturbed++
		return
	}
	switch {
	case known || r.Failed() && !r.RestartsOnSocket():
	case failed.InStub():
		w.limit = failed.AskedTimeLimit()
	case failed.AskTimeLimit(&task.stub) == nil:
		w.asking = &failed
	}
}

// atSyscall handles a stop at a system call, for a task whose calls we watch for our own sake.
func (tr *Tracer) atSyscall(task *Task) {
	r, w := &tr.registers, tr.waits[task]
	leaving := tracee.LeavingSyscall(task.TID)
	switch {
	case r.Read(task.TID) != nil:
	case w != nil && w.asking != nil && r.InStub():
		if leaving {
			w.limit = r.AskedTimeLimit()
		}
	case !leaving:
		task.callsToWatch = max(task.callsToWatch-1, 0)
		task.entered = time.Now()
		if w != nil {
			w.asking, w.goesOn = nil, false
		}
	default:
		if !r.Failed() {
			tr.endWait(task)
		}
		// This stop has used up any interrupt of ours, and a call cannot be restarted from here.
		if r.Affected() {
			task.needsStop = true
		} else {
			task.entered = time.Time{}
		}
	}
}

// endTimedWaits interrupts the waits whose time is up, and returns the sooner
// of deadline and the end of the next.
func (tr *Tracer) endTimedWaits(deadline time.Time) time.Time {
	for task, w := range tr.waits {
		switch ends := w.began.Add(w.limit); {
		case w.limit == 0 || w.asking != nil || w.goesOn || task.Kept != nil:
		case w.over():
			if stat, _ := procfs.ReadStat(task.TID); stat.Dying {
				tr.endWait(task) // an interrupt would cut its core short
			} else if event, _ := tracee.Poll(task.TID); event.Kind == tracee.Nothing {
				_ = tracee.Interrupt(task.TID)
			}
		case ends.Before(deadline):
			deadline = ends
		}
	}
	return deadline
}

// failWait is for a stopped task that gets a signal of its own, or is stopped by one. As without us, it sees EINTR.
func (tr *Tracer) failWait(task *Task) {
	if w := tr.waits[task]; w != nil && w.asking != nil {
		_ = w.asking.Write()
	}
	tr.endWait(task)
}

func (tr *Tracer) endWait(task *Task) { delete(tr.waits, task) }

func (tr *Tracer) watchesCalls(task *Task) bool {
	return tr.waits[task] != nil || task.callsToWatch > 0 || !task.entered.IsZero()
}

// TimedOut reports whether a task is in a wait that we restarted, and whose time is up.
// The answer holds until the task is back in the call, however many stops come first.
func (tr *Tracer) TimedOut(task *Task) bool {
	w := tr.waits[task]
	if w == nil {
		return false
	}
	w.goesOn = !w.over()
	return !w.goesOn
}
