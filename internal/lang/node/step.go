package node

import (
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A codeLocation is the kind of code that a frame is in. The zero value is native code.
type codeLocation struct {
	builtin uint64 // the pc as the file's address, if in a builtin
	code    *code
	wasm    bool
	shape   shape
}

func (r *runtime) locate(frame *unwind.Frame, stack vmem.Frozen) codeLocation {
	if vaddr, ok := r.builtins.locate(frame.Address()); ok {
		vaddr += frame.PC - frame.Address()
		if r.builtins.stripped() {
			return codeLocation{builtin: vaddr, shape: r.shapeByStack(frame, stack)}
		}
		return codeLocation{builtin: vaddr, shape: r.builtins.shapeAt(vaddr)}
	}
	if frame.Image != nil {
		return codeLocation{}
	}
	// Only WebAssembly's own code and the builtins run on its frames, so this spares a long search.
	if r.slot(frame, stack, r.frame.marker) == ref(r.frame.wasmMarker) {
		return codeLocation{wasm: true}
	}
	p := codeLocation{code: r.codeAt(frame.Address()), shape: framed}
	if p.code != nil && frame.Exact {
		p.shape = r.shapeAt(p.code, frame.PC)
	}
	return p
}

// shapeByStack is for a builtin that has no symbol. It has made no frame if the top of the stack
// holds a return address into the function whose frame the frame pointer marks.
func (r *runtime) shapeByStack(frame *unwind.Frame, stack vmem.Frozen) shape {
	const mostPushed = 16 * word
	closure := r.slot(frame, stack, r.frame.function)
	if r.process.Arch.Link != regs.None || !r.slot(frame, stack, r.frame.marker).isObject() || !closure.isObject() {
		return framed
	}
	top := stack.Bytes(frame.SP)
	for at := 0; at+word <= len(top) && at <= mostPushed && frame.SP+uint64(at) < frame.FP; at += word {
		call := r.process.Arch.Word(top[at:]) - 1
		if m := r.process.Space.Map().Find(call); m == nil || m.Perm&vmem.Exec == 0 || m.Inode != 0 {
			continue
		}
		if _, inBuiltin := r.builtins.locate(call); inBuiltin {
			continue
		}
		if c := r.codeAt(call); c != nil && c.kind >= r.baselineKind && r.isCodeOf(c, closure) {
			return shape{register: regs.None, slot: int32(at)}
		}
	}
	return framed
}

// slot reads a word of a frame; zero if it has not been pushed yet.
func (r *runtime) slot(frame *unwind.Frame, stack vmem.Frozen, offset int64) ref {
	if addr := frame.FP + uint64(offset); frame.FP != 0 && addr >= frame.SP {
		if data := stack.Bytes(addr); len(data) >= word {
			return ref(r.process.Arch.Word(data))
		}
	}
	return 0
}

// Step implements [unwind.Stepper].
func (r *runtime) Step(c *unwind.Cursor) unwind.Verdict {
	if c.Depth() == 0 {
		r.heap.expire()
	}
	frame := c.Frame()
	p := r.locate(&frame, c.Memory())
	if p.builtin == 0 && p.code == nil {
		return unwind.NotMine
	}
	return p.shape.step(c)
}

// Step implements [unwind.Stepper].
func (u unreadable) Step(c *unwind.Cursor) unwind.Verdict {
	if frame := c.Frame(); u.builtins != nil {
		if vaddr, ok := u.builtins.locate(frame.Address()); ok {
			return u.builtins.shapeAt(vaddr + frame.PC - frame.Address()).step(c)
		}
	}
	return unwind.NotMine
}

func (s shape) step(c *unwind.Cursor) unwind.Verdict {
	if !s.frameless() {
		return c.FollowFramePointer()
	}
	frame := c.Frame()
	sp := frame.SP
	pc, ok := c.Regs().Get(s.register)
	if s.slot != noSlot {
		at := sp + uint64(s.slot)
		pc, ok = c.Word(at)
		if !ok {
			return c.End(unwind.End{Reason: unwind.NotCopied, Addr: at})
		}
		sp = at + word
	}
	if !ok {
		return c.End(unwind.End{Reason: unwind.NeedsRegister, Addr: frame.PC})
	}
	c.Regs().Keep(1<<c.Regs().Arch.FP | 1<<regs.ThreadPointer)
	return c.Return(pc, sp)
}
