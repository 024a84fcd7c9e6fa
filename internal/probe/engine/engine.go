// Package engine arms probes in live processes, reports their hits, and puts
// everything back. It is the only code that changes a target.
//
// A probe is a patch where that is safe: the thread runs a handler, and we read what it has recorded. Elsewhere
// it is a breakpoint, if the [Policy] allows one. One OS thread traces every thread of every process, and handles one
// stop at a time from beginning to end. So no thread is ever left part-way past a breakpoint,
// and one scratch area in each module serves them all.
//
// An armed breakpoint kills a process whose tracer is gone, so [Run] belongs in a
// process that the user's signals do not reach: see package helper.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// A Policy says how a probe may be armed.
type Policy int

// The policies. Only with the first does a target outlive the killing of this process.
const (
	PatchOnly Policy = iota
	PatchFirst
	HardwareFirst
	HardwareOnly
	SoftwareOnly
)

func (p Policy) patches() bool { return p == PatchFirst || p == PatchOnly }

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
	// Hit is called while the thread is held at the point, unless the hit has a Copy. It is valid until this returns.
	Hit(*Hit)
	// StackEnd returns the stack pointer of a held thread's outermost frame, if a copy of
	// the stack is all that its later hits need. Otherwise it returns zero.
	StackEnd(*Hit) uint64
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

// An Outcome is what a run did.
type Outcome struct {
	Patched, Hardware, Software int           // the points that were armed in each way
	Stops, CallStops            int           // all stops of threads, and those at system calls
	Held                        time.Duration // the sum of the times from seeing a stop to ending it
	Repaired, Disturbed         int           // system calls that a stop interrupted

	// The places that could not be patched have either got breakpoints, or been refused.
	Fallbacks, Refused Unpatched

	Filtered int // the hits that a handler has turned away
	Waits    int // and those at which it has waited for us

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

	lastEnded *process
	// seen is when the first of the latest batch of events was, and inBatch says that more may be added to it.
	seen    time.Time
	inBatch bool

	hardwareWorks func() bool // debug registers do, and may be used
	arming        bool        // new programs and modules get their probes
	halting       bool        // a task that has stopped for our interrupt is kept stopped

	hazards   access.Hazards
	handovers []handover

	files  fileLimit
	ending bool  // the trace cannot go on, as when we are nearly out of descriptors
	broken error // a panic, for which we are leaving

	owner      handler.Owner
	reading    map[*space]bool // those that have a buffer
	spinMisses int
	clock      clock
	languages  lang.Files

	current *task        // whose stop is being handled
	event   tracee.Event // and that stop
	frozen  *frozen

	stop       stop
	hit        Hit
	unwindFrom regs.Set
}

// Run probes the targets until they end or the observer has had enough. They are
// as they were by the time it returns, even if the observer panics.
func Run(options Options) (outcome Outcome, err error) {
	found := newFinder(options.Probes)
	if found.needsBreakpoints() && !kernel.CanSetBreakpoints() {
		if !options.Policy.patches() {
			return outcome, fmt.Errorf("%w; leave out --breakpoints", ErrNeedsBreakpoint)
		}
		options.Policy = PatchOnly
	}
	hardware := sync.OnceValue(func() bool { return options.Policy != SoftwareOnly && hardwareWorks() })
	if found.needsBreakpoints() && !options.Policy.patches() {
		hardware() // before any thread is stopped
	}
	const tries = 20
	for try := 0; try == 0 || errors.Is(err, errExecuting) && try < tries; try++ {
		err = found.check(&options)
		if err != nil {
			continue
		}
		tracee.OnOwnThread(func(thread *tracee.Thread) {
			debug.SetPanicOnFault(true) // a mapped file may be cut short
			e := &engine{Options: options, finder: found, thread: thread, hardwareWorks: hardware, files: readFileLimit()}
			e.owner.Wake, e.reading, e.clock = thread.Wake, map[*space]bool{}, newClock()
			e.follower = follow.New(thread, e)
			e.follower.Spins = true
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
	e.catchPanic(func() { err = e.trace() })
	e.leave()
	return cmp.Or(err, e.broken)
}

func (e *engine) trace() error {
	e.arming = true
	if e.Child != nil {
		e.Child.Release()
	} else if err := e.armRunning(); err != nil {
		return err
	}
	e.Observer.Armed()
	for e.follower.Count() > 0 && !e.Outcome.Exited && !e.ending && e.broken == nil && e.Observer.Resumed() {
		patience := 50 * time.Millisecond
		if e.collect() {
			patience = 0
		}
		e.serve(patience)
	}
	return nil
}
