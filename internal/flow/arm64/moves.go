package arm64

import (
	"slices"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

func set(reg, base regs.Reg, offset int64) flow.Move {
	return flow.Move{Op: flow.Set, Reg: reg, Base: base, Offset: offset}
}

// moves is an instruction with one move, which does nothing if it is to the zero register.
func moves(m flow.Move) flow.Inst {
	if m.Reg == regs.None {
		return flow.Inst{}
	}
	return flow.Inst{Moves: []flow.Move{m}}
}

func clobbers(registers ...regs.Reg) (inst flow.Inst) {
	for _, reg := range registers {
		if reg != regs.None {
			inst.Clobbers |= 1 << reg
		}
	}
	return inst
}

// sign is that of the second operand of an addition or a subtraction.
func (w word) sign() int64 { return 1 - 2*w.field(30, 1) }

func withImmediate(w word) flow.Inst {
	switch {
	case w.is(0x91000000, 0xbf800000): // add, sub
		return moves(set(w.regOrSP(0), w.regOrSP(5), w.sign()*w.field(10, 12)<<(12*w.field(22, 1))))
	case w.is(0xd2800000, 0xff800000): // movz: the size of a large frame
		return moves(set(w.regOrZero(0), regs.None, w.field(5, 16)<<(16*w.field(21, 2))))
	case w.is(0x11000000, 0x3f000000), w.is(0x12000000, 0x1f800000) && w.field(29, 2) != 3: // other sums, and logic, that set no flags
		return clobbers(w.regOrSP(0))
	}
	return clobbers(w.regOrZero(0))
}

func withRegisters(w word) flow.Inst {
	switch {
	case w.is(0xaa0003e0, 0xffe0ffe0): // mov
		return moves(set(w.regOrZero(0), w.regOrZero(16), 0))
	case w.is(0x8b206000, 0xbfe0fc00): // add or sub of a whole register, in the form that can name sp
		return moves(flow.Move{Op: flow.Add, Reg: w.regOrSP(0), Base: w.regOrSP(5), Index: w.regOrZero(16), Offset: w.sign()})
	case w.is(0xeb2063ff, 0xffe0ffff): // cmp with sp
		return moves(flow.Move{Op: flow.Compare, Reg: w.regOrZero(16), Base: sp})
	case w.is(0x0b200000, 0x3f200000):
		return clobbers(w.regOrSP(0))
	case w.is(0x1a400000, 0x1fe00000): // ccmp
		return flow.Inst{}
	}
	return clobbers(w.regOrZero(0))
}

// writesGeneralRegister picks out such instructions from the vector and floating-point ones.
func writesGeneralRegister(w word) bool {
	switch operation := w.field(16, 3); {
	case w.is(0x1e200000, 0x5f20fc00), w.is(0x1e000000, 0x5f200000): // conversions, fmov
		return operation != 2 && operation != 3 && operation != 7
	default: // umov, smov; cntb, incb and their kin; rdvl; cntp
		return w.is(0x0e002c00, 0xbfe0ec00) || w.is(0x0420e000, 0xff20f000) || w.is(0x04bf5000, 0xfffff000) || w.is(0x25208000, 0xff3fc200)
	}
}

// An access is a load or a store at a base plus a constant.
type access struct {
	registers  []regs.Reg // the general ones, in order of address
	load       bool
	wholeWords bool
	base       regs.Reg
	offset     int64
	before     bool // the offset counts for the address
	writeBack  bool // the offset is added to the base
}

func loadOrStore(w word) flow.Inst {
	const tagGranule = 16
	vector, first := w.bit(26), w.regOrZero(0)
	a := access{registers: []regs.Reg{first}, base: w.regOrSP(5), before: true}
	switch size := w.field(30, 2); {
	case w.is(0x28000000, 0x3a000000): // a pair
		a.registers = append(a.registers, w.regOrZero(10))
		a.load, a.wholeWords, a.writeBack, a.before = w.bit(22), size == 2, w.bit(23), w.field(23, 2) != 1
		a.offset = w.signed(15, 7) << (2 + size/2)
		if vector {
			a.offset = w.signed(15, 7) << (2 + size)
		} else if size == 1 && !a.load { // stgp
			a.offset = w.signed(15, 7) * tagGranule
		}
	case w.is(0xf9800000, 0xffc00000), w.is(0xf8800000, 0xffe00c00), w.is(0xf8a00800, 0xffe00c00), w.is(0xd8000000, 0xff000000): // prfm
		return flow.Inst{}
	case w.is(0xd9200000, 0xff200000) && w.field(10, 2) != 0: // stg and its kin, which store only tags and zeros
		a.offset, a.writeBack = w.signed(12, 9)*tagGranule, w.bit(10)
	case w.is(0xf8200c00, 0xff200c00): // ldraa, ldrab, with the base moved on
		return clobbers(first, a.base)
	case w.is(0x39000000, 0x3b000000):
		a.load, a.wholeWords, a.offset = w.field(22, 2) != 0, size == 3, w.field(10, 12)<<size
	case w.is(0x38000000, 0x3b200000):
		a.load, a.wholeWords, a.offset = w.field(22, 2) != 0, size == 3, w.signed(12, 9)
		a.writeBack, a.before = w.bit(10), w.field(10, 2) != 1
	case w.is(0x0c800000, 0xbe800000): // structures, with the base moved on
		return clobbers(a.base)
	case vector, w.is(0x38200800, 0x3fe00c00): // a store with an index
		return flow.Inst{}
	case w.is(0x08207c00, 0xbfa07c00): // casp
		return clobbers(w.regOrZero(16), (w | 1<<16).regOrZero(16))
	case w.is(0x08000000, 0x3f400000): // an exclusive store writes its status; cas, the old value
		return clobbers(w.regOrZero(16))
	case w.is(0x08400000, 0x3f400000):
		return clobbers(first, w.regOrZero(10), w.regOrZero(16))
	default:
		return clobbers(first)
	}
	if vector {
		a.registers = nil
	}
	return a.inst()
}

func (a *access) inst() (inst flow.Inst) {
	for i, reg := range a.registers {
		m := flow.Move{Op: flow.Store, Reg: reg, Base: a.base, Offset: int64(8 * i)}
		if a.before {
			m.Offset += a.offset
		}
		switch {
		case a.load && a.wholeWords && reg != regs.None:
			m.Op = flow.Load
		case a.load:
			inst.Clobbers |= clobbers(reg).Clobbers
			continue
		case !a.wholeWords:
			continue
		}
		inst.Moves = append(inst.Moves, m)
	}
	if a.load && len(inst.Moves) > 0 && inst.Moves[0].Reg == a.base {
		slices.Reverse(inst.Moves)
	}
	if a.writeBack {
		inst.Moves = append(inst.Moves, set(a.base, a.base, a.offset))
	}
	return inst
}
