package x86

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

func set(reg, base regs.Reg, offset int64) flow.Move {
	return flow.Move{Op: flow.Set, Reg: reg, Base: base, Offset: offset}
}

func (m *mode) push(reg regs.Reg) []flow.Move {
	sp := m.arch.SP
	return []flow.Move{{Op: flow.Store, Reg: reg, Base: sp, Offset: -m.word}, set(sp, sp, -m.word)}
}

func (m *mode) pop(reg regs.Reg) []flow.Move {
	sp := m.arch.SP
	moves := []flow.Move{{Op: flow.Load, Reg: reg, Base: sp}, set(sp, sp, m.word)}
	switch reg {
	case regs.None:
		return moves[1:]
	case sp:
		return moves[:1]
	}
	return moves
}

// moves fills in an instruction whose result we follow, and reports whether x is one.
func (m *mode) moves(inst *flow.Inst, x *x86asm.Inst) bool {
	to, toWhole := m.register(x.Args[0])
	from, fromWhole := m.register(x.Args[1])
	imm, isImm := x.Args[1].(x86asm.Imm)
	base, offset, inMemory := m.memory(x.Args[0])
	scratch := m.arch.PC // the analysis has no other use for it
	switch x.Op {
	case x86asm.PUSH, x86asm.PUSHFD, x86asm.PUSHFQ:
		inst.Moves = m.push(to)
		if inMemory {
			inst.Moves = append([]flow.Move{{Op: flow.Load, Reg: scratch, Base: base, Offset: offset}}, m.push(scratch)...)
		}
	case x86asm.POP, x86asm.POPFD, x86asm.POPFQ:
		inst.Moves = m.pop(to)
		if inMemory {
			inst.Moves = append(m.pop(scratch), flow.Move{Op: flow.Store, Reg: scratch, Base: base, Offset: offset})
		}
	case x86asm.LEAVE:
		inst.Moves = append([]flow.Move{set(m.arch.SP, m.arch.FP, 0)}, m.pop(m.arch.FP)...)
	case x86asm.ADD, x86asm.SUB:
		if x.Op == x86asm.SUB {
			imm = -imm
		}
		if toWhole && isImm {
			inst.Moves = []flow.Move{set(to, to, int64(int32(imm)))}
		}
	case x86asm.CMP:
		if toWhole && fromWhole {
			inst.Moves = []flow.Move{{Op: flow.Compare, Reg: to, Base: from}}
		}
	case x86asm.LEA:
		if base, offset, ok := m.memory(x.Args[1]); ok && toWhole {
			inst.Moves = []flow.Move{set(to, base, offset)}
		}
	case x86asm.MOV:
		if inMemory && fromWhole {
			inst.Moves = []flow.Move{{Op: flow.Store, Reg: from, Base: base, Offset: offset}}
		} else if base, offset, ok := m.memory(x.Args[1]); ok && toWhole {
			inst.Moves = []flow.Move{{Op: flow.Load, Reg: to, Base: base, Offset: offset}}
		} else if toWhole && fromWhole {
			inst.Moves = []flow.Move{set(to, from, 0)}
		}
	}
	return inst.Moves != nil
}

// clobbers notes what any other instruction overwrites: its first operand, with some exceptions.
func (m *mode) clobbers(inst *flow.Inst, x *x86asm.Inst) {
	written := x.Args[:1]
	switch x.Op {
	case x86asm.CMP, x86asm.TEST, x86asm.BT:
		written = nil
	case x86asm.XCHG, x86asm.XADD:
		written = x.Args[:2]
	case x86asm.MUL, x86asm.DIV, x86asm.IDIV, x86asm.IMUL:
		if x.Args[1] == nil {
			written, inst.Clobbers = nil, m.mask(ax, dx)
		}
	case x86asm.CMPXCHG, x86asm.CBW, x86asm.CWDE, x86asm.CDQE, x86asm.LAHF, x86asm.XLATB, x86asm.INT:
		inst.Clobbers = m.mask(ax)
	case x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		inst.Clobbers = m.mask(dx)
	case x86asm.CMPXCHG8B, x86asm.CMPXCHG16B, x86asm.RDTSC, x86asm.RDTSCP, x86asm.XGETBV, x86asm.SYSENTER,
		x86asm.PCMPESTRI, x86asm.PCMPISTRI:
		inst.Clobbers = m.mask(ax, cx, dx)
	case x86asm.CPUID:
		inst.Clobbers = m.mask(ax, cx, dx, bx)
	case x86asm.SYSCALL:
		inst.Clobbers = m.mask(ax, cx, r11)
	case x86asm.PUSHAD, x86asm.POPAD:
		inst.Clobbers = 1 << m.arch.SP
	case x86asm.MOVSB, x86asm.MOVSW, x86asm.MOVSD, x86asm.MOVSQ, x86asm.CMPSB, x86asm.CMPSW, x86asm.CMPSD, x86asm.CMPSQ,
		x86asm.LODSB, x86asm.LODSW, x86asm.LODSD, x86asm.LODSQ:
		inst.Clobbers = m.mask(cx, si, di)
	case x86asm.STOSB, x86asm.STOSW, x86asm.STOSD, x86asm.STOSQ, x86asm.SCASB, x86asm.SCASW, x86asm.SCASD, x86asm.SCASQ:
		inst.Clobbers = m.mask(cx, di)
	}
	for _, arg := range written {
		if reg, _ := m.register(arg); reg != regs.None {
			inst.Clobbers |= 1 << reg
		} else if base, offset, ok := m.memory(arg); ok && x.Op == x86asm.MOV {
			inst.Moves = []flow.Move{{Op: flow.Store, Reg: regs.None, Base: base, Offset: offset}}
		}
	}
}
