package follow

import (
	"time"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// AllStopped reports whether job control has a process stopped, and no task waits for us.
func (tr *Tracer) AllStopped(pid int) bool {
	if event, _ := tracee.Poll(tracee.Any); event.Kind != tracee.Nothing {
		return false
	}
	for task := range tr.threads[pid] {
		if task.Stopped {
			return true
		}
	}
	return false
}

// Freeze stops the other threads of a task that is about to get a fatal signal,
// for good. It is for [Observer.Signalled], and returns what each thread was doing.
func (tr *Tracer) Freeze(dying *Task) map[int]procfs.Stat {
	before := map[int]procfs.Stat{}
	for tid, task := range tr.tasks {
		if task.PID != dying.PID {
			continue
		}
		stat, _ := procfs.ReadStat(tid)
		if stat.State == 't' && !task.Stopped {
			stat.State = 'R' // it ran until an event of ours
		}
		before[tid] = stat
		if task != dying {
			_ = tracee.Interrupt(tid)
		}
	}
	for tid := range before {
		if tid != dying.TID && tr.Hold(tid, func() bool { return false }) == nil {
			tr.frozen = tid
		}
	}
	return before
}

// awaitDeath waits until the signal has reached the frozen threads, which the next Serve would resume.
// Where its disposition is Unknown, it may be handled instead. The dying thread then stops for our interrupt.
func (tr *Tracer) awaitDeath(dying *Task) {
	const patience = 2 * time.Second
	for start := time.Now(); time.Since(start) < patience; tracee.Sleep(100 * time.Microsecond) {
		if event, _ := tracee.Poll(tr.frozen); event.Kind == tracee.Nothing || event.Kind == tracee.Exited {
			break
		}
		if event, _ := tracee.Poll(dying.TID); event.Kind == tracee.Interrupted && !kernel.HasSignalMasks() {
			break
		}
	}
	tr.frozen = 0
}
