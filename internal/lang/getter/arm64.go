package getter

import "encoding/binary"

const arm64SP = 31

func (m *machine) stepARM64(code []byte) {
	if len(code) < 4 {
		m.err = ErrNotGetter
		return
	}
	word, pc := binary.LittleEndian.Uint32(code), m.pc
	m.pc += 4
	is := func(bits, mask uint32) bool { return word&mask == bits }
	field := func(at, width int) uint64 { return uint64(word >> at & (1<<width - 1)) }
	signed := func(at, width int) uint64 { return uint64(int64(field(at, width)<<(64-width)) >> (64 - width)) }
	to, base := &m.registers[field(0, 5)], m.registers[field(5, 5)]
	switch {
	case is(0xd503201f, 0xfffff01f), is(0xb4000000, 0xff000000): // hints such as bti; cbz
	case is(0xa80003e0, 0xfe0003e0): // stp and ldp on the stack: the frame record, which is not needed
	case is(0x90000000, 0x9f000000): // adrp
		*to = pc&^0xfff + signed(5, 19)<<14 + field(29, 2)<<12
	case is(0x91000000, 0xff800000): // add
		*to = base + field(10, 12)<<(12*field(22, 1))
	case is(0xaa0003e0, 0xffe0ffe0): // mov
		*to = m.registers[field(16, 5)]
	case is(0x39400000, 0x3fc00000): // ldr, of any size
		scale := field(30, 2)
		*to = m.load(base+field(10, 12)<<scale, 1<<scale)
	case is(0xb5000000, 0xff000000): // cbnz
		m.pc = pc + 4*signed(5, 19)
	case is(0x14000000, 0xfc000000): // b
		m.pc = pc + 4*signed(0, 26)
	case is(0x94000000, 0xfc000000): // bl
		m.call(pc + 4*signed(0, 26))
	case is(0xd61f0000, 0xfffffc1f): // br
		m.pc = base
	case is(0xd63f0000, 0xfffffc1f): // blr
		m.call(base)
	case is(0xd65f03c0, 0xffffffff): // ret
		m.leave()
	case is(0x53000000, 0x7f800000), is(0x12000000, 0x7f800000): // ubfx, and
		m.done = true
	default:
		m.err = ErrNotGetter
	}
}
