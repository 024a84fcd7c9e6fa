package python

import "github.com/fpstack/fpstack/internal/lang/interp"

const (
	maxFrames = 1 << 16
	// maxHeldFrames bounds the pause. Frames further out are read once the thread is free.
	maxHeldFrames = 2048
	// ownedByInterpreter and above mark, from 3.12, the entry frame that each eval loop keeps on the C stack.
	ownedByInterpreter = 3
)

// A call is one Python frame, not yet named.
type call struct {
	code, instruction uint64
	copyIndex         uint32
}

// A chain is the Python frames of a thread, innermost first.
type chain struct {
	calls     []call
	runs      []interp.Run
	truncated bool
}

// A chainReader follows a thread's frames. With no chain to fill, it only touches their memory.
type chainReader struct {
	*layout
	from   source
	into   *chain
	budget int // frames left to read
	// A frame that is being entered may still link to what used its memory before, even to
	// itself. To notice a cycle, the address of every step that is a power of two is kept.
	steps, kept uint64
}

// read follows the frames of a thread state, and reports whether they make sense.
func (r *chainReader) read(s threadState) bool {
	data := r.from.bytes(s.addr, r.threadSize())
	if data == nil {
		return false
	}
	if word(data, r.thread.pthread) != s.pthread {
		return true // it was freed, and now serves another thread
	}
	top := word(data, r.thread.top)
	switch {
	case r.version < v3_11:
		return r.readFrameObjects(top)
	case r.version < v3_12:
		return r.readCFrames(top)
	case r.version < v3_13:
		frame, ok := pointerAt(r.from, top+r.cframe.frame)
		return ok && r.readToEntries(frame)
	}
	return r.readToEntries(top)
}

// readFrameObjects serves 3.9 and 3.10, where each frame has an eval loop of its
// own, but for generators that are only passing an exception down to another.
func (r *chainReader) readFrameObjects(addr uint64) bool {
	executing := byte(1) // f_executing
	if r.version >= v3_10 {
		executing = 0 // FRAME_EXECUTING
	}
	for innermost := true; addr != 0; innermost = false {
		c, previous, state, ok := r.frameAt(addr)
		if !ok {
			return r.ranOut()
		}
		r.add(c)
		if state == executing || innermost || previous == 0 {
			r.endRun(0)
		}
		addr = previous
	}
	return true
}

// readCFrames serves 3.11, where each eval loop keeps a cframe on the C stack
// that points to the innermost of its frames. The last cframe has none.
func (r *chainReader) readCFrames(cframe uint64) bool {
	addr, outer, ok := r.cframeAt(cframe)
	for ok && outer != 0 {
		var end, next uint64
		if end, next, ok = r.cframeAt(outer); !ok {
			break
		}
		for addr != end && addr != 0 {
			c, previous, _, ok := r.frameAt(addr)
			if !ok {
				return r.ranOut()
			}
			r.add(c)
			addr = previous
		}
		r.endRun(cframe)
		if addr != end {
			return false
		}
		cframe, outer = outer, next
	}
	return ok || r.ranOut()
}

// readToEntries serves 3.12 and later, where each run ends at an entry frame.
func (r *chainReader) readToEntries(addr uint64) bool {
	open := false
	for addr != 0 {
		c, previous, owner, ok := r.frameAt(addr)
		switch {
		case !ok:
			return r.ranOut()
		case owner < ownedByInterpreter:
			r.add(c)
		case open || previous != 0: // not the base frame that 3.15 keeps in the thread state
			r.endRun(addr)
		}
		addr, open = previous, owner < ownedByInterpreter
	}
	return !open
}

func (r *chainReader) next(addr, size uint64) []byte {
	if r.budget--; r.budget < 0 || addr%8 != 0 || addr == r.kept {
		return nil
	}
	if r.steps++; r.steps&(r.steps-1) == 0 {
		r.kept = addr
	}
	return r.from.bytes(addr, size)
}

func (r *chainReader) cframeAt(addr uint64) (frame, previous uint64, ok bool) {
	data := r.next(addr, r.cframe.previous+8)
	if data == nil {
		return 0, 0, false
	}
	return word(data, r.cframe.frame), word(data, r.cframe.previous), true
}

func (r *chainReader) frameAt(addr uint64) (c call, previous uint64, state byte, ok bool) {
	data := r.next(addr, r.frameSize())
	if data == nil {
		return call{}, 0, 0, false
	}
	const tagBits = 3 // of a reference, from 3.14
	c = call{code: word(data, r.frame.code) &^ tagBits, instruction: word(data, r.frame.instruction)}
	if r.frame.copyIndex != 0 {
		c.copyIndex = word32(data, r.frame.copyIndex)
	}
	return c, word(data, r.frame.previous), data[r.frame.state], true
}

// ranOut reports whether a read failed only for the limit on frames; those so far are then kept.
func (r *chainReader) ranOut() bool {
	if r.budget < 0 && r.into != nil {
		r.into.truncated = true
		r.endRun(0)
	}
	return r.budget < 0
}

func (r *chainReader) add(c call) {
	if r.into != nil {
		r.into.calls = append(r.into.calls, c)
	}
}

func (r *chainReader) endRun(anchor uint64) {
	if c := r.into; c != nil {
		first := 0
		if len(c.runs) > 0 {
			first = c.runs[len(c.runs)-1].End
		}
		c.runs = append(c.runs, interp.Run{First: first, End: len(c.calls), Anchor: anchor})
	}
}
