package isa

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

const loong64Trap = 0x002a0000 // break 0

var loong64 = ISA{
	Trap:    []byte{0x00, 0x00, 0x2a, 0x00},
	Syscall: []byte{0x00, 0x00, 0x2b, 0x00}, SyscallNumber: 11,
	Goroutine:    22,
	GoArgs:       []regs.Reg{4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
	GoStackCheck: loong64StackCheck, Plan: planLoong64, length: wordLength,
}

func loong64StackCheck(code []byte) uint64 {
	const beqz, bnez = 0x10, 0x11
	end := wordStackCheck(code,
		func(w uint32) bool { return w == 0x28c042d4 }, // ld.d r20, r22, 16
		func(w uint32) bool { return w>>5&31 == 20 && (w>>26 == beqz || w>>26 == bnez) })
	if end == 0 || binary.LittleEndian.Uint32(code[end-4:])>>26 == beqz {
		return end
	}
	// An older compiler puts the call of morestack here, and branches over it.
	return end - 4 + uint64(binary.LittleEndian.Uint32(code[end-4:])>>10&0xffff)<<2
}

func planLoong64(code []byte, addr, _ uint64) (Plan, error) {
	if len(code) < 4 {
		return Plan{}, errUndecodable
	}
	const link = 1
	w, next := binary.LittleEndian.Uint32(code), addr+4
	rd := regs.Reg(w & 31)
	if rd == 0 {
		rd = regs.None
	}
	// A branch keeps the low 16 bits of its offset in the middle, and the rest at the bottom.
	far := func(highBits int) uint64 { return addr + (signed(w, 0, highBits)<<16|uint64(w>>10&0xffff))<<2 }
	conditional := func(offsetField uint32, target uint64) (Plan, error) {
		return Plan{Length: 4, Copy: words(w&^offsetField|2<<10, loong64Trap, loong64Trap), Target: target}, nil
	}
	switch op := w >> 26; {
	case w == 0x03400000: // nop
		return setting(regs.None, 0, next), nil
	case w>>25 == 0x0c: // pcaddi
		return setting(rd, addr+signed(w, 5, 20)<<2, next), nil
	case w>>25 == 0x0d: // pcalau12i
		return setting(rd, addr&^0xfff+signed(w, 5, 20)<<12, next), nil
	case w>>25 == 0x0e: // pcaddu12i
		return setting(rd, addr+signed(w, 5, 20)<<12, next), nil
	case w>>25 == 0x0f: // pcaddu18i
		return setting(rd, addr+signed(w, 5, 20)<<18, next), nil
	case op >= 0x10 && op <= 0x12: // beqz, bnez, bceqz, bcnez
		return conditional(0xffff<<10|31, far(5))
	case op == 0x13: // jirl
		return Plan{Length: 4, Emulate: func(r *regs.Set, _ Memory) (uint64, bool) {
			target := signed(w, 10, 16) << 2
			if rj := regs.Reg(w >> 5 & 31); rj != 0 {
				target += get(r, rj)
			}
			r.Put(rd, next)
			return target, true
		}}, nil
	case op == 0x14: // b
		return setting(regs.None, 0, far(10)), nil
	case op == 0x15: // bl
		return setting(link, next, far(10)), nil
	case op >= 0x16 && op <= 0x1b: // beq to bgeu
		return conditional(0xffff<<10, addr+signed(w, 10, 16)<<2)
	case w>>17 == 0x15, op == 0x08: // break, syscall; ll and sc, which a trap would fail for ever
		return Plan{}, errImmovable
	}
	return Plan{Length: 4, Copy: words(w, loong64Trap)}, nil
}
