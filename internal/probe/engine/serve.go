package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// serve handles every event that there is, and waits a while for one if there is none.
func (e *engine) serve(patience time.Duration) {
	if len(e.queue) == 0 && !e.spin() {
		if err := e.follower.Await(time.Now().Add(patience)); errors.Is(err, unix.ECHILD) {
			for _, t := range e.tasks {
				e.forget(t) // an exec by a thread that was not ours took it away
			}
		}
	}
	// All are taken first, since the kernel would offer the same busy thread again and again.
	for event := tracee.Take(); event.Kind != tracee.Nothing; event = tracee.Take() {
		if event.Kind == tracee.Execed { // any stop under this ID was the old leader's
			e.queue = slices.DeleteFunc(e.queue, func(old tracee.Event) bool { return old.TID == event.TID })
		}
		e.queue = append(e.queue, event)
	}
	e.seen = time.Now()
	for len(e.queue) > 0 {
		event := e.queue[0]
		e.queue = slices.Delete(e.queue, 0, 1)
		if !e.survive(func() { e.handle(event) }) {
			e.salvage(event)
		}
	}
	e.adoptOrphans()
	e.finishHandovers()
}

// spin polls for as long as a busy thread takes to come round to its probe, which spares it the
// work of waking us. That is in vain if it needs our CPU, so after some misses it is seldom tried.
func (e *engine) spin() (found bool) {
	const usualRound, mostMisses, tryEvery = 60 * time.Microsecond, 2, 64
	if e.misses++; e.misses > mostMisses && e.misses%tryEvery != 0 {
		return false
	}
	for start := time.Now(); time.Since(start) < usualRound; {
		if event := tracee.Take(); event.Kind != tracee.Nothing {
			e.queue, e.misses = append(e.queue, event), 0
			return true
		}
	}
	return false
}

func (e *engine) handle(event tracee.Event) {
	if e.arming && !e.halting && e.files.nearlyOut() {
		e.warn("the trace ends here, since %s", e.files.advice())
		e.ending, e.arming = true, false
	}
	t := e.tasks[event.TID]
	switch {
	case event.Kind == tracee.Exited:
		e.exited(event)
		return
	case event.Kind == tracee.Execed:
		t = e.execed(event.TID)
	case t == nil:
		e.noteNewborn(event)
		return
	}
	switch event.Kind {
	case tracee.Spawned:
		e.spawned(t)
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
	if r := new(tracee.Registers); event.Kind == tracee.GroupStopped && t.inCall && r.Read(t.tid) == nil && r.Failed() {
		e.failCall(t)
	}
	switch p := t.process; {
	case t.enteringHandler:
		if t.enteredHandler(); event.Kind == tracee.Interrupted {
			event.Kind = tracee.Signalled // with no signal: this stop has interrupted no call
			event.Signal = 0
		}
		e.resume(t, event)
	case (e.halting || p.actionLost || p.releasing) && t.trapPending():
		// A trap is queued behind this stop, and would be fatal once we are gone.
		t.interrupted = true
		_ = tracee.Continue(t.tid, 0)
	case p.actionLost && p.tasks == 1:
		t.held = &event
		e.restoreAction(t)
	case e.halting:
		t.held = &event
	default:
		e.resume(t, event)
	}
}

// resume lets a stopped task go on, or go altogether if it is none of our business.
func (e *engine) resume(t *task, event tracee.Event) {
	t.held = nil
	if t.process.releasing && !t.process.actionLost && !t.interrupted && event.Pass() == 0 {
		t.space().disarm()
		e.release(t, event)
		return
	}
	e.syncHardware(t)
	// Any stop uses up an interrupt, so it is made again until its own stop has come.
	if t.interrupted || e.halting {
		e.interrupt(t)
	}
	e.Stops++
	e.Held += time.Since(e.seen)
	t.entered = t.entered && t.watchesCalls()
	e.follower.Pass(event, t.watchesCalls())
	if e.follower.Task(t.tid) == nil { // it was let go to die, so no event will tell of that
		e.forget(t)
	}
}

func (e *engine) interrupt(t *task) {
	t.interrupted = true
	e.follower.Interrupt(t.tid)
}

// report gives the observer a hit of each place. A fault in it must not leave the thread half-way.
func (e *engine) report(t *task, places []binding, fill func(*Hit)) {
	defer func() {
		if cause := recover(); cause != nil {
			e.warn("a hit could not be read: %v", cause)
		}
	}()
	for _, b := range places {
		if !t.process.unwatched && !e.ending {
			e.hit = Hit{PID: t.process.pid, TID: t.tid, Place: b.place}
			e.hit.Memory, e.hit.Bias = t.space().process, b.bias
			fill(&e.hit)
			e.Observer.Hit(&e.hit)
		}
	}
}

func (e *engine) warn(format string, args ...any) { e.Observer.Warn(fmt.Sprintf(format, args...)) }
