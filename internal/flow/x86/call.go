package x86

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/flow"
)

// links looks at every byte for the opcodes that have a 32-bit displacement.
func links(found []flow.Link, code []byte, addr, start, end uint64) []flow.Link {
	for i := 2; i+5 <= len(code); i++ {
		link := flow.Link{From: addr + uint64(i), Control: flow.Jump}
		switch op, before := code[i], code[i-1]; {
		case op == 0xe8 && before != 0x45: // not the offset in "movl $5, -0x18(%rbp)"
			link.Control = flow.Call
		case op == 0xe9:
		case op&0xf0 == 0x80 && before == 0x0f:
			link.From--
		case op&0xc7 == 0x05 && before == 0x8d: // lea offset(%rip), %reg
			link.From, link.Control = link.From-2, flow.Next
		default:
			continue
		}
		link.To = addr + uint64(i+5) + uint64(int32(binary.LittleEndian.Uint32(code[i+1:])))
		if start <= link.To && link.To < end {
			found = append(found, link)
		}
	}
	return found
}

// EndsInCall tries each length that a call can have, as x86 cannot be decoded backward.
func EndsInCall(code []byte) bool {
	if len(code) >= 5 && code[len(code)-5] == 0xe8 {
		return true
	}
	for length := 2; length <= min(7, len(code)); length++ {
		call := code[len(code)-length:]
		if call[0] == 0xff && call[1]>>3&7 == 2 && operandLength(call[1:]) == length-1 {
			return true
		}
	}
	return false
}

// operandLength measures a ModRM byte with its SIB byte and displacement.
func operandLength(operand []byte) int {
	mode, base, length := operand[0]>>6, operand[0]&7, 1
	if mode != 3 && base == 4 {
		length++
		if len(operand) > 1 {
			base = operand[1] & 7
		}
	}
	switch {
	case mode == 1:
		return length + 1
	case mode == 2, mode == 0 && base == 5:
		return length + 4
	}
	return length
}
