// Package lang is the contract between fpstack and the language runtimes, each of
// which is a package below this one. A runtime is listed in internal/target/runtimes.go.
package lang

import (
	"io"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A Process is what a runtime may know of its process, live or in a core.
type Process struct {
	PID    int // zero for a core
	Arch   *regs.Arch
	Space  *symbols.Space
	Memory io.ReaderAt // a live process changes it while it is read; read it through package remote
	// Files is shared by all the processes of a run: see [OfFile].
	Files *Files
	// LocalID gives a PID or TID as the process's own PID namespace sees it.
	LocalID func(tid int) int
	// Plumbing asks for the runtime's own frames and tasks too.
	Plumbing bool
	// Wanted is the values that [Runtime.Values] will be asked for.
	Wanted Wanted
	// Warn tells the user one line; repeats are dropped.
	Warn func(string)
	// NoHint stops the advice to get a module's debug information. It may be nil.
	NoHint func(*symbols.Module)
}

// Unread gives the one line on an interpreter that is recognised but not read.
// Its debug information would not name the program's functions, so none is advised.
func (p *Process) Unread(interpreter *symbols.Image, line string) {
	p.Warn(line)
	if p.NoHint != nil {
		p.NoHint(interpreter.Module)
	}
}

// A Detector returns its runtime if the process has it, else nil. It runs for every process,
// and again when mappings change until it has found one, so it must say no quickly.
type Detector func(*Process) Runtime

// A Runtime is one language in one process. It embeds [Base] for the methods that it does not need.
// A thread goes through them in this order. No runtime depends on coming before or after another.
type Runtime interface {
	// Prepare comes before each capture of a live thread, while nothing is held.
	Prepare(tid int)
	// Capture runs while the thread is held, after its stack was copied: it makes
	// a few calls of into.Copy, allocates nothing and opens no file.
	Capture(tid int, r *regs.Set, into *vmem.Snapshot)
	// Stepper returns what finds callers from the runtime's own tables, or nil.
	Stepper() unwind.Stepper
	// Frames marks the physical frames that are the runtime's, and inserts the calls that run within them.
	Frames(t *Thread)
	// Values fills in the arguments and locals of one of t's frames, whose Site may be another runtime's.
	// calls is that frame, named. It runs only if they were asked for, while t's copy is still valid.
	Values(t *Thread, f *Frame, calls []stack.Frame, want Wanted)
	// ThreadName returns the language's own name for a thread, or "". A sampler asks a few times a second.
	ThreadName(tid int) string

	// Describe adds to a dump once its threads are named: tasks, waits and notes.
	Describe(p *snapshot.Process)
	// Finish comes after the process's last sample. It may fill in sites that had no name.
	Finish()
}

// Wanted says which values a dump shows.
type Wanted struct{ Args, Locals bool }

// Base is a runtime that adds nothing.
type Base struct{}

// Prepare does nothing.
func (Base) Prepare(int) {}

// Capture copies nothing.
func (Base) Capture(int, *regs.Set, *vmem.Snapshot) {}

// Stepper returns nil.
func (Base) Stepper() unwind.Stepper { return nil }

// Frames leaves the frames as they are.
func (Base) Frames(*Thread) {}

// Values gives none.
func (Base) Values(*Thread, *Frame, []stack.Frame, Wanted) {}

// ThreadName knows none.
func (Base) ThreadName(int) string { return "" }

// Describe adds nothing.
func (Base) Describe(*snapshot.Process) {}

// Finish does nothing.
func (Base) Finish() {}
