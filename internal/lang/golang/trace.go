package golang

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

const (
	maxGoroutineStack = 64 << 20 // bytes read of one goroutine's stack
	maxTraceFrames    = 1 << 20  // physical frames of one goroutine
	maxListFrames     = 1 << 22  // named frames of all distinct stacks together
	maxListSteps      = 1 << 28  // physical frames of all goroutines together
)

// unreadC stands for the frames between a call to C and the callback in which a goroutine is parked.
const unreadC = "[C frames, not read]"

// start returns the pc and sp at which a parked goroutine's stack begins.
func (g *g) start() (pc, sp uint64) {
	if g.syscallSP != 0 {
		return g.syscallPC, g.syscallSP
	}
	return g.pc, g.sp
}

// inUse returns the part of a parked goroutine's stack to read.
func (g *g) inUse() span {
	_, sp := g.start()
	if !g.stack.holds(sp) {
		return span{}
	}
	return span{sp, sp + min(g.stack.hi-sp, maxGoroutineStack)}
}

// A trace is a named stack, shared by all the goroutines that have it.
type trace struct {
	frames  []stack.Frame
	end     string
	system  bool
	blocker blocker
	defers  bool // one of its functions has a defer statement
}

// A stackSet walks goroutines, and names each distinct stack once.
type stackSet struct {
	*Runtime
	stacks  intern.Stacks
	entries intern.Table[uint64]
	traces  []*trace // by the number of the stack
	budget  int      // named frames left
	steps   int      // physical frames left

	window window
	key    []int32
}

func newStackSet(r *Runtime) stackSet {
	return stackSet{Runtime: r, budget: maxListFrames, steps: maxListSteps}
}

// A window is a copy of a goroutine's stack.
type window struct {
	arch  *regs.Arch
	start uint64
	data  []byte
}

func (w *window) Word(addr uint64) (uint64, bool) {
	if rest := from(w.data, addr-w.start); len(rest) >= w.arch.WordSize {
		return w.arch.Word(rest), true
	}
	return 0, false
}

// walk returns the stack of a parked goroutine, given a copy of the part in use.
func (s *stackSet) walk(g *g, data []byte) *trace {
	reason := s.follow(g, data)
	if s.budget < 0 { // no more frames are named, so all stacks are alike
		s.key, s.path, reason = s.key[:0], s.path[:0], unwind.TooDeep
	}
	s.key = append(s.key, s.entries.ID(g.entry), int32(reason))
	id := s.stacks.ID(s.key)
	if int(id) < len(s.traces) {
		return s.traces[id]
	}
	s.traces = append(s.traces, s.name(g, reason))
	return s.traces[id]
}

// follow fills the path and its key. It stays on the goroutine's stack, where a callback's frame leads past those of C.
func (s *stackSet) follow(g *g, data []byte) unwind.Reason {
	pc, sp := g.start()
	s.window, s.path, s.key = window{s.arch, sp, data}, s.path[:0], s.key[:0]
	for at := s.savedPosition(pc, sp, g.link); len(s.path) < maxTraceFrames && s.steps > 0; s.steps-- {
		p := s.frameInfo(at.pc, at.exact)
		if p == nil {
			return unwind.NoUnwindInfo
		}
		s.path, s.key = append(s.path, at), append(s.key, p.serial<<1|int32(at.pc-p.addr))
		if p.role == bottom {
			return unwind.Root
		}
		next, failure, ok := s.caller(p, at, &s.window)
		if !ok {
			return failure.Reason
		}
		at = next
	}
	return unwind.TooDeep
}

// name expands the path, for as long as the budget lasts.
func (s *stackSet) name(g *g, reason unwind.Reason) *trace {
	frames, callee, defers := make([]stack.Frame, 0, min(len(s.path), max(s.budget, 0))), "", false
	for _, at := range s.path {
		p := s.frameInfo(at.pc, at.exact)
		s.budget -= len(s.callsAt(p))
		if s.budget < 0 {
			return s.newTrace(g, frames, unwind.TooDeep.String())
		}
		if p.role == callback {
			frames = append(frames, stack.Frame{Function: unreadC, Lang: stack.Native, Via: unwind.ViaRuntime.String()})
		}
		for _, frame := range s.site(p, callee).Calls {
			frames = append(frames, p.module.locate(frame, at.pc))
		}
		callee, defers = p.function(), defers || p.defers
	}
	t := s.newTrace(g, frames, reason.String())
	if !t.system {
		t.blocker, t.defers = s.blockerOf(s.path), defers
	}
	return t
}

// ofThread returns the stack of a goroutine that was caught on a thread, C frames and all.
func (s *stackSet) ofThread(g *g, t *snapshot.Thread) *trace {
	return s.newTrace(g, slices.Clone(t.Frames), t.End.Reason.String())
}

// missing stands in for a stack that could not be had.
func (s *stackSet) missing(g *g, still bool) *trace {
	switch {
	case still:
		return s.newTrace(g, nil, unwind.NotCopied.String())
	case s.target.PID == 0:
		return s.newTrace(g, nil, "its thread was not found")
	}
	return s.newTrace(g, nil, "kept running")
}

// newTrace tells the runtime's goroutines from the program's, whose frames it then
// thins as runtime.Stack does. One that is running a finalizer is the program's.
func (s *stackSet) newTrace(g *g, frames []stack.Frame, end string) *trace {
	entry := s.functionName(g.entry)
	system := strings.HasPrefix(entry, "runtime.") && entry != "runtime.main" && entry != "runtime.corostart" &&
		!slices.ContainsFunc(frames, func(f stack.Frame) bool {
			return f.Lang == stack.Go && !isInternal(f) && !strings.HasPrefix(f.Function, "internal/") && !strings.HasPrefix(f.Function, "runtime")
		})
	if !system && !s.target.Plumbing && slices.ContainsFunc(frames, func(f stack.Frame) bool { return !isInternal(f) }) {
		frames = slices.DeleteFunc(frames, isInternal)
	}
	return &trace{frames: frames, end: end, system: system}
}

// isInternal reports whether a frame is of a part of the runtime that programs cannot name.
func isInternal(f stack.Frame) bool {
	name, inRuntime := strings.CutPrefix(f.Function, "runtime.")
	switch {
	case f.Lang != stack.Go || name == "gopanic":
		return false
	case !inRuntime:
		return !strings.Contains(name, ".")
	}
	for part := range strings.SplitSeq(strings.TrimPrefix(name, "(*"), ".") {
		if part == "" || part[0] < 'A' || part[0] > 'Z' {
			return true
		}
	}
	return false
}
