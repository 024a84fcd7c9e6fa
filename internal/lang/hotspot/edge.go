package hotspot

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// maxLookAhead covers the inline cache's check, the stack probes and the prologue.
const maxLookAhead = 96

// An edge is a place where a compiled method's frame is not yet made or already
// left. The frame pointer would skip the caller there.
type edge struct {
	returnSlot int64 // from the stack pointer
	savedFP    bool  // the caller's frame pointer is just below that, and no longer in its register
}

// frameEdge runs ahead through x86-64 code, to the first instruction that shows the state of the frame.
func frameEdge(code []byte) (e edge, ok bool) {
	var moved int64 // the stack pointer, since the start
	for len(code) > 0 {
		inst, err := x86asm.Decode(code, 64)
		if err != nil {
			break
		}
		code = code[inst.Len:]
		to, from := inst.Args[0], inst.Args[1]
		amount, immediate := from.(x86asm.Imm)
		slot, _ := to.(x86asm.Mem)
		switch {
		case inst.Op == x86asm.RET, inst.Op == x86asm.PUSH && to == x86asm.RBP:
			return edge{returnSlot: moved}, moved >= 0
		case inst.Op == x86asm.MOV && slot.Base == x86asm.RSP && from == x86asm.RBP:
			e.returnSlot = moved + slot.Disp + word
			return e, e.returnSlot >= 0
		case inst.Op == x86asm.MOV && to == x86asm.RBP && from == x86asm.RSP:
			e.returnSlot = moved + word
			if next, err := x86asm.Decode(code, 64); err == nil && next.Op == x86asm.ADD && next.Args[0] == x86asm.RBP {
				size, _ := next.Args[1].(x86asm.Imm)
				e.returnSlot += int64(size)
			}
			return e, e.returnSlot >= 0
		case inst.Op == x86asm.ADD && to == x86asm.RBP && immediate: // the second half of the above
			return edge{moved + int64(amount) + word, true}, moved == 0 && amount >= 0
		case inst.Op == x86asm.SUB && to == x86asm.RSP && immediate:
			moved -= int64(amount)
		case inst.Op == x86asm.CMP:
		case to == x86asm.RSP, to == x86asm.RBP, inst.Op == x86asm.PUSH, inst.Op == x86asm.POP, inst.Op == x86asm.LEAVE,
			inst.Op == x86asm.CALL, inst.Op == x86asm.JMP, inst.Op == x86asm.HLT:
			return e, false
		}
	}
	return e, false
}

func (e edge) step(c *unwind.Cursor) unwind.Verdict {
	at := c.Frame().SP + uint64(e.returnSlot)
	pc, ok := c.Word(at)
	if !ok {
		return c.End(unwind.End{Reason: unwind.NotCopied, Addr: at})
	}
	c.Regs().Keep(1<<regs.AMD64.FP | 1<<regs.ThreadPointer)
	if e.savedFP {
		fp, _ := c.Word(at - word) // between the stack pointer and what was just read
		c.Regs().Put(regs.AMD64.FP, fp)
	}
	return c.Return(pc, at+word)
}
