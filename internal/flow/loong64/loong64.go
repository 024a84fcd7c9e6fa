// Package loong64 is the instruction model of 64-bit LoongArch.
package loong64

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

// Model returns the model of regs.Loong64.
func Model() *flow.Model {
	return &flow.Model{Arch: regs.Loong64, Decode: decode, Stub: stub, Links: links, MinLen: length, MaxCallLen: length, RecordAt: -16}
}

const (
	length = 4
	link   = 1
	result = 4
)

// A word is an undecoded instruction. Its opcode is its top bits, more or fewer of them.
type word uint32

func (w word) opcode(width int) word { return w >> (32 - width) }

func (w word) signed(low, width int) int64 { return int64(int32(w<<(32-low-width)) >> (32 - width)) }

// The fields that name registers: the destination, and two sources.
func (w word) rd() regs.Reg { return register(w) }
func (w word) rj() regs.Reg { return register(w >> 5) }
func (w word) rk() regs.Reg { return register(w >> 10) }

// register gives None for the one that is always zero.
func register(field word) regs.Reg {
	if field&31 == 0 {
		return regs.None
	}
	return regs.Reg(field & 31)
}

func decode(code []byte, pc uint64) (flow.Inst, bool) {
	if len(code) < length || pc%length != 0 {
		return flow.Inst{}, false
	}
	var inst flow.Inst
	switch w := word(binary.LittleEndian.Uint32(code)); {
	case w == 0, w == 0x03400000: // between sections; nop
		inst.Control = flow.Padding
	case w.opcode(17) == 0x54, w == 0x38600400: // break; amswap.w on address zero, which is clang's trap
		inst.Control = flow.Trap
	case w.opcode(17) == 0x56: // syscall, which also spoils r12 to r20
		inst.Clobbers = 1<<result | 0x1ff<<12
	case w.opcode(4) == 4, w.opcode(4) == 5, w.opcode(4) == 6:
		inst = control(w, pc)
	default:
		inst = data(w)
	}
	inst.Len = length
	return inst, true
}

func control(w word, pc uint64) flow.Inst {
	// A long offset has its high bits at the bottom of the word.
	relative := func(how flow.Control, highBits int) flow.Inst {
		offset := w.signed(10, 16)
		if highBits > 0 {
			offset = w.signed(0, highBits)<<16 | offset&0xffff
		}
		return flow.Inst{Control: how, Target: pc + uint64(length*offset)}
	}
	switch w.opcode(6) {
	case 0x10, 0x11, 0x12: // beqz, bnez, bceqz
		return relative(flow.Branch, 5)
	case 0x14:
		return relative(flow.Jump, 10)
	case 0x15:
		return relative(flow.Call, 10)
	case 0x13: // jirl
		if w.rd() == link {
			return flow.Inst{Control: flow.Call}
		}
		if w == 0x4c000020 {
			return flow.Inst{Control: flow.Return}
		}
		return flow.Inst{Control: flow.IndirectJump, Clobbers: bit(w.rd())}
	}
	return relative(flow.Branch, 0)
}

func data(w word) flow.Inst {
	m := flow.Move{Op: flow.Set, Reg: w.rd(), Base: w.rj()}
	switch {
	case w.opcode(10) == 0x0b: // addi.d
		m.Offset = w.signed(10, 12)
	case w.opcode(17) == 0x2a && w.rk() == regs.None: // move
	case w.opcode(7) == 0x0a: // lu12i.w and then ori make the size of a large frame
		m.Base, m.Offset = regs.None, w.signed(5, 20)<<12
	case w.opcode(10) == 0x0e && (m.Base == m.Reg || m.Base == regs.None):
		m.Offset = w.signed(10, 12) & 0xfff
	case w.opcode(17)|2 == 0x23 && m.Base != regs.None && w.rk() != regs.None: // add.d, sub.d
		m.Op, m.Index, m.Offset = flow.Add, w.rk(), 1-int64(w.opcode(17)&2)
	case w.opcode(10) == 0xa3: // ld.d
		m.Op, m.Offset = flow.Load, w.signed(10, 12)
	case w.opcode(10) == 0xa7: // st.d
		m.Op, m.Offset = flow.Store, w.signed(10, 12)
	case w.opcode(8) == 0x26: // ldptr.d
		m.Op, m.Offset = flow.Load, w.signed(10, 14)<<2
	case w.opcode(8) == 0x27: // stptr.d
		m.Op, m.Offset = flow.Store, w.signed(10, 14)<<2
	case writesGeneralRegister(w):
		return flow.Inst{Clobbers: bit(w.rd())}
	default:
		return flow.Inst{}
	}
	if m.Reg == regs.None && m.Op != flow.Store {
		return flow.Inst{}
	}
	return flow.Inst{Moves: []flow.Move{m}}
}

// writers are the instructions whose rd is a general register that they write, as ranges of words.
var writers = [...][2]word{
	{0x00000000, 0x01000000},                                                     // arithmetic on registers
	{0x0114b400, 0x0114c000}, {0x0114c800, 0x0114cc00}, {0x0114dc00, 0x0114e000}, // moves from the floating-point unit
	{0x02000000, 0x04000000}, {0x10000000, 0x25000000}, // with a constant; ll, sc, ldptr.w
	{0x28000000, 0x29000000}, {0x2a000000, 0x2ac00000}, // loads
	{0x38000000, 0x38100000}, {0x38200000, 0x382c0000}, // loads with an index
	{0x38570000, 0x38720000}, {0x38780000, 0x387c0000}, // atomic operations; loads with a bound
	{0x72ef8000, 0x72f40000}, {0x76efc000, 0x76f40000}, // moves from a vector
}

func writesGeneralRegister(w word) bool {
	for _, span := range writers {
		if span[0] <= w && w < span[1] {
			return true
		}
	}
	return false
}

func bit(reg regs.Reg) uint64 {
	if reg == regs.None {
		return 0
	}
	return 1 << reg
}

// stub recognises a PLT entry: "pcaddu12i $t3, high; ld.d $t3, $t3, low".
func stub(code []byte, pc, _ uint64) (uint64, bool) {
	if len(code) < 2*length {
		return 0, false
	}
	high, low := word(binary.LittleEndian.Uint32(code)), word(binary.LittleEndian.Uint32(code[length:]))
	return pc + uint64(high.signed(5, 20)<<12+low.signed(10, 12)), high&0xfe00001f == 0x1c00000f && low&0xffc003ff == 0x28c001ef
}

func links(found []flow.Link, code []byte, addr, start, end uint64) []flow.Link {
	for i := int(-addr % length); i+length <= len(code); i += length {
		if w := word(binary.LittleEndian.Uint32(code[i:])); w.opcode(5) == 0x0a { // b, bl
			from := addr + uint64(i)
			if inst := control(w, from); start <= inst.Target && inst.Target < end {
				found = append(found, flow.Link{From: from, To: inst.Target, Control: inst.Control})
			}
		}
	}
	return found
}
