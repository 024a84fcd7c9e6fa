package engine

import (
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// halt stops every task that can be stopped. One that sleeps where no signal reaches
// it runs no instruction before it does stop, which is as good.
func (e *engine) halt() {
	e.halting = true
	for t := range e.tasks {
		if t.Kept == nil && !t.dying() {
			e.interrupt(t)
		}
	}
	const briefSleep = 100 * time.Millisecond
	for start := time.Now(); e.anyRunning(time.Since(start) > briefSleep); {
		e.serve(10 * time.Millisecond)
	}
}

// dying reports whether a task may be writing a core, which an interrupt would cut short.
func (t *task) dying() bool {
	stat, _ := procfs.ReadStat(t.TID)
	return stat.Dying
}

func (e *engine) anyRunning(exceptAsleep bool) bool {
	for t := range e.tasks {
		if t.Kept != nil {
			continue
		}
		// A leader that has exited gives no event while its threads live, and a core may take minutes.
		stat, err := procfs.ReadStat(t.TID)
		silent := stat.Dead() && t.TID == t.process.pid && t.process.tasks > 1 || stat.Dying && !stat.Dead()
		if err == nil && !silent && (stat.State != 'D' || !exceptAsleep) {
			return true
		}
	}
	return e.follower.HasNewborn()
}

// leave puts everything back, and must be the last that our thread does. It waits as long as that takes.
func (e *engine) leave() {
	e.arming = false
	e.halt()
	for _, t := range e.oneInEachProcess() {
		e.catchPanic(func() { e.awaitMarkers(t.space(), t.space().markersOf()) })
	}
	for _, t := range e.oneInEachProcess() {
		if t.Kept != nil && len(t.space().sites) > 0 && t.process.lacksAction(t.TID) {
			e.restoreAction(t)
		}
	}
	e.halt()
	for start, warned := time.Now(), false; ; e.serve(10 * time.Millisecond) {
		for t := range e.tasks {
			e.takeOut(t.space(), nil)
		}
		last := !e.anyAtRisk()
		for t := range e.tasks {
			if t.Kept == nil {
				continue
			}
			e.reportCall(t, 0, false) // one that it is still blocked in
			if last {
				e.prepareDetach(t)
			} else {
				e.release(t, *t.Kept) // the others may be waiting for it
			}
		}
		if last {
			return
		}
		if !warned && time.Since(start) > time.Second {
			warned = true
			e.warn("waiting for a thread in uninterruptible sleep, which must wake before it can be let go")
		}
	}
}

// anyAtRisk reports whether a task that is not held could come to harm without us.
func (e *engine) anyAtRisk() bool {
	for t := range e.tasks {
		if t.Kept != nil {
			continue
		}
		stat, err := procfs.ReadStat(t.TID)
		if err == nil && !stat.Dead() && !stat.Dying && (stat.State != 'D' || t.registers != tracee.Breakpoints{} || t.trapPending() || t.copyingChanges()) {
			return true
		}
	}
	return e.follower.HasNewborn()
}

// prepareDetach readies a held task for the end of our thread, which lets all of them go at once. One by
// one, an ignored signal for a task that is still held would fail the wait of one that is not.
func (e *engine) prepareDetach(t *task) {
	e.syncHardware(t)
	e.follower.Repair(t.Task)
	e.forget(t)
}

func (e *engine) release(t *task, event tracee.Event) {
	e.syncHardware(t)
	if e.follower.Release(t.Task, event) {
		e.forget(t)
	}
}
