package node

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
)

// Optimised code ends with exits, through which a frame goes back to the interpreter.
// In its deoptimisation data, the inlinings are followed by these, as indices.
const (
	firstExit = 1 + iota // its offset in the code
	eagerExits
	lazyExits
	exitRecords

	exitSize                                = 4
	recordTranslation, recordPC, recordSize = 1, 2, 3
)

func (r *runtime) exitData(c *code, index int64) int64 {
	value, _ := r.heap.element(c.data, r.deopt.inlinings+index).smi()
	return value
}

func (r *runtime) isMaglev(c *code) bool { return c.kind == r.baselineKind+1 }

// sourceOffset returns the offset in c at which to look a frame up. When V8 throws
// optimised code away, it points the return addresses into it at exits, which
// have no position; each stands for one call.
func (r *runtime) sourceOffset(c *code, frame *lang.Frame) int64 {
	exits, eager, lazy := r.exitData(c, firstExit), r.exitData(c, eagerExits), r.exitData(c, lazyExits)
	past := int64(frame.PC-c.start) - exits
	if exits <= 0 || past < 0 || eager+lazy == 0 {
		return int64(frame.Address() - c.start)
	}
	switch exit := past / exitSize; {
	case exit < eager || exit >= eager+lazy:
		if past == 0 && !frame.Exact {
			return exits - 1
		}
	case !r.isMaglev(c):
		return r.exitData(c, exitRecords+exit*recordSize+recordPC) - 1
	default: // Maglev's records have the exit's own offset
		for after, number := range r.safepoints(c) {
			if number == exit {
				return after - 1
			}
		}
	}
	return noPosition
}

// safepoints returns the exit for each call of Maglev's code that has one, by its return offset.
// They follow the instructions: a row has that offset, the exit's number and offset, and what is live.
func (r *runtime) safepoints(c *code) map[int64]int64 {
	const headerSize = 16
	if c.safepoints != nil {
		return c.safepoints
	}
	header, ok := r.heap.read(c.start+c.size, headerSize)
	if !ok {
		return nil
	}
	count, format := binary.LittleEndian.Uint32(header[r.safepointCount:]), binary.LittleEndian.Uint32(header[r.safepointCount+4:])
	hasExits, liveSize, offsetSize, numberSize := format&1 != 0, format>>1&7+1, format>>4&7, format>>7&7
	rowSize := 2*offsetSize + numberSize + liveSize
	rows, ok := r.heap.read(c.start+c.size+headerSize, int64(count)*int64(rowSize))
	if !ok {
		return nil
	}
	number := func(field []byte) int64 {
		var padded [word]byte
		copy(padded[:], field)
		return int64(binary.LittleEndian.Uint64(padded[:]))
	}
	c.safepoints = map[int64]int64{}
	for ; hasExits && len(rows) > 0; rows = rows[rowSize:] {
		if exit := number(rows[offsetSize:][:numberSize]) - 1; exit >= 0 {
			c.safepoints[number(rows[:offsetSize])] = exit
		}
	}
	return c.safepoints
}

// translatedSite names a call in Maglev's code that has no table of positions, as before
// Node 26. Its exit has the recipe for the interpreter's frames that would replace this one.
func (r *runtime) translatedSite(c *code, outer *function, offset int64) *lang.Site {
	const translations = 0 // the index in the deoptimisation data
	h := &r.heap
	exit, ok := r.safepoints(c)[offset+1]
	if !ok { // between calls, nothing tells the function's own instructions from those inlined in it
		if inlined, _ := h.element(c.data, r.deopt.inlined).smi(); inlined > 0 {
			return r.site(ownOrInlined, outer.call(noPosition))
		}
		return r.site(outer.call(noPosition))
	}
	data, _ := h.bytes(h.element(c.data, translations))
	frames := r.translation.frames(data, r.exitData(c, exitRecords+exit*recordSize+recordTranslation))
	if len(frames) == 0 || len(frames) > maxInlined {
		return nil
	}
	calls := make([]stack.Frame, len(frames))
	for i, frame := range frames {
		shared := h.element(h.element(c.data, r.deopt.literals), frame.literal)
		f := r.function(shared)
		if f == nil || i == 0 && f != outer {
			return nil
		}
		calls[len(calls)-1-i] = r.bytecodeSite(f, r.bytecodeOf(shared), frame.offset).Calls[0]
	}
	return r.site(calls...)
}
