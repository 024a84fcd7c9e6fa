package node

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
)

var ownOrInlined = stack.Frame{Function: lang.OwnOrInlined, Lang: stack.JavaScript}

// Frames implements [lang.Runtime].
func (r *runtime) Frames(t *lang.Thread) {
	defer r.heap.expire()
	inV8 := false // the last frame was a builtin, or the way into one
	for i := range t.Frames {
		frame := &t.Frames[i]
		p := r.locate(&frame.Frame, t.Stack)
		inV8 = p.builtin != 0 || inV8 && r.entersJavaScript(frame)
		var site *lang.Site
		switch {
		case p.builtin != 0:
			if r.process.Plumbing {
				t.Insert(i, r.builtins.named(*frame, p.builtin-(frame.PC-frame.Address())))
			}
			if !p.shape.frameless() {
				site = r.frameSite(t, frame, r.builtins.interprets(p.builtin), i == 1 && t.Frames[0].FP == frame.FP)
			}
		case p.code != nil:
			site = r.codeSite(t, frame, p)
		case p.wasm:
			site = r.site(stack.Frame{Function: "(wasm)", Lang: stack.JIT})
		default:
			frame.Plumbing = frame.Plumbing || inV8
			continue
		}
		if site != nil {
			frame.Site, frame.Image = site, nil
		} else {
			frame.Site = lang.NoCalls
		}
	}
}

// entersJavaScript reports whether a frame is of the C++ between V8's API and its entry builtin.
func (r *runtime) entersJavaScript(frame *lang.Frame) bool {
	if frame.Image == nil || frame.Image.Module != r.builtins.image.Module {
		return false
	}
	vaddr := frame.Address() - frame.Image.Bias
	for _, entry := range r.builtins.entries {
		if vaddr-entry.Addr < entry.Size {
			return true
		}
	}
	return false
}

// frameSite names a frame by what it holds, as a builtin's pc says nothing. It returns nil for
// plumbing. interpreted says that the frame is surely the interpreter's, and dispatching
// that the thread is in a frameless callee of it.
func (r *runtime) frameSite(t *lang.Thread, frame *lang.Frame, interpreted, dispatching bool) *lang.Site {
	h := &r.heap
	slot := func(offset int64) ref { return r.slot(&frame.Frame, t.Stack, offset) }
	closure := slot(r.frame.function)
	if !slot(r.frame.marker).isObject() || !closure.isObject() {
		return nil
	}
	bytecode := h.as(slot(r.frame.bytecode), r.types.bytecode)
	// In another builtin's frame, that slot may be left over from an earlier call.
	if !interpreted && h.isFunction(closure) && r.bytecodeOf(h.field(closure, r.functionShared)) != bytecode {
		bytecode = 0
	}
	if bytecode != 0 {
		if f := r.owner(bytecode, closure); f != nil {
			saved, ok := slot(r.frame.offset).smi()
			offset := r.bytecodeOffset(bytecode, saved, ok)
			// The interpreter saves its position only for a call; until then it is in a register.
			array, _ := t.Regs.Get(r.bytecodeRegister)
			unsure := r.builtins.stripped() && frame == &t.Frames[0]
			if unsure && ref(array) != bytecode { // code that was optimised in mid-loop keeps the interpreter's frame
				return r.site(ownOrInlined, f.call(noPosition))
			}
			if (dispatching || unsure) && ref(array) == bytecode {
				live, ok := t.Regs.Get(r.offsetRegister)
				if at := r.bytecodeOffset(bytecode, int64(live), ok); at != noPosition {
					offset = at
				}
			}
			return r.bytecodeSite(f, bytecode, offset)
		}
	}
	// A builtin function such as forEach, or a frame whose own pc is out of reach.
	if bytecode == 0 && h.isFunction(closure) {
		if f := r.function(h.field(closure, r.functionShared)); f != nil {
			if f.script == nil && f.name == "" {
				return nil // what resumes an async function, and the like
			}
			switch {
			case f.script != nil && !r.wasThere(closure, f): // V8's own are never young
			case f.script != nil && r.builtins.stripped(): // it may be optimised code that has called a builtin with no frame
				return r.site(ownOrInlined, f.call(noPosition))
			default:
				return r.site(f.call(noPosition))
			}
		}
	}
	return r.unknown(t)
}

// bytecodeOffset checks the interpreter's position, which it counts from the tagged pointer.
func (r *runtime) bytecodeOffset(bytecode ref, raw int64, known bool) int64 {
	if offset := raw + 1 - r.bytecodeData; known && offset >= -1 && offset < r.heap.smi(bytecode, r.arrayLength) {
		return offset
	}
	return noPosition
}

// codeSite names a frame in generated code. It returns nil for plumbing.
func (r *runtime) codeSite(t *lang.Thread, frame *lang.Frame, p codeLocation) *lang.Site {
	var site *lang.Site
	switch c := p.code; {
	case c.kind > r.baselineKind:
		site = r.optimisedSite(c, frame)
	case c.kind == r.baselineKind:
		closure := r.slot(&frame.Frame, t.Stack, r.frame.function)
		site = r.baselineSite(c, frame.Address(), closure)
		if site == nil && (p.shape.frameless() || closure == 0) {
			return nil // the call has not begun
		}
	case c.kind == r.regexpKind:
		return r.site(stack.Frame{Function: "(regexp)", Lang: stack.JavaScript})
	default:
		return r.frameSite(t, frame, false, false) // a copy of the interpreter's entry, or a wrapper
	}
	if site == nil || !r.ranThere(p.code, r.slot(&frame.Frame, t.Stack, r.frame.function)) {
		return r.unknown(t)
	}
	return site
}

// A sighting is what a closure was when it was first read.
type sighting struct {
	function *function
	capture  int
}

// wasThere reports whether a closure was of the same function before this capture. A young one's address is soon another's.
func (r *runtime) wasThere(closure ref, f *function) bool {
	first := r.closures[closure]
	if first.function != f {
		first = r.closures.Put(closure, sighting{f, r.captures})
	}
	return r.process.PID == 0 || first.capture < r.captures
}

// ranThere reports whether code is what the thread was in, and not its successor at the
// same address: it was there before this capture, or the frame's closure is of its function.
func (r *runtime) ranThere(c *code, closure ref) bool {
	return r.process.PID == 0 || c.seen < r.captures || r.isCodeOf(c, closure)
}

func (r *runtime) isCodeOf(c *code, closure ref) bool {
	f := c.owner
	if c.kind > r.baselineKind {
		f = r.function(r.heap.element(c.data, r.deopt.shared))
	}
	return r.heap.isFunction(closure) && r.function(r.heap.field(closure, r.functionShared)) == f
}

// unknown stands for a JavaScript frame whose objects have moved or died.
func (r *runtime) unknown(t *lang.Thread) *lang.Site {
	t.Doubtful = true
	return r.site(stack.Frame{Function: stack.Unknown, Lang: stack.JavaScript})
}
