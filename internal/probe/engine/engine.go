// Package engine arms probes in live processes, reports their hits, and puts
// everything back. It is the only code that changes a target.
//
// One OS thread traces every thread of every process, and handles one stop at a
// time from beginning to end. So no thread is ever left part-way past a breakpoint,
// and one scratch area in each module serves them all.
//
// An armed breakpoint kills a process whose tracer is gone, so [Run] belongs in a
// process that the user's signals do not reach: see package helper.
package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/symbols"
)

// A Policy says which kinds of breakpoint may be used.
type Policy int

// The policies.
const (
	HardwareFirst Policy = iota
	HardwareOnly
	SoftwareOnly
)

// Options say what to probe. They have either PIDs or a Child.
type Options struct {
	PIDs   []int
	Child  *launch.Child // not yet released
	Follow bool          // probe the processes that the targets start, too
	// Wait accepts a probe that matches nothing in the PIDs yet.
	Wait bool

	Probes   []*probe.Probe
	Policy   Policy
	Modules  *symbols.Cache
	Observer Observer
}

// An Observer is called from the tracing thread, and the target waits for it.
type Observer interface {
	// Armed says that no hit from now on will be missed.
	Armed()
	// Hit is called while the thread is stopped at the place. The hit is valid until it returns.
	Hit(*Hit)
	// Resumed is the time for work that no thread need be stopped for. It is called
	// after every few stops and at least twenty times a second, until it returns false.
	Resumed() (more bool)
	// Signalled says that a target is getting a signal of its own.
	Signalled(pid, tid int, signal unix.Signal)
	// Remapped says that a process has loaded or unloaded a module.
	Remapped(pid int)
	// Execed says that a process runs another program.
	Execed(pid int)
	// Exited says that a thread has ended or been let go, and whether it was its process's last.
	Exited(pid, tid int, last bool)
	Warn(string)
}

// A Hit is a thread at a place.
type Hit struct {
	PID, TID int
	Place    *probe.Place
	probe.Moment
	// AfterCall says that the thread is at the return address of a marker's call. Regs is as at the call.
	AfterCall bool
}

// An Outcome is what a run did.
type Outcome struct {
	Hardware, Software  int           // the places that were armed in each way
	Stops, CallStops    int           // all stops of threads, and those at system calls
	Held                time.Duration // the sum of the times from seeing a stop to ending it
	Repaired, Disturbed int           // system calls that a stop interrupted

	Exited bool // the Child has, with Status
	Status int
	// Unmatched has an error for each probe that was never armed anywhere.
	Unmatched error
}

type engine struct {
	Options
	Outcome
	*finder
	thread   *tracee.Thread
	follower *follow.Tracer

	tasks     map[int]*task
	newborn   map[int]newborn // stopped, but not yet reported by their creators
	lastEnded *process
	queue     []tracee.Event // taken, but not yet handled
	seen      time.Time      // when they were
	misses    int            // the waits since spinning last found an event

	hardware bool // debug registers work, and may be used
	arming   bool // new programs and modules get their probes
	halting  bool // a task that has stopped for our interrupt is kept stopped

	files   fileLimit
	crowded bool // we are nearly out of them, and leaving

	stop stop
	hit  Hit
}

// Run probes the targets until they end or the observer has had enough. They are
// as they were by the time it returns, even if the observer panics.
func Run(options Options) (outcome Outcome, err error) {
	found := newFinder(options.Probes)
	hardware := options.Policy != SoftwareOnly && found.needsBreakpoints() && hardwareWorks()
	const tries = 20
	for try := 0; try == 0 || errors.Is(err, errExecuting) && try < tries; try++ {
		if err = found.check(&options); err != nil {
			continue
		}
		tracee.OnOwnThread(func(thread *tracee.Thread) {
			debug.SetPanicOnFault(true) // a mapped file may be cut short
			e := &engine{
				Options: options, finder: found, thread: thread, follower: follow.Steered(thread),
				tasks: map[int]*task{}, newborn: map[int]newborn{}, hardware: hardware, files: readFileLimit(),
			}
			err = e.run()
			outcome = e.Outcome
			outcome.Repaired, outcome.Disturbed = e.follower.Repaired, e.follower.Disturbed
		})
	}
	if err == nil {
		outcome.Unmatched = found.unmatched()
	}
	return outcome, err
}

func (e *engine) run() (err error) {
	if e.Child != nil {
		err = e.seizeChild()
	} else {
		err = e.seizeAll()
	}
	if err != nil {
		return err // no thread has been stopped, and the end of ours lets them go
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error, after which the probes were removed: %v", cause)
		}
		e.leave()
	}()
	e.arming = true
	if e.Child != nil {
		e.Child.Release()
	} else if err := e.armRunning(); err != nil {
		return err
	}
	e.Observer.Armed()
	for len(e.tasks)+len(e.newborn) > 0 && !e.Exited && !e.crowded && e.Observer.Resumed() {
		e.serve(50 * time.Millisecond)
	}
	return nil
}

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
		e.handle(event)
	}
	e.adoptOrphans()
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
		e.crowded, e.arming = true, false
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
	case (e.halting || p.actionLost) && t.trapPending():
		// A trap is queued behind this stop, and would be fatal once we are gone.
		t.interrupted = true
		_ = tracee.Continue(t.tid, 0)
	case p.actionLost && p.tasks == 1:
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
	if t.process.stranger && !t.process.actionLost && event.Pass() == 0 {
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
	e.follower.Pass(event, t.watchesCalls())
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
		if !t.process.unwatched && !e.crowded {
			e.hit = Hit{PID: t.process.pid, TID: t.tid, Place: b.place}
			e.hit.Memory, e.hit.Bias = t.space().process, b.bias
			fill(&e.hit)
			e.Observer.Hit(&e.hit)
		}
	}
}

func (e *engine) warn(format string, args ...any) { e.Observer.Warn(fmt.Sprintf(format, args...)) }
