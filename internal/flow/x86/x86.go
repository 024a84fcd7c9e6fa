// Package x86 is the instruction model of x86-64 and i386.
package x86

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

// Model returns the model of regs.AMD64 or regs.I386.
func Model(arch *regs.Arch) *flow.Model {
	m := &mode{arch: arch, word: int64(arch.WordSize), order: [8]regs.Reg{0, 1, 2, 3, 4, 5, 6, 7}}
	if arch == regs.AMD64 {
		m.order = [8]regs.Reg{0, 2, 1, 3, 7, 6, 4, 5}
	}
	return &flow.Model{Arch: arch, Decode: m.decode, Stub: m.stub, Links: links, MinLen: 1, MaxCallLen: 8}
}

// A mode is 32-bit or 64-bit operation.
type mode struct {
	arch  *regs.Arch
	word  int64
	order [8]regs.Reg // the DWARF numbers of the first eight registers, as instructions number them
}

// Registers as instructions number them.
const (
	ax = iota
	cx
	dx
	bx
	_
	_
	si
	di
	r11 = 11
)

func (m *mode) numbered(n int) regs.Reg {
	if n < len(m.order) {
		return m.order[n]
	}
	return regs.Reg(n)
}

func (m *mode) mask(numbers ...int) (mask uint64) {
	for _, n := range numbers {
		mask |= 1 << m.numbered(n)
	}
	return mask
}

// register returns the general register that arg is or is a part of, or regs.None.
func (m *mode) register(arg x86asm.Arg) (reg regs.Reg, whole bool) {
	switch r, _ := arg.(x86asm.Reg); {
	case r >= x86asm.AL && r <= x86asm.BH:
		return m.numbered(int(r-x86asm.AL) % 4), false
	case r >= x86asm.SPB && r <= x86asm.R15B:
		return m.numbered(int(r-x86asm.SPB) + 4), false
	case r >= x86asm.AX && r <= x86asm.R15W:
		return m.numbered(int(r - x86asm.AX)), false
	case r >= x86asm.EAX && r <= x86asm.R15L:
		return m.numbered(int(r - x86asm.EAX)), m.word == 4
	case r >= x86asm.RAX && r <= x86asm.R15:
		return m.numbered(int(r - x86asm.RAX)), true
	}
	return regs.None, false
}

// memory returns the address of an operand of the form offset(base).
func (m *mode) memory(arg x86asm.Arg) (base regs.Reg, offset int64, ok bool) {
	mem, ok := arg.(x86asm.Mem)
	if !ok || mem.Index != 0 || mem.Segment == x86asm.FS || mem.Segment == x86asm.GS {
		return 0, 0, false
	}
	base, ok = m.register(mem.Base)
	return base, int64(int32(mem.Disp)), ok
}

// sigreturn is a system call that does not come back: mov $SYS_rt_sigreturn, %rax; syscall.
const sigreturn = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

func (m *mode) decode(code []byte, pc uint64) (flow.Inst, bool) {
	code = code[:min(len(code), 16)]
	if inst, ok := m.decodeRecent(code); ok {
		return inst, int(inst.Len) <= len(code)
	}
	if len(code) > 5 && string(code[:5]) == "\xe8\x00\x00\x00\x00" && code[5]&0xf8 == 0x58 {
		// A call to a pop is how 32-bit code learns its own address.
		return flow.Inst{Len: 5, Moves: m.push(regs.None)}, true
	}
	if zeros := len(code) - len(bytes.TrimLeft(code, "\x00")); zeros >= 2 { // between sections
		if zeros == len(code) {
			zeros = 2 // so as not to leave a single one
		}
		return flow.Inst{Len: uint8(zeros), Control: flow.Padding}, true
	}
	if bytes.HasPrefix(code, []byte(sigreturn)) && m.word == 8 {
		return flow.Inst{Len: uint8(len(sigreturn)), Control: flow.Trap}, true
	}
	x, err := x86asm.Decode(code, 8*int(m.word))
	if err != nil || x.Op == 0 {
		return flow.Inst{}, false
	}
	inst := flow.Inst{Len: uint8(x.Len)}
	if !m.control(&inst, &x, pc+uint64(x.Len)) && !m.moves(&inst, &x) {
		m.clobbers(&inst, &x)
	}
	return inst, true
}

// control fills in an instruction that transfers control, and reports whether x is one.
func (m *mode) control(inst *flow.Inst, x *x86asm.Inst, next uint64) bool {
	rel, direct := x.Args[0].(x86asm.Rel)
	if direct {
		inst.Target = next + uint64(rel)
	}
	switch x.Op {
	case x86asm.CALL:
		inst.Control, inst.Through = flow.Call, through(x, next)
	case x86asm.JMP:
		inst.Control = flow.Jump
		if !direct {
			inst.Control, inst.Through = flow.IndirectJump, through(x, next)
		}
	case x86asm.RET:
		pops, _ := x.Args[0].(x86asm.Imm)
		inst.Control, inst.Pops = flow.Return, uint16(pops)
	case x86asm.JE:
		inst.Control = flow.BranchIfEqual
	case x86asm.JNE:
		inst.Control = flow.BranchIfNotEqual
	case x86asm.HLT, x86asm.UD0, x86asm.UD1, x86asm.UD2, x86asm.LRET, x86asm.LJMP, x86asm.LCALL, x86asm.ENTER,
		x86asm.IRET, x86asm.IRETD, x86asm.IRETQ:
		inst.Control = flow.Trap
	case x86asm.INT:
		if x.Args[0] == x86asm.Imm(3) {
			inst.Control = flow.Trap
		}
	default:
		if direct {
			inst.Control = flow.Branch
		} else if m.isPadding(x) {
			inst.Control = flow.Padding
		}
	}
	return inst.Control != flow.Next
}

func through(x *x86asm.Inst, next uint64) uint64 {
	switch mem, _ := x.Args[0].(x86asm.Mem); {
	case mem.Index != 0 || mem.Segment != 0:
	case mem.Base == x86asm.RIP:
		return next + uint64(int32(mem.Disp))
	case mem.Base == 0:
		return uint64(uint32(mem.Disp))
	}
	return 0
}

func (m *mode) isPadding(x *x86asm.Inst) bool {
	reg, whole := m.register(x.Args[0])
	switch x.Op {
	case x86asm.LEA:
		base, offset, ok := m.memory(x.Args[1])
		return whole && ok && base == reg && offset == 0
	case x86asm.MOV, x86asm.XCHG:
		return x.Args[0] == x.Args[1] && (whole || x.Args[0] == x86asm.AX)
	}
	return x.Op == x86asm.NOP
}

// stub recognises a PLT entry: an optional endbr, then a jump through the GOT.
func (m *mode) stub(code []byte, pc, got uint64) (uint64, bool) {
	if bytes.HasPrefix(code, []byte("\xf3\x0f\x1e")) && len(code) > 4 {
		code, pc = code[4:], pc+4
	}
	if len(code) < 6 || code[0] != 0xff && code[0] != 0xf2 {
		return 0, false
	}
	x, err := x86asm.Decode(code[:min(len(code), 8)], 8*int(m.word))
	if err != nil || x.Op != x86asm.JMP {
		return 0, false
	}
	if mem, _ := x.Args[0].(x86asm.Mem); mem.Base == x86asm.EBX && mem.Index == 0 && x.Len >= 6 {
		return got + uint64(int32(mem.Disp)), true
	}
	word := through(&x, pc+uint64(x.Len))
	return word, word != 0
}
