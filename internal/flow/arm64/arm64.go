// Package arm64 is the instruction model of AArch64.
//
// It decodes by the classes of the encoding, which say what register an instruction
// writes even if the instruction is newer than we are.
package arm64

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

// Model returns the model of regs.ARM64.
func Model() *flow.Model {
	return &flow.Model{Arch: regs.ARM64, Decode: decode, Stub: stub, Links: links, MinLen: length, MaxCallLen: length}
}

const (
	length = 4
	link   = 30
	sp     = 31 // in other places, the same number is the zero register
)

// A word is an undecoded instruction.
type word uint32

func (w word) is(pattern, mask word) bool { return w&mask == pattern }

func (w word) field(low, width int) int64 { return int64(w >> low & (1<<width - 1)) }

func (w word) signed(low, width int) int64 { return int64(int32(w<<(32-low-width)) >> (32 - width)) }

func (w word) bit(n int) bool { return w>>n&1 != 0 }

// regOrSP and regOrZero read a register's number.
func (w word) regOrSP(low int) regs.Reg { return regs.Reg(w.field(low, 5)) }

func (w word) regOrZero(low int) regs.Reg {
	if reg := w.regOrSP(low); reg != sp {
		return reg
	}
	return regs.None
}

func decode(code []byte, pc uint64) (flow.Inst, bool) {
	if len(code) < length || pc%length != 0 {
		return flow.Inst{}, false
	}
	var inst flow.Inst
	switch w := word(binary.LittleEndian.Uint32(code)); {
	case w == 0, w == 0xd503201f: // between sections; nop
		inst.Control = flow.Padding
	case w>>16 == 0: // udf
		inst.Control = flow.Trap
	case w.is(0x14000000, 0x1c000000):
		inst = control(w, pc)
	case w.is(0x08000000, 0x0a000000):
		inst = loadOrStore(w)
	case w.is(0x10000000, 0x1c000000):
		inst = withImmediate(w)
	case w.is(0x0a000000, 0x0e000000):
		inst = withRegisters(w)
	case w.is(0x04205000, 0xffa0f000): // addvl, addpl, and the same for streaming mode
		inst = clobbers(w.regOrSP(0))
	case writesGeneralRegister(w):
		inst = clobbers(w.regOrZero(0))
	}
	inst.Len = length
	return inst, true
}

// control decodes branches and system instructions.
func control(w word, pc uint64) flow.Inst {
	relative := func(how flow.Control, low, width int) flow.Inst {
		return flow.Inst{Control: how, Target: pc + uint64(length*w.signed(low, width))}
	}
	switch {
	case w.is(0x94000000, 0xfc000000):
		return relative(flow.Call, 0, 26)
	case w.is(0x14000000, 0xfc000000):
		return relative(flow.Jump, 0, 26)
	case w.is(0x54000000, 0xff00000f):
		return relative(flow.BranchIfEqual, 5, 19)
	case w.is(0x54000001, 0xff00000f):
		return relative(flow.BranchIfNotEqual, 5, 19)
	case w.is(0x54000000, 0xff000000), w.is(0x34000000, 0x7e000000): // b.cond; cbz, cbnz
		return relative(flow.Branch, 5, 19)
	case w.is(0x36000000, 0x7e000000): // tbz, tbnz
		return relative(flow.Branch, 5, 14)
	case w.is(0xd6000000, 0xfee00000): // with or without pointer authentication, as are the next two
		return flow.Inst{Control: flow.IndirectJump}
	case w.is(0xd6200000, 0xfee00000):
		return flow.Inst{Control: flow.Call}
	case w.is(0xd65f0000, 0xfffffc1f) && w.regOrSP(5) != link:
		return flow.Inst{Control: flow.Return, Moves: []flow.Move{set(link, w.regOrZero(5), 0)}}
	case w.is(0xd6400000, 0xffe00000):
		return flow.Inst{Control: flow.Return}
	case w.is(0xd4000001, 0xffe0001f): // svc
		return clobbers(0)
	case w.is(0xd4000000, 0xfd000000): // brk, hlt, eret
		return flow.Inst{Control: flow.Trap}
	case w.is(0xd5200000, 0xffe00000): // mrs, sysl
		return clobbers(w.regOrZero(0))
	}
	return flow.Inst{}
}

// stub recognises a PLT entry: "adrp x16, page; ldr x17, [x16, #offset]", perhaps
// after a bti, and in the first entry after "stp x16, x30, [sp, #-16]!".
func stub(code []byte, pc, _ uint64) (uint64, bool) {
	for _, optional := range [...]uint32{0xd503245f, 0xa9bf7bf0} {
		if len(code) >= length && binary.LittleEndian.Uint32(code) == optional {
			code, pc = code[length:], pc+length
		}
	}
	if len(code) < 2*length {
		return 0, false
	}
	adrp, ldr := word(binary.LittleEndian.Uint32(code)), word(binary.LittleEndian.Uint32(code[length:]))
	return page(adrp, pc) + uint64(8*ldr.field(10, 12)), adrp.is(0x90000010, 0x9f00001f) && ldr.is(0xf9400211, 0xffc003ff)
}

func page(adrp word, pc uint64) uint64 {
	return pc&^0xfff + uint64(adrp.signed(5, 19)<<14|adrp.field(29, 2)<<12)
}

func links(found []flow.Link, code []byte, addr, start, end uint64) []flow.Link {
	for i := int(-addr % length); i+length <= len(code); i += length {
		if w := word(binary.LittleEndian.Uint32(code[i:])); w.is(0x14000000, 0x7c000000) { // b, bl
			from := addr + uint64(i)
			if inst := control(w, from); start <= inst.Target && inst.Target < end {
				found = append(found, flow.Link{From: from, To: inst.Target, Control: inst.Control})
			}
		}
	}
	return found
}
