package rewrite

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/regs"
)

// MarkerWindow returns the instructions at which a thread has found a marker's pointer set, and has yet to
// call through it. While no thread is at one, or in a call from one, the pointer can be cleared. It
// reports false if some use of the pointer is not understood.
func (c *Code) MarkerWindow(pointer uint64) (window map[uint64]bool, ok bool) {
	if c.arch.Link != regs.None {
		return nil, false
	}
	w := &windowWalk{Code: c, pointer: pointer, window: map[uint64]bool{}, seen: map[walkState]bool{}}
	uses, ok := c.references(pointer)
	for _, use := range uses {
		if set, held, isTest := w.afterTest(use); isTest {
			ok = w.walk(walkState{set, held}) && ok
		}
	}
	for _, use := range uses {
		_, _, isTest := w.afterTest(use)
		ok = ok && (isTest || w.window[use.addr])
	}
	return w.window, ok && len(uses) > 0
}

// refersTo reports whether an instruction has an address: relative to the pc or, on i386, to the global offset table or to nothing.
func (c *Code) refersTo(i *instruction, addr uint64) bool {
	if c.arch == regs.AMD64 {
		return i.field != 0 && i.target == addr
	}
	inst := c.decodeFully(i.addr)
	memory := memoryOperand(&inst)
	return memory != nil && c.spells(int32(memory.Disp), addr) || slices.Contains(inst.Args[:], x86asm.Arg(x86asm.Imm(addr)))
}

// spells reports whether a constant of i386 code may stand for an address.
func (c *Code) spells(constant int32, addr uint64) bool {
	return constant == int32(addr) || constant == int32(addr-c.offsetTable)
}

// references finds the instructions that refer to an address.
func (c *Code) references(addr uint64) (found []instruction, ok bool) {
	text := c.module.Bytes(c.start)
	for at := 0; at+4 <= len(text); at++ {
		// A constant may come between the distance and the instruction's end.
		here := c.start + uint64(at)
		constant := int32At(text, at)
		if c.arch == regs.AMD64 && addr-here-4-uint64(constant) > 4 || c.arch == regs.I386 && !c.spells(constant, addr) {
			continue
		}
		f := c.functionAt(here)
		n, _ := f.find(here)
		if !f.whole {
			return nil, false
		}
		if n > 0 && c.refersTo(&f.instructions[n-1], addr) {
			found = append(found, f.instructions[n-1])
		}
	}
	return found, true
}

type windowWalk struct {
	*Code
	pointer uint64
	window  map[uint64]bool
	seen    map[walkState]bool
}

// A walkState is an instruction, and the register that the pointer was last loaded into.
type walkState struct {
	at   uint64
	held x86asm.Arg
}

// afterTest reports whether a use of the pointer compares it with null, and where the code goes on if it is set.
// It adds the instructions on the way to the window.
func (w *windowWalk) afterTest(use instruction) (set uint64, held x86asm.Arg, isTest bool) {
	const furthest = 8
	first := w.decodeFully(use.addr)
	compared := first.Op == x86asm.CMP
	if first.Op == x86asm.MOV {
		held = first.Args[0]
	}
	var path []uint64
	for i, ok := w.decode(use.end()); ok && len(path) < furthest && (compared || held != nil); i, ok = w.decode(i.end()) {
		path = append(path, i.addr)
		inst := w.decodeFully(i.addr)
		compared = compared || (inst.Op == x86asm.TEST || inst.Op == x86asm.CMP) && inst.Args[0] == held
		if i.kind == plain {
			continue
		}
		if !compared || inst.Op != x86asm.JE && inst.Op != x86asm.JNE {
			break
		}
		for _, at := range path {
			w.window[at] = true
		}
		if inst.Op == x86asm.JE {
			return i.end(), held, true
		}
		return i.target, held, true
	}
	return 0, nil, false
}

// walk follows every path to the call through the pointer.
func (w *windowWalk) walk(start walkState) bool {
	const mostSteps = 10_000
	for queue := []walkState{start}; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if w.seen[s] {
			continue
		}
		i, ok := w.decode(s.at)
		if !ok || len(w.seen) > mostSteps {
			return false
		}
		w.seen[s], w.window[s.at] = true, true
		inst, refers := w.decodeFully(s.at), w.refersTo(&i, w.pointer)
		switch indirect := i.kind == indirectCall || i.kind == indirectJump; {
		case indirect && (refers || inst.Args[0] == s.held):
			continue
		case i.kind == indirectJump:
			return false
		case refers && inst.Op == x86asm.MOV:
			s.held = inst.Args[0]
		case i.kind == jump || i.kind == branch:
			queue = append(queue, walkState{i.target, s.held})
		}
		if i.fallsThrough() {
			queue = append(queue, walkState{i.end(), s.held})
		}
	}
	return true
}
