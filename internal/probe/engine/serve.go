package engine

import (
	"fmt"
	"time"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/tracee"
)

// serve handles the events that there are, and waits a while for one if there is none.
func (e *engine) serve(patience time.Duration) {
	var deadline time.Time
	if patience > 0 {
		deadline = time.Now().Add(patience)
	}
	e.inBatch, e.frozen = false, nil
	served, _ := e.follower.Serve(deadline)
	for left := e.follower.Count() - 1; served && left > 0; left-- {
		served, _ = e.follower.Serve(time.Time{})
	}
	e.finishHandovers()
}

// Stopped implements [follow.Observer].
func (e *engine) Stopped(followed *follow.Task, event tracee.Event) {
	if !e.inBatch {
		e.inBatch, e.seen = true, time.Now()
	}
	e.frozen, e.event = nil, event
	defer func() { e.frozen, e.current = nil, nil }()
	if !e.catchPanic(func() { e.handle(followed, event) }) {
		e.keepAfterPanic(followed, event)
	}
}

func (e *engine) handle(followed *follow.Task, event tracee.Event) {
	if e.arming && !e.halting && e.files.nearlyOut() {
		e.endForLackOfFiles()
	}
	if event.Kind == tracee.Execed {
		e.execed(followed)
	}
	t := taskOf(followed)
	if t == nil { // a panic has kept us from taking it on
		e.follower.Release(followed, event)
		return
	}
	e.current = t
	switch event.Kind {
	case tracee.AtSyscall:
		e.CallStops++
		e.atSyscall(t)
	case tracee.Signalled:
		e.signalled(t, event)
		return
	case tracee.Interrupted, tracee.GroupStopped:
		e.interrupted(t, event)
		return
	}
	if len(t.process.wants) > 0 {
		e.handOver(t, event)
		return
	}
	e.resume(t, event)
}

// interrupted handles the stop that we asked for, a new task's first, or one for job control.
func (e *engine) interrupted(t *task, event tracee.Event) {
	t.interrupted = false
	if r := new(tracee.Registers); event.Kind == tracee.GroupStopped && t.inCall && r.Read(t.TID) == nil && r.Failed() {
		e.failCall(t)
	}
	switch p := t.process; {
	case t.enteringHandler:
		t.enteredHandler()
		if event.Kind == tracee.Interrupted {
			event.Kind = tracee.Signalled // with no signal: this stop has interrupted no call
			event.Signal = 0
		}
		e.resume(t, event)
	case (e.halting || p.actionLost || p.releasing) && t.trapPending():
		// A trap is queued behind this stop, and would be fatal once we are gone.
		t.interrupted = true
		_ = tracee.Continue(t.TID, 0)
	case p.actionLost && p.tasks == 1:
		e.follower.Keep(t.Task, event)
		e.restoreAction(t)
	case len(t.due) > 0:
		e.follower.Keep(t.Task, event)
		e.runDue(t)
		if t.Kept != nil && !e.halting {
			t.interrupted = false
			e.resume(t, *t.Kept)
		}
	case e.halting:
		e.follower.Keep(t.Task, event)
		e.repairEarly(t, event)
	default:
		e.resume(t, event)
	}
}

// resume lets a stopped task go on, or go altogether if its process is being released.
func (e *engine) resume(t *task, event tracee.Event) {
	t.interrupted = t.interrupted || len(t.due) > 0
	if t.process.releasing && !t.process.actionLost && !t.interrupted && event.Pass() == 0 {
		e.takeOut(t.space(), t)
		e.release(t, event)
		return
	}
	e.frozen = nil
	e.syncHardware(t)
	// Any stop uses up an interrupt, so it is made again until its own stop has come.
	if t.interrupted || e.halting {
		e.interrupt(t)
	}
	e.Stops++
	e.Held += min(time.Since(e.seen), time.Since(t.Resumed))
	t.Syscalls = t.watchesCalls()
	t.entered = t.entered && t.Syscalls
	e.follower.Resume(t.Task, event)
}

// repairEarly repairs the call of a task that will be held for a while, in case we are killed meanwhile.
func (e *engine) repairEarly(t *task, event tracee.Event) {
	if kept := t.Kept; !t.Stopped {
		t.Kept = &event
		e.follower.Repair(t.Task)
		t.Kept = kept
	}
}

func (e *engine) interrupt(t *task) {
	t.interrupted = true
	e.follower.Interrupt(t.Task)
}

func (e *engine) warn(format string, args ...any) { e.Observer.Warn(fmt.Sprintf(format, args...)) }
