package python

import (
	"iter"
	"slices"
	"strings"
)

// A with statement keeps its manager's __exit__ on the frame's stack, just below what its handler
// of exceptions would unwind to. That handler is in force from when __enter__ has returned.

// maxBlocks bounds the nested blocks of one frame. The compiler allows 20, and each may have two handlers.
const maxBlocks = 48

// managers yields those of the with blocks that a frame is in.
func (l *look) managers(f *frame) iter.Seq[object] {
	return func(yield func(object) bool) {
		if f.offset < 0 {
			return
		}
		s := l.shapeOf(f.code)
		for _, depth := range l.blockDepths(f, s) {
			if m := l.managerAt(f, s.slots+depth-1); m.exists() && !yield(m) {
				return
			}
		}
	}
}

// blockDepths returns the depths of the stack at which blocks that may be with blocks begin.
func (l *look) blockDepths(f *frame, s *shape) []uint64 {
	depths, known := s.depths[f.offset]
	if known {
		return depths
	}
	add := func(depth uint64) {
		if depth > 0 && depth <= s.stackSize && !slices.Contains(depths, depth) {
			depths = append(depths, depth)
		}
	}
	if l.version < v3_11 {
		const size, level = 12, 8 // of a PyTryBlock
		count, _ := l.Uint32(f.addr + l.frame.blocks - 8)
		for _, block := range l.records(f.addr+l.frame.blocks, min(uint64(count), maxBlocks), size) {
			add(uint64(block.Uint32(level)))
		}
		return depths
	}
	h, ok := handlerAt(s.handlers, f.offset)
	inUse := h.depth
	for i := 0; ok && i < maxBlocks; i++ {
		// A handler's own handler may be deeper, by what the first would have pushed.
		inUse = min(inUse, h.depth)
		// One that does not keep the instruction may be around the await of __aenter__, which has yet to return.
		if h.keepsInstruction && h.depth == inUse {
			add(h.depth)
		}
		h, ok = handlerAt(s.handlers, h.target)
	}
	return s.depths.Put(f.offset, depths)
}

// managerAt returns the object whose __exit__ or __aexit__ ends at a slot.
func (l *look) managerAt(f *frame, slot uint64) object {
	top := l.slot(f, slot)
	switch {
	case top.is("builtin_function_or_method"):
		name, _ := l.Follow(top.addr, l.head, 0)
		if text, _ := l.CString(name, 16); isExit(text) {
			return l.field(top, l.head+8)
		}
	case top.is("method") && l.isExitFunction(l.field(top, l.head)):
		return l.field(top, l.head+8)
	case l.version >= v3_14 && l.isExitFunction(l.slot(f, slot-1)): // the function and its object have a slot each
		return top
	}
	return object{}
}

func (l *look) isExitFunction(o object) bool {
	switch {
	case o.is("function"):
		return isExit(l.str(l.field(o, l.function.qualifiedName).addr))
	case o.is("method_descriptor"):
		return isExit(l.str(l.field(o, l.head+8).addr))
	}
	return false
}

func isExit(name string) bool {
	return strings.HasSuffix(name, "__exit__") || strings.HasSuffix(name, "__aexit__")
}

// A handler is one entry of a code object's exception table.
type handler struct {
	target           int // an offset in bytes
	depth            uint64
	keepsInstruction bool
}

// handlerAt returns the innermost handler that covers an offset. An entry is four numbers, of six bits a byte, highest first.
func handlerAt(table []byte, offset int) (handler, bool) {
	next := func() (value int) {
		for more := true; more && len(table) > 0; table = table[1:] {
			value, more = value<<6|int(table[0]&63), table[0]&64 != 0
		}
		return value
	}
	for len(table) > 0 {
		start, length, target, depth := 2*next(), 2*next(), 2*next(), next()
		if offset >= start && offset < start+length {
			return handler{target, uint64(depth >> 1), depth&1 != 0}, true
		}
	}
	return handler{}, false
}

// entered yields the managers that a stack is inside of, each with the frame whose statement it is. A function
// that contextlib has made a manager of is suspended meanwhile, and is inside its own.
func (l *look) entered(frames []frame) iter.Seq2[object, *frame] {
	return func(yield func(object, *frame) bool) {
		const mostSuspended = 16
		var suspended []frame
		visit := func(f *frame) bool {
			for m := range l.managers(f) {
				if m.as("_GeneratorContextManagerBase") != nil && len(suspended) < mostSuspended {
					if inner, state := l.generatorFrame(l.attribute(m, "gen")); state == yielding {
						suspended = append(suspended, inner)
					}
				}
				if !yield(m, f) {
					return false
				}
			}
			return true
		}
		for i := range frames {
			if !visit(&frames[i]) {
				return
			}
		}
		for i := 0; i < len(suspended); i++ {
			if !visit(&suspended[i]) {
				return
			}
		}
	}
}
