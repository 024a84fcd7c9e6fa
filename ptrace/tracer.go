package ptrace

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// ErrNoStop means that a thread did not stop in time. It has been let go.
var ErrNoStop = tracee.ErrNoStop

// ErrDying means that a thread was not stopped because a signal is ending it. A stop would cut its core file short.
var ErrDying = errors.New("it is dying of a signal, and a stop would cut its core file short")

// ErrInspected means that a thread was not stopped because its process is about to trace itself, as LeakSanitizer does at exit.
var ErrInspected = errors.New("its process is tracing itself, as for a leak check, and a stop could make that fail")

// A Tracer stops threads. It is valid only within the step of [Trace] that was given it.
type Tracer struct {
	thread *tracee.Thread
	// spent is set when a tracee can be released only by ending our OS thread.
	spent bool
	guard *guard // nil until a stop has bystanders
}

// Trace calls step until it returns false, on an OS thread that is kept for
// tracing. When [Tracer.Stop] fails, step should return at once: a thread that
// would not stop is released between steps.
//
// To give its waits a deadline, Trace clears SA_RESTART on signal 63.
func Trace(step func(*Tracer) (more bool)) {
	tracer := new(Tracer)
	defer func() { tracer.guard.end() }()
	for more := true; more; {
		tracee.OnOwnThread(func(thread *tracee.Thread) {
			tracer.thread, tracer.spent = thread, false
			for more && !tracer.spent {
				more = step(tracer)
			}
		})
	}
}

// Stop stops one thread, captures it and lets it go. The other threads run on.
// A call that the stop interrupts is restarted. A transfer that it cuts short is finished, which
// takes a write to the target. A few calls notice even so, so use [Thread.Peek] on a blocked thread.
func (tr *Tracer) Stop(t *Thread, c *Capture) error {
	if tr.spent {
		return ErrNoStop
	}
	c.Prepare()
	bystanders := t.process.bystandersOf(t)
	if t.isBeingInspected() { // last, so that there is little time for that to begin
		return ErrInspected
	}
	if len(bystanders) == 0 {
		return tr.stop(t, c, nil)
	}
	if tr.guard == nil {
		tr.guard = startGuard()
	}
	tr.guard.seize(t.process, bystanders)
	defer tr.guard.release(c)
	return tr.stop(t, c, tr.guard)
}

// seize waits a little for another tracer, which may be one like us that holds a thread only for a moment.
func (t *Thread) seize() error {
	const patience, pause = 200 * time.Millisecond, 50 * time.Microsecond
	err := tracee.Seize(t.TID, 0)
	// With no tracer, it has just gone; or the leader refuses for a moment while another thread executes a program.
	for start, unexplained := time.Now(), 0; errors.Is(err, unix.EPERM) && unexplained < 3; {
		status, _ := procfs.ReadStatus(t.TID)
		switch other := status.Int("TracerPid"); {
		case other == 0:
			unexplained++
		case other == t.process.lastingTracer || time.Since(start) > patience:
			t.process.lastingTracer = other
			return err
		default:
			tracee.Sleep(pause + rand.N(pause))
		}
		err = tracee.Seize(t.TID, 0)
	}
	return err
}

func (tr *Tracer) stop(t *Thread, c *Capture, g *guard) error {
	if err := t.seize(); err != nil {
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
			c.note(c.registers.Repair(&history, &t.process.stub))
		}
		err = t.copyStopped(c)
	}
	if g != nil {
		g.beforeDetach(t.TID)
	}
	tr.spent = tracee.Detach(t.TID, event.Pass()) != nil
	c.Pause = time.Since(start)
	return err
}
