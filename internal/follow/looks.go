package follow

// gVisor does not wake a thread for a signal that comes while the thread is in a stop. It looks for signals
// after a stop for a signal or an interrupt, but not after one at a system call, a clone or an exec. The signal
// would then stay pending for good. Nothing shows it, so a thread that has had such a stop is soon interrupted.

import (
	"time"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A wait that is restarted after the interrupt has a stop at its entry, and so needs another. Each comes later than the last.
const firstLook, latestLook = 10 * time.Millisecond, time.Second

// A look is an interrupt that has a task look for signals.
type look struct {
	due   time.Time // zero if it needs none
	delay time.Duration
	stops int // at which a signal may have been missed, since the last
}

// planLook is for a task that is going on from an event.
func (tr *Tracer) planLook(task *Task, event tracee.Event) {
	const ofOneCall = 2
	if kernel.WakesAfterEveryStop() {
		return
	}
	l := &task.look
	switch event.Kind {
	case tracee.Interrupted, tracee.GroupStopped:
		l.due, l.stops = time.Time{}, 0
		return
	case tracee.Signalled: // a look that is due still serves to learn a socket's timeout
		return
	}
	l.stops++
	switch {
	case l.due.IsZero():
		l.delay = min(max(2*l.delay, firstLook), latestLook)
	case l.stops > ofOneCall && l.delay > firstLook: // it has left the wait
		l.delay = firstLook
	default:
		return
	}
	l.due = task.Resumed.Add(l.delay)
	if tr.nextLook.IsZero() || l.due.Before(tr.nextLook) {
		tr.nextLook = l.due
	}
}

// takeLooks interrupts the tasks whose look is due, and returns the sooner of deadline and the next.
func (tr *Tracer) takeLooks(deadline time.Time) time.Time {
	if tr.nextLook.IsZero() {
		return deadline
	}
	if now := time.Now(); !now.Before(tr.nextLook) {
		tr.nextLook = time.Time{}
		for _, task := range tr.tasks {
			switch due := task.look.due; {
			case due.IsZero():
			case now.Before(due):
				if tr.nextLook.IsZero() || due.Before(tr.nextLook) {
					tr.nextLook = due
				}
			default:
				task.look.due = time.Time{}
				if stat, _ := procfs.ReadStat(task.TID); !stat.Dying && !task.Stopped {
					task.needsStop = tracee.Interrupt(task.TID) == nil
				}
			}
		}
	}
	if !tr.nextLook.IsZero() && tr.nextLook.Before(deadline) {
		return tr.nextLook
	}
	return deadline
}
