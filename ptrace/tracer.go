package ptrace

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// ErrNoStop means that a thread did not stop in time. It has been let go.
var ErrNoStop = tracee.ErrNoStop

// ErrDying means that a thread was not stopped because a signal is ending it. A stop would cut its core file short.
var ErrDying = errors.New("it is dying of a signal, and a stop would cut its core file short")

// A Tracer stops threads. It is valid only within the step of [Trace] that was given it.
type Tracer struct {
	thread *tracee.Thread
	// spent is set when a tracee can be released only by ending our OS thread.
	spent bool
}

// Trace calls step until it returns false, on an OS thread that is kept for
// tracing. When [Tracer.Stop] fails, step should return at once: a thread that
// would not stop is released between steps.
//
// To give its waits a deadline, Trace clears SA_RESTART on signal 63.
func Trace(step func(*Tracer) (more bool)) {
	for more := true; more; {
		tracee.OnOwnThread(func(thread *tracee.Thread) {
			for tracer := (&Tracer{thread: thread}); more && !tracer.spent; {
				more = step(tracer)
			}
		})
	}
}

// Stop stops one thread, captures it and lets it go. The other threads run on.
// A few system calls notice a stop, so use [Thread.Peek] on a blocked thread.
func (tr *Tracer) Stop(t *Thread, c *Capture) error {
	if tr.spent {
		return ErrNoStop
	}
	c.Prepare()
	err := tracee.Seize(t.TID, 0)
	if errors.Is(err, unix.EPERM) { // the leader refuses for a moment while another thread executes a program
		err = tracee.Seize(t.TID, 0)
	}
	if err != nil {
		return t.explain(fmt.Errorf("ptrace: %w", err))
	}
	tr.spent = true // until the thread is known to be free
	// SEIZE goes by number, so make sure that the number is still this thread's.
	stat, err := t.stat()
	if err != nil {
		return err
	}
	if stat.Dying {
		return ErrDying
	}
	var history tracee.CallHistory
	history.Look(t.TID)
	start := time.Now()
	event, err := t.halter.Halt(tr.thread, t.TID, t.state)
	if err != nil {
		return err
	}
	if event.Kind == tracee.Exited {
		if t.TID != t.process.pid { // a process's status is for its parent, who may be our caller
			tracee.Reap(t.TID)
			tr.spent = false
		}
		return ErrGone
	}
	err = t.readRegisters(c)
	if err == nil {
		// The repair comes before the copy, since until then it would matter if we were killed.
		if event.Kind != tracee.GroupStopped {
			effect := c.registers.Repair(&history, &t.process.stub)
			c.Repaired, c.Disturbed = effect == tracee.Repaired, effect == tracee.Disturbed
		}
		err = t.copyStopped(c)
	}
	tr.spent = tracee.Detach(t.TID, event.Pass()) != nil
	c.Pause = time.Since(start)
	return err
}
