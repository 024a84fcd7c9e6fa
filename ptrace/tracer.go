package ptrace

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// ErrNoStop means that a thread did not stop in time. It has been let go.
var ErrNoStop = errors.New("it did not stop in time")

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
	if err := tracee.Seize(t.TID, 0); err != nil {
		return t.explain(fmt.Errorf("ptrace: %w", err))
	}
	tr.spent = true // until the thread is known to be free
	// SEIZE goes by number, so make sure that the number is still this thread's.
	if _, err := t.Activity(); err != nil {
		return err
	}
	start := time.Now()
	event, err := tr.interrupt(t)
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
	c.registers.Call.Number = -1
	err = t.ReadStopped(c)
	if c.registers.Call.Number >= 0 && event.Kind != tracee.GroupStopped {
		effect := c.registers.Mend()
		c.Repaired, c.Disturbed = effect == tracee.Repaired, effect == tracee.Disturbed
	}
	tr.spent = tracee.Detach(t.TID, event.Pass()) != nil
	c.Pause = time.Since(start)
	return err
}

// interrupt stops a seized thread.
func (tr *Tracer) interrupt(t *Thread) (event tracee.Event, err error) {
	const (
		lookEvery = 20 * time.Millisecond
		// A thread that wants a CPU needs one in order to stop, which a busy machine is slow to give.
		patience = 2 * time.Second
		respin   = 16
	)
	if tracee.Interrupt(t.TID) != nil {
		return event, ErrGone
	}
	if t.spinMisses < 2 || t.spinMisses%respin == 0 {
		if event, err = tracee.Spin(t.TID); event.Kind != tracee.Nothing {
			t.spinMisses = 0
			return event, nil
		}
	}
	t.spinMisses++
	for waited := time.Duration(0); err == nil && waited < patience; waited += lookEvery {
		if event, err = tr.thread.Wait(t.TID, time.Now().Add(lookEvery)); event.Kind != tracee.Nothing {
			return event, nil
		}
		switch status, err := t.Status(); {
		case err != nil || status.State == 'Z': // a leader's exit gives no event while its threads live
			return event, ErrGone
		case status.State != 'R' && status.State != 't':
			return event, ErrNoStop
		}
	}
	switch {
	case errors.Is(err, unix.ECHILD): // an exec has given the thread its leader's ID
		return event, ErrGone
	case err != nil:
		return event, err
	}
	return event, ErrNoStop
}
