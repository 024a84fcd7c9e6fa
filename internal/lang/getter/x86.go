package getter

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"
)

const x86SP, x86FP = x86asm.RSP - x86asm.RAX, x86asm.RBP - x86asm.RAX

func (m *machine) stepX86(code []byte) {
	if endbr := []byte{0xf3, 0x0f, 0x1e, 0xfa}; bytes.HasPrefix(code, endbr) {
		m.pc += uint64(len(endbr))
		return
	}
	inst, err := x86asm.Decode(code, 64)
	if err != nil {
		m.err = ErrNotGetter
		return
	}
	m.pc += uint64(inst.Len)
	to, from, sp := inst.Args[0], inst.Args[1], &m.registers[x86SP]
	switch inst.Op {
	case x86asm.NOP, x86asm.TEST, x86asm.CMP, x86asm.JE:
	case x86asm.MOV, x86asm.MOVZX:
		m.writeX86(to, m.readX86(from, inst.MemBytes))
	case x86asm.LEA:
		operand, _ := from.(x86asm.Mem)
		m.writeX86(to, m.addressX86(operand))
	case x86asm.ADD:
		m.writeX86(to, m.readX86(to, 8)+m.readX86(from, 8))
	case x86asm.SUB:
		m.writeX86(to, m.readX86(to, 8)-m.readX86(from, 8))
	case x86asm.PUSH:
		*sp -= 8
		m.store(*sp, m.readX86(to, 8))
	case x86asm.POP:
		m.writeX86(to, m.load(*sp, 8))
		*sp += 8
	case x86asm.LEAVE:
		*sp = m.registers[x86FP] + 8
		m.registers[x86FP] = m.load(*sp-8, 8)
	case x86asm.JMP, x86asm.JNE:
		m.pc = m.readX86(to, 8)
	case x86asm.CALL:
		m.call(m.readX86(to, 8))
	case x86asm.RET:
		m.leave()
	case x86asm.SHR, x86asm.AND:
		m.done = true
	default:
		m.err = ErrNotGetter
	}
}

// registerX86 returns the whole register of which r is all or half.
func (m *machine) registerX86(r x86asm.Reg) *uint64 {
	switch {
	case r >= x86asm.RAX && r <= x86asm.R15:
		return &m.registers[r-x86asm.RAX]
	case r >= x86asm.EAX && r <= x86asm.R15L:
		return &m.registers[r-x86asm.EAX]
	case r == x86asm.RIP:
		return &m.pc
	}
	m.err = ErrNotGetter
	return new(uint64)
}

func (m *machine) addressX86(operand x86asm.Mem) uint64 {
	if operand.Index != 0 || operand.Segment != 0 {
		m.err = ErrNotGetter
	}
	return *m.registerX86(operand.Base) + uint64(int32(operand.Disp))
}

func (m *machine) readX86(operand x86asm.Arg, size int) uint64 {
	switch operand := operand.(type) {
	case x86asm.Reg:
		return *m.registerX86(operand)
	case x86asm.Mem:
		return m.load(m.addressX86(operand), min(size, 8))
	case x86asm.Imm:
		return uint64(operand)
	case x86asm.Rel:
		return m.pc + uint64(operand)
	}
	m.err = ErrNotGetter
	return 0
}

func (m *machine) writeX86(operand x86asm.Arg, value uint64) {
	switch operand := operand.(type) {
	case x86asm.Reg:
		*m.registerX86(operand) = value
	case x86asm.Mem:
		m.store(m.addressX86(operand), value)
	}
}
