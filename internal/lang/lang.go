// Package lang is the interface between the native unwinder and the language
// runtimes, each of which is a package below this one.
package lang

import (
	"io"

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
	Memory io.ReaderAt // a live process changes it while it is read
	// LocalID gives a PID or TID as the process's own PID namespace sees it.
	LocalID func(tid int) int
	// Plumbing asks for the runtime's own frames and goroutines too.
	Plumbing bool
	// Warn tells the user one line; repeats are dropped.
	Warn func(string)
}

// A Detector returns its runtime if the process has it, else nil. It runs for
// every process, and again when mappings change until it has found one.
type Detector func(*Process) Runtime

// A Runtime adds a language's frames to native stacks. It may also be an
// [unwind.Stepper], a [Preparer], a [Capturer], a [Finisher] and an [Annotator].
type Runtime interface {
	// Weave rewrites a thread's physical frames, innermost first: it names those that
	// are the runtime's, adds the language's own and drops plumbing. It may reuse their array.
	Weave(t *Thread, frames []Frame) []Frame
}

// A Thread is the capture that is being woven.
type Thread struct {
	TID   int
	Regs  *regs.Set // only pc and sp are sure to be known
	Stack vmem.Frozen
	End   unwind.End // how the physical walk ended
	// Doubtful is set by Weave if what it read did not validate. The thread is then captured again.
	Doubtful bool
}

// A Frame is a physical frame, or one that a runtime added.
type Frame struct {
	unwind.Frame
	Site *Site // nil for native code
}

// A Site is a place in a language's code. A runtime caches its sites, since the
// pointer is the identity under which samples add up.
type Site struct {
	// Calls is innermost first, and not empty. PC and Via are filled in from the
	// Frame, and so is the module if the Frame has an Image and the call names none.
	Calls []stack.Frame
}

// A Preparer has work to do before each capture of a live thread, while nothing is held.
type Preparer interface{ Prepare(tid int) }

// A Capturer needs more of a live thread than its stack.
type Capturer interface {
	// Capture runs while the thread is held, after its stack was copied: it makes
	// a few calls of into.Copy, allocates nothing and opens no file.
	Capture(tid int, r *regs.Set, into *vmem.Snapshot)
}

// A Finisher may fill in its sites once a process's last sample is taken, if nothing has shown them yet.
type Finisher interface{ Finish() }

// An Annotator adds to a dump once its threads are named: goroutines, locks, warnings.
type Annotator interface{ Annotate(p *stack.Process) }
