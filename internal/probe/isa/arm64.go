package isa

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

const arm64Trap = 0xd4200000 // brk #0

var arm64 = ISA{
	Trap:    []byte{0x00, 0x00, 0x20, 0xd4},
	Syscall: []byte{0x01, 0x00, 0x00, 0xd4}, SyscallNumber: 8,
	Goroutine:    28,
	GoArgs:       []regs.Reg{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
	GoStackCheck: arm64StackCheck, Plan: planARM64, length: wordLength,
}

func arm64StackCheck(code []byte) uint64 {
	return wordStackCheck(code,
		func(w uint32) bool { return w == 0xf9400b90 },            // ldr x16, [x28, #16]
		func(w uint32) bool { return w&0xff00001f == 0x54000009 }) // b.ls
}

// arm64Register reads a field in which 31 is the zero register.
func arm64Register(w uint32, low int) regs.Reg {
	if n := w >> low & 31; n != 31 {
		return regs.Reg(n)
	}
	return regs.None
}

func planARM64(code []byte, addr, _ uint64) (Plan, error) {
	if len(code) < 4 {
		return Plan{}, errUndecodable
	}
	const link = 30
	w, next := binary.LittleEndian.Uint32(code), addr+4
	conditional := func(bits int) (Plan, error) {
		toSecondTrap := w&^((1<<bits-1)<<5) | 2<<5
		return Plan{Length: 4, Copy: words(toSecondTrap, arm64Trap, arm64Trap), Target: addr + signed(w, 5, bits)<<2}, nil
	}
	switch {
	case w == 0xd503201f: // nop
		return setting(regs.None, 0, next), nil
	case w&0xfc000000 == 0x14000000: // b
		return setting(regs.None, 0, addr+signed(w, 0, 26)<<2), nil
	case w&0xfc000000 == 0x94000000: // bl
		return setting(link, next, addr+signed(w, 0, 26)<<2), nil
	case w&0x9f000000 == 0x10000000: // adr
		return setting(arm64Register(w, 0), addr+signed(w, 5, 19)<<2+uint64(w>>29&3), next), nil
	case w&0x9f000000 == 0x90000000: // adrp
		return setting(arm64Register(w, 0), addr&^0xfff+(signed(w, 5, 19)<<2+uint64(w>>29&3))<<12, next), nil
	case w&0xff000000 == 0x54000000, w&0x7e000000 == 0x34000000: // b.cond, cbz, cbnz
		return conditional(19)
	case w&0x7e000000 == 0x36000000: // tbz, tbnz
		return conditional(14)
	case w&0xff9ffc1f == 0xd61f0000: // br, blr, ret
		return Plan{Length: 4, Emulate: func(r *regs.Set, _ Memory) (uint64, bool) {
			target := get(r, arm64Register(w, 5))
			if w>>21&3 == 1 {
				r.Put(link, next)
			}
			return target, true
		}}, nil
	case w&0xbf000000 == 0x18000000: // ldr from a literal
		return Plan{Length: 4, Emulate: func(r *regs.Set, m Memory) (uint64, bool) {
			value, ok := m.Load(addr+signed(w, 5, 19)<<2, 4<<(w>>30))
			if ok {
				r.Put(arm64Register(w, 0), value)
			}
			return next, ok
		}}, nil
	case w&0x3b000000 == 0x18000000, // other literals
		w&0xfe000000 == 0xd6000000, // authenticated branches
		w&0xff000000 == 0xd4000000, // svc, brk
		w&0x3f800000 == 0x08000000: // exclusives, which a trap would fail for ever
		return Plan{}, errImmovable
	}
	return Plan{Length: 4, Copy: words(w, arm64Trap)}, nil
}
