package x86

import "github.com/fpstack/fpstack/internal/flow"

// decodeRecent reads what x86asm does not, or not in both modes: the instructions
// of control-flow enforcement, and those with a VEX or EVEX prefix. Only their
// length matters, and which general register they write.
func (m *mode) decodeRecent(code []byte) (flow.Inst, bool) {
	var b [16]byte
	copy(b[:], code)
	switch {
	case b[0] == 0xf3 && b[1] == 0x0f && b[2] == 0x1e: // endbr
		return flow.Inst{Len: 4}, true
	case b[0] == 0xf3 && b[1]&0xf8 == 0x48 && b[2] == 0x0f && (b[3] == 0x1e || b[3] == 0xae) && b[4] >= 0xc0 && m.word == 8:
		// rdssp, incssp, rdfsbase
		return flow.Inst{Len: 5, Clobbers: m.mask(int(b[4]&7 | b[1]&1<<3))}, true
	case m.word == 4 && b[1] < 0xc0: // les, lds and bound have the same first bytes
	case b[0] == 0xc5:
		return m.decodeVector(1, b[1]|0x60, b[1], b[2:], 2), true
	case b[0] == 0xc4:
		return m.decodeVector(b[1]&0x1f, b[1], b[2], b[3:], 3), true
	case b[0] == 0x62:
		return m.decodeVector(b[1]&7, b[1], b[2], b[4:], 4), true
	}
	return flow.Inst{}, false
}

// decodeVector takes a prefix's opcode table, its byte with the (inverted) R and B
// bits, its byte with vvvv, and the code from the opcode on.
func (m *mode) decodeVector(table, rxb, vvvv byte, code []byte, prefixLength int) flow.Inst {
	op := uint16(table)<<8 | uint16(code[0])
	if op == 0x177 { // vzeroupper
		return flow.Inst{Len: uint8(prefixLength + 1)}
	}
	inst := flow.Inst{Len: uint8(prefixLength + 1 + operandLength(code[1:]))}
	if table == 3 || op >= 0x170 && op <= 0x173 || op == 0x1c2 || op >= 0x1c4 && op <= 0x1c6 {
		inst.Len++ // an immediate
	}
	last := 2*int(m.word) - 1
	reg, rm, third := int(code[1]>>3&7|^rxb>>4&8)&last, int(code[1]&7|^rxb>>2&8)&last, int(^vvvv>>3)&last
	switch op {
	case 0x12c, 0x12d, 0x150, 0x193, 0x1c5, 0x1d7, 0x2f2, 0x2f5, 0x2f7, 0x3f0: // conversions, masks, andn, bzhi, shifts
		inst.Clobbers = m.mask(reg)
	case 0x2f3: // blsr
		inst.Clobbers = m.mask(third)
	case 0x2f6: // mulx
		inst.Clobbers = m.mask(reg, third)
	case 0x17e, 0x314, 0x315, 0x316, 0x317: // vmovd, vpextr
		if code[1] >= 0xc0 && vvvv&3 == 1 {
			inst.Clobbers = m.mask(rm)
		}
	case 0x361, 0x363: // vpcmpistri
		inst.Clobbers = m.mask(cx)
	}
	return inst
}
