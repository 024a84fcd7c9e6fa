package python

import (
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxFrames = 1 << 16
	// ownedByGenerator marks, from 3.11, the frame of a generator or a coroutine.
	ownedByGenerator = 1
	// ownedByInterpreter and above mark, from 3.12, the entry frame that each eval loop keeps on the C stack.
	ownedByInterpreter = 3
)

// A frame is one Python call.
type frame struct {
	addr, codeAddr, instruction, globals uint64
	previous                             uint64
	copyIndex                            uint32
	state                                byte // see [layout]
	generator                            bool
	// executing is for 3.9 and 3.10. Such a frame has an eval loop; any other has one only just before or after.
	executing bool

	// These are filled in with its code.
	offset int   // in bytes from the start of the bytecode; negative before it has begun
	copied int   // an index for the [codeCopier], or notCopied
	code   *code // nil if it is unknown
}

// frameAt reads the fields of a frame that lead to its code and its caller.
func (l *layout) frameAt(memory remote.Reader, addr uint64) (frame, bool) {
	data, ok := memory.View(addr, l.frameSize())
	if !ok || addr%8 != 0 {
		return frame{}, false
	}
	at := &l.frame
	f := frame{
		addr: addr, codeAddr: untag(data.Word(at.code)), instruction: data.Word(at.instruction),
		globals: data.Word(at.globals), previous: data.Word(at.previous), state: data.Data[at.state],
	}
	if at.copyIndex != 0 {
		f.copyIndex = data.Uint32(at.copyIndex)
	}
	if l.version < v3_11 {
		f.generator = data.Word(at.generator) != 0
		// In 3.10 a generator that passes an exception down says that it executes, but has its stack put away.
		f.executing = since(l.version, f.state == 1, f.state == 0 && int32(data.Uint32(at.depth)) < 0)
	} else {
		f.generator = f.state == ownedByGenerator
	}
	return f, true
}

// untag turns a reference on a frame's stack, which has flags from 3.14, into an address. A bare integer gives 0.
func untag(reference uint64) uint64 {
	const integer = 3
	if reference&integer == integer {
		return 0
	}
	return reference &^ integer
}

// isEntry reports whether a frame only marks where an eval loop was entered.
func (l *layout) isEntry(f *frame) bool { return l.version >= v3_12 && f.state >= ownedByInterpreter }

// A chain is the Python frames of a thread, innermost first.
type chain struct {
	frames    []frame
	runs      []interp.Run
	truncated bool
}

// A chainReader follows a thread's frames.
type chainReader struct {
	*layout
	from  remote.Reader
	into  *chain
	limit int // on the frames, and on the runs
	// A frame that is being entered may still link to what used its memory before, even to
	// itself. To notice a cycle, the address of every step that is a power of two is kept.
	steps, kept uint64
}

// read follows the frames of a thread state, and reports whether they make sense.
func (r *chainReader) read(s threadState) bool {
	data, ok := r.from.View(s.addr, r.threadSize())
	if !ok {
		return false
	}
	if data.Word(r.thread.pthread) != s.pthread {
		return true // it was freed, and now serves another thread
	}
	top := data.Word(r.thread.top)
	switch {
	case r.version < v3_11:
		ok = r.readFrameObjects(top)
	case r.version < v3_12:
		ok = r.readCFrames(top)
	case r.version < v3_13:
		top, ok = r.from.Word(top + r.cframe.frame)
		ok = ok && r.readToEntries(top)
	default:
		ok = r.readToEntries(top)
	}
	r.endOpenRun()
	return ok || r.into.truncated
}

// readAll follows the states of one thread.
func (r *chainReader) readAll(states []threadState) bool {
	var entered uint64
	for _, s := range states {
		// A fork from C leaves the states of the other threads, whose pthread_t a new thread may get. The newest comes first.
		if r.version < v3_11 && s.interpreter == entered {
			continue
		}
		before := len(r.into.frames)
		if !r.read(s) {
			return false
		}
		if len(r.into.frames) > before {
			entered = s.interpreter
		}
	}
	return true
}

// readFrameObjects serves 3.9 and 3.10, where each frame has an eval loop of its
// own, but for generators that are only passing an exception down to another.
func (r *chainReader) readFrameObjects(addr uint64) bool {
	calleeIsGenerator := false
	for addr != 0 {
		f, ok := r.next(addr)
		if !ok {
			return false
		}
		r.into.frames = append(r.into.frames, f)
		if f.executing || !f.generator || !calleeIsGenerator {
			r.endRun(0)
		}
		addr, calleeIsGenerator = f.previous, f.generator
	}
	return true
}

// readCFrames serves 3.11, where each eval loop keeps a cframe on the C stack
// that points to the innermost of its frames. The last cframe has none.
func (r *chainReader) readCFrames(cframe uint64) bool {
	addr, outer, ok := r.cframeAt(cframe)
	for ok && outer != 0 {
		var end, next uint64
		end, next, ok = r.cframeAt(outer)
		for ok && addr != end {
			f, read := r.next(addr)
			if !read {
				return false
			}
			r.into.frames = append(r.into.frames, f)
			addr = f.previous
		}
		r.endRun(cframe)
		cframe, outer = outer, next
	}
	return ok
}

// readToEntries serves 3.12 and later, where each run ends at an entry frame.
func (r *chainReader) readToEntries(addr uint64) bool {
	open := false
	for addr != 0 {
		f, ok := r.next(addr)
		switch {
		case !ok:
			return false
		case !r.isEntry(&f):
			r.into.frames = append(r.into.frames, f)
		case open || f.previous != 0: // not the base frame that 3.15 keeps in the thread state
			r.endRun(addr)
		}
		addr, open = f.previous, !r.isEntry(&f)
	}
	return true
}

// step reports whether the walk may go on to addr.
func (r *chainReader) step(addr uint64) bool {
	if len(r.into.frames) >= r.limit || len(r.into.runs) >= r.limit {
		r.into.truncated = true
		return false
	}
	if addr == r.kept || r.steps > 4*maxFrames {
		return false
	}
	r.steps++
	if r.steps&(r.steps-1) == 0 {
		r.kept = addr
	}
	return true
}

func (r *chainReader) next(addr uint64) (frame, bool) {
	if !r.step(addr) {
		return frame{}, false
	}
	return r.frameAt(r.from, addr)
}

func (r *chainReader) cframeAt(addr uint64) (frame, previous uint64, ok bool) {
	data, ok := r.from.View(addr, r.cframe.previous+8)
	if !ok || !r.step(addr) {
		return 0, 0, false
	}
	return data.Word(r.cframe.frame), data.Word(r.cframe.previous), true
}

func (r *chainReader) runStart() int {
	if runs := r.into.runs; len(runs) > 0 {
		return runs[len(runs)-1].End
	}
	return 0
}

func (r *chainReader) endRun(anchor uint64) {
	r.into.runs = append(r.into.runs, interp.Run{First: r.runStart(), End: len(r.into.frames), Anchor: anchor})
}

// endOpenRun makes a run, with no anchor, of the last frames if they are in none.
func (r *chainReader) endOpenRun() {
	if r.runStart() < len(r.into.frames) {
		r.endRun(0)
	}
}
