package isa

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/regs"
)

const int3 = 0xcc

var amd64 = ISA{
	Trap: []byte{int3}, TrapSkips: 1, Resumes: true, Syscall: []byte{0x0f, 0x05},
	Goroutine:    14,
	GoArgs:       []regs.Reg{0, 3, 2, 5, 4, 8, 9, 10, 11},
	GoStackCheck: x86(64).stackCheck, Plan: x86(64).plan, length: x86(64).length,
}

var i386 = ISA{
	Trap: []byte{int3}, TrapSkips: 1, Resumes: true, Syscall: []byte{0xcd, 0x80},
	Goroutine: regs.None, GoStackCheck: x86(32).stackCheck, Plan: x86(32).plan, length: x86(32).length,
}

// x86 is the processor's mode, in bits.
type x86 int

// decode gives Len 0 for what it cannot decode.
func (mode x86) decode(code []byte) x86asm.Inst {
	if bytes.HasPrefix(code, []byte{0xf3, 0x0f, 0x1e}) && len(code) > 3 && code[3]&^1 == 0xfa {
		return x86asm.Inst{Op: x86asm.NOP, Len: 4} // endbr
	}
	if inst, ok := mode.decodeVector(code); ok {
		return inst
	}
	inst, err := x86asm.Decode(code[:min(len(code), 15)], int(mode))
	if err != nil || inst.Op == 0 {
		return x86asm.Inst{}
	}
	return inst
}

// DecodeX86 decodes an instruction of a 32-bit or 64-bit program. It gives Len 0 for what it
// cannot, a NOP for endbr, and for a vector instruction only its length and where it refers to the pc.
func DecodeX86(code []byte, bits int) x86asm.Inst { return x86(bits).decode(code) }

func (mode x86) length(code []byte) int { return mode.decode(code).Len }

// decodeVector measures an instruction with a VEX or EVEX prefix. None branches, and all have one shape.
func (mode x86) decodeVector(code []byte) (inst x86asm.Inst, ok bool) {
	var b [15]byte
	copy(b[:], code)
	at, table := 0, byte(1)
	switch b[0] {
	case 0xc5:
		at = 2
	case 0xc4:
		at, table = 3, b[1]&31
	case 0x62:
		at, table = 4, b[1]&7
	}
	if at == 0 || mode == 32 && b[1] < 0xc0 {
		return inst, false
	}
	opcode, modrm := b[at], b[at+1]
	mod, base, length := modrm>>6, modrm&7, at+2
	if mod != 3 && base == 4 {
		base, length = b[length]&7, length+1
	}
	if mode == 64 && modrm&0xc7 == 5 {
		inst.PCRel, inst.PCRelOff = 4, length
	}
	switch {
	case table == 1 && opcode == 0x77: // vzeroupper
		inst.PCRel, length = 0, at+1
	case mod == 1:
		length++
	case mod == 2 || mod == 0 && base == 5:
		length += 4
	}
	if table == 3 || table == 1 && (opcode&^3 == 0x70 || opcode == 0xc2 || opcode >= 0xc4 && opcode <= 0xc6) {
		length++
	}
	if length <= len(code) && table >= 1 && table <= 3 {
		inst.Len = length
	}
	return inst, true
}

func (mode x86) stackCheck(code []byte) uint64 {
	const longest = 8
	for at, i := 0, 0; i < longest; i++ {
		inst := mode.decode(code[at:])
		at += inst.Len
		switch inst.Op {
		case x86asm.JBE:
			// It leads to the call of morestack, and back to the entry from there.
			if mode.leadsBack(code, at+int(inst.Args[0].(x86asm.Rel))) {
				return uint64(at)
			}
			return 0
		case x86asm.LEA, x86asm.MOV, x86asm.SUB, x86asm.CMP, x86asm.JB, x86asm.NOP:
		default:
			return 0
		}
	}
	return 0
}

// leadsBack reports whether the code from at on makes a call and then jumps to offset 0.
func (mode x86) leadsBack(code []byte, at int) bool {
	const longest = 80
	for called, i := false, 0; at > 0 && at < len(code) && i < longest; i++ {
		inst := mode.decode(code[at:])
		at, called = at+inst.Len, called || inst.Op == x86asm.CALL
		if rel, ok := inst.Args[0].(x86asm.Rel); ok && inst.Op == x86asm.JMP {
			return called && at+int(rel) == 0
		}
	}
	return false
}

func (mode x86) plan(code []byte, addr, copyAt uint64) (Plan, error) {
	inst := mode.decode(code)
	if inst.Len == 0 {
		return Plan{}, errUndecodable
	}
	next := addr + uint64(inst.Len)
	p := Plan{Length: uint64(inst.Len), Emulate: mode.emulation(inst, next)}
	switch inst.Op {
	case x86asm.JMP, x86asm.CALL, x86asm.RET:
		if p.Emulate == nil {
			return p, errImmovable
		}
		return p, nil
	case x86asm.SYSCALL, x86asm.SYSENTER, x86asm.INT, x86asm.ICEBP, x86asm.XBEGIN,
		x86asm.LJMP, x86asm.LCALL, x86asm.LRET, x86asm.IRET, x86asm.IRETD, x86asm.IRETQ:
		return p, errImmovable
	}
	p.Copy = append(bytes.Clone(code[:inst.Len]), int3)
	field := p.Copy[inst.PCRelOff:][:inst.PCRel]
	if rel, branches := inst.Args[0].(x86asm.Rel); branches {
		if len(field) == 0 {
			return p, errImmovable
		}
		clear(field)
		field[0] = 1
		p.Copy, p.Target = append(p.Copy, int3), next+uint64(rel)
	} else if len(field) == 4 {
		moved := int64(int32(binary.LittleEndian.Uint32(field))) + int64(addr-copyAt)
		if moved != int64(int32(moved)) {
			return p, errImmovable
		}
		binary.LittleEndian.PutUint32(field, uint32(moved))
	}
	return p, nil
}

// emulation covers the branches, which a copy cannot do, and the usual first
// instructions of a function, for which it saves a second stop.
func (mode x86) emulation(inst x86asm.Inst, next uint64) func(*regs.Set, Memory) (uint64, bool) {
	word := int(mode) / 8
	push := func(r *regs.Set, m Memory, value uint64) bool {
		ok := m.Store(r.SP()-uint64(word), value, word)
		if ok {
			r.Put(r.Arch.SP, r.SP()-uint64(word))
		}
		return ok
	}
	first, second := mode.register(inst.Args[0]), mode.register(inst.Args[1])
	switch target := mode.target(inst, next); {
	case inst.Op == x86asm.NOP:
		return func(*regs.Set, Memory) (uint64, bool) { return next, true }
	case inst.Op == x86asm.PUSH && first != regs.None:
		return func(r *regs.Set, m Memory) (uint64, bool) { return next, push(r, m, get(r, first)) }
	case inst.Op == x86asm.MOV && first != regs.None && second != regs.None:
		return func(r *regs.Set, _ Memory) (uint64, bool) {
			r.Put(first, get(r, second))
			return next, true
		}
	case inst.Op == x86asm.RET && inst.Args[0] == nil:
		return Return
	case inst.Op == x86asm.JMP && target != nil:
		return target
	case inst.Op == x86asm.CALL && target != nil:
		return func(r *regs.Set, m Memory) (uint64, bool) {
			to, ok := target(r, m)
			return to, ok && push(r, m, next)
		}
	}
	return nil
}

// target returns how to find where a jump or call leads, or nil.
func (mode x86) target(inst x86asm.Inst, next uint64) func(*regs.Set, Memory) (uint64, bool) {
	mask := ^uint64(0) >> (64 - mode)
	switch arg := inst.Args[0].(type) {
	case x86asm.Rel:
		return func(*regs.Set, Memory) (uint64, bool) { return (next + uint64(arg)) & mask, true }
	case x86asm.Reg:
		if reg := mode.register(arg); reg != regs.None {
			return func(r *regs.Set, _ Memory) (uint64, bool) { return r.Get(reg) }
		}
	case x86asm.Mem:
		if arg.Segment == x86asm.FS || arg.Segment == x86asm.GS || inst.AddrSize != int(mode) {
			return nil
		}
		offset := uint64(int32(arg.Disp))
		if arg.Base == x86asm.RIP {
			offset += next
		}
		return func(r *regs.Set, m Memory) (uint64, bool) {
			addr := offset + get(r, mode.register(arg.Base)) + get(r, mode.register(arg.Index))*uint64(arg.Scale)
			return m.Load(addr&mask, int(mode)/8)
		}
	}
	return nil
}

// register returns the number of a whole general register, or regs.None.
func (mode x86) register(arg x86asm.Arg) regs.Reg {
	switch reg, _ := arg.(x86asm.Reg); {
	case mode == 32 && reg >= x86asm.EAX && reg <= x86asm.EDI:
		return regs.Reg(reg - x86asm.EAX)
	case mode == 64 && reg >= x86asm.RAX && reg <= x86asm.RDI:
		return [...]regs.Reg{0, 2, 1, 3, 7, 6, 4, 5}[reg-x86asm.RAX]
	case mode == 64 && reg >= x86asm.R8 && reg <= x86asm.R15:
		return 8 + regs.Reg(reg-x86asm.R8)
	}
	return regs.None
}
