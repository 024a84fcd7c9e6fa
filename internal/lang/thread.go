package lang

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A Thread is one capture, unwound. Every runtime sees the same physical frames: what
// they insert and hide takes effect afterwards, in [Thread.Splice].
type Thread struct {
	TID    int
	Regs   *regs.Set // only pc and sp are sure to be known
	Stack  vmem.Frozen
	Frames []Frame    // the physical ones, innermost first
	End    unwind.End // how the walk ended; a runtime that knows of missing calls may change it

	// Doubtful is set by a runtime if what it read did not validate. The thread is then captured again.
	Doubtful bool

	inserted []insertion
}

// A Frame is a physical frame, or a call that a runtime has inserted.
type Frame struct {
	unwind.Frame
	Site *Site // nil for native code
	// Record is the address of the runtime's own record of the call, for its Values.
	Record uint64
	// Plumbing marks a frame that only gets from one call to the next. It is shown on request.
	Plumbing bool
	// Repeats is how many more times the last Cycle frames come, up to this one. Only the dump of a native program has any.
	Cycle   uint8
	Repeats uint32
}

// A Site is a place in a language's code. A runtime caches its sites, since the
// pointer is the identity under which samples add up.
type Site struct {
	// Calls is innermost first; with none, the frame is left out. PC and Via are filled in from the
	// Frame, and so is the module if the Frame has an Image and the call names none.
	Calls []stack.Frame
	// InFile says that the site is one instruction of the Frame's Image, as native code is.
	InFile bool
}

// OwnOrInlined names a frame that stands for the calls that may have been inlined at a place that is not known.
const OwnOrInlined = "(own or inlined code)"

// NoCalls is the site of a physical frame that stands for no call at all.
var NoCalls = &Site{}

func (f *Frame) shown(plumbing bool) bool {
	return (plumbing || !f.Plumbing) && (f.Site == nil || len(f.Site.Calls) > 0)
}

type insertion struct {
	within int
	frame  Frame
}

// Insert adds a call that runs within physical frame i, and so is shown as its callee. Calls
// are inserted innermost first. An i of len(t.Frames) puts one beyond a stack that ends early.
func (t *Thread) Insert(i int, call Frame) { t.inserted = append(t.inserted, insertion{i, call}) }

// Splice appends the finished stack to out.
func (t *Thread) Splice(out []Frame, plumbing bool) []Frame {
	slices.SortStableFunc(t.inserted, func(a, b insertion) int { return cmp.Compare(a.within, b.within) })
	keep := func(f *Frame) {
		if f.shown(plumbing) {
			out = append(out, *f)
		}
	}
	rest := t.inserted
	for i := 0; i <= len(t.Frames); i++ {
		for ; len(rest) > 0 && rest[0].within == i; rest = rest[1:] {
			keep(&rest[0].frame)
		}
		if i < len(t.Frames) {
			keep(&t.Frames[i])
		}
	}
	t.inserted = t.inserted[:0]
	return out
}

// Edited reports whether Splice would give anything but the physical frames.
func (t *Thread) Edited() bool {
	return len(t.inserted) > 0 || slices.ContainsFunc(t.Frames, func(f Frame) bool { return !f.shown(false) })
}
