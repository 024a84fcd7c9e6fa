package node

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/regs"
)

func executeX86(code []byte, s shape) (shape, flow) {
	inst, err := x86asm.Decode(code, 64)
	if err != nil || inst.Op == 0 {
		return s, flow{}
	}
	f := flow{size: inst.Len, continues: true}
	to, from := inst.Args[0], inst.Args[1]
	if distance, ok := to.(x86asm.Rel); ok && inst.Op != x86asm.CALL {
		f.branches, f.distance = true, inst.Len+int(distance)
	}
	switch {
	case inst.Op == x86asm.JMP, inst.Op == x86asm.RET, inst.Op == x86asm.INT, inst.Op == x86asm.UD2:
		f.continues = false
	case inst.Op == x86asm.CALL:
		f.calls, s.register = true, regs.None
	case inst.Op == x86asm.MOV && to == x86asm.RBP && from == x86asm.RSP:
		s = shape{frames: min(s.frames+1, 8), register: regs.None, slot: noSlot}
	case s.frames == 0:
		s = moveX86(&inst, s)
	case inst.Op == x86asm.LEAVE, inst.Op == x86asm.POP && to == x86asm.RBP:
		if s.frames--; s.frames == 0 {
			s.slot = 0
		}
	case inst.Op == x86asm.MOV && to == x86asm.RBP: // a tail call's; sp is some way below the frame
		s.frames--
	}
	return s, f
}

// moveX86 follows the return address through an instruction of code that has no frame.
func moveX86(inst *x86asm.Inst, s shape) shape {
	to, from := inst.Args[0], inst.Args[1]
	held := s.register != regs.None
	switch amount, immediate := from.(x86asm.Imm); {
	case inst.Op == x86asm.CMP, inst.Op == x86asm.TEST:
	case inst.Op == x86asm.PUSH && held && x86Register(to) == s.register:
		s.slot = 0
	case inst.Op == x86asm.PUSH, inst.Op == x86asm.PUSHFQ:
		s = s.lowered(word)
	case inst.Op == x86asm.POP, inst.Op == x86asm.POPFQ:
		if s.slot == 0 {
			s.register = x86Register(to)
		} else if x86Register(to) == s.register {
			s.register = regs.None
		}
		s = s.lowered(-word)
	case to == x86asm.RSP && inst.Op == x86asm.SUB && immediate:
		s = s.lowered(int64(amount))
	case to == x86asm.RSP && inst.Op == x86asm.ADD && immediate:
		s = s.lowered(-int64(amount))
	case to == x86asm.RSP && inst.Op == x86asm.LEA && stackSlot(from) != noSlot:
		s = s.lowered(-int64(stackSlot(from)))
	case to == x86asm.RSP, inst.Op == x86asm.LEAVE:
		s.slot = noSlot
	case inst.Op == x86asm.MOV && s.slot != noSlot && stackSlot(from) == s.slot:
		s.register = x86Register(to)
	case inst.Op == x86asm.MOV && held && x86Register(from) == s.register && stackSlot(to) != noSlot:
		s.slot = stackSlot(to)
	case stackSlot(to) == s.slot && s.slot != noSlot:
		s.slot = noSlot
	case x86Register(to) == s.register:
		s.register = regs.None
	}
	return s
}

// lowered is the shape after sp has moved down. What is left below sp is lost.
func (s shape) lowered(by int64) shape {
	const maxSlot = 1 << 20
	if slot := int64(s.slot) + by; s.slot == noSlot || slot < 0 || slot > maxSlot {
		s.slot = noSlot
	} else {
		s.slot = int32(slot)
	}
	return s
}

// stackSlot returns N for [rsp+N], else noSlot.
func stackSlot(arg x86asm.Arg) int32 {
	if m, ok := arg.(x86asm.Mem); ok && m.Base == x86asm.RSP && m.Index == 0 && int32(m.Disp) >= 0 {
		return int32(m.Disp)
	}
	return noSlot
}

// x86Register returns the general register that arg is, or is the lower half of.
func x86Register(arg x86asm.Arg) regs.Reg {
	dwarf := [16]regs.Reg{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15}
	switch r, _ := arg.(x86asm.Reg); {
	case x86asm.RAX <= r && r <= x86asm.R15:
		return dwarf[r-x86asm.RAX]
	case x86asm.EAX <= r && r <= x86asm.R15L:
		return dwarf[r-x86asm.EAX]
	}
	return regs.None
}
