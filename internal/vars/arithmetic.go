package vars

import (
	"cmp"
	"debug/dwarf"

	"github.com/go-delve/delve/pkg/dwarf/op"
)

// A number is an entry of a machine's stack.
type number struct {
	bits     uint64
	size     int
	encoding encoding // 0 for the generic type, which is a word of either sign
}

func (n number) signed() int64 { return int64(n.bits<<(64-8*n.size)) >> (64 - 8*n.size) }

func (n number) truncated() number {
	n.bits = n.bits << (64 - 8*n.size) >> (64 - 8*n.size)
	return n
}

func (n number) isUnsigned() bool { return n.encoding != 0 && !n.encoding.isSigned() }

// baseType returns a zero of the type at an offset in the unit; offset 0 is the generic type.
func (m *machine) baseType(offset uint64) number {
	if offset != 0 {
		e := m.reader.pool.entry(m.function.raw.Unit.EntryAt(offset))
		size, _ := e.number(dwarf.AttrByteSize)
		if code, ok := e.number(dwarf.AttrEncoding); ok && 0 < size && size <= 8 {
			return number{size: int(size), encoding: encoding(code)}
		}
		m.fail(errUnsupported)
	}
	return number{size: m.wordSize()}
}

// calculate runs the arithmetic operations. Floating-point values can be moved, but not computed with.
func (m *machine) calculate(code op.Opcode) bool {
	switch code {
	case opReinterpret:
		m.pushTyped(m.unsigned(), m.pop().bits, nil)
	case opConvert:
		from, to := m.popInteger(), m.baseType(m.unsigned())
		to.bits = from.bits
		if from.encoding.isSigned() {
			to.bits = uint64(from.signed())
		}
		if to.encoding == encodingFloat {
			m.fail(errUnsupported)
		}
		m.push(to)
	case op.DW_OP_abs, op.DW_OP_neg, op.DW_OP_not, op.DW_OP_plus_uconst:
		n := m.popInteger()
		switch {
		case code == op.DW_OP_plus_uconst:
			n.bits += m.unsigned()
		case code == op.DW_OP_not:
			n.bits = ^n.bits
		case code == op.DW_OP_neg || !n.isUnsigned() && n.signed() < 0:
			n.bits = -n.bits
		}
		m.push(n)
	case op.DW_OP_eq, op.DW_OP_ge, op.DW_OP_gt, op.DW_OP_le, op.DW_OP_lt, op.DW_OP_ne:
		right, left := m.popInteger(), m.popInteger()
		order := cmp.Compare(left.signed(), right.signed())
		if left.isUnsigned() {
			order = cmp.Compare(left.bits, right.bits)
		}
		var truth uint64
		if [...]bool{order == 0, order >= 0, order > 0, order <= 0, order < 0, order != 0}[code-op.DW_OP_eq] {
			truth = 1
		}
		m.pushWord(truth, nil)
	case op.DW_OP_and, op.DW_OP_or, op.DW_OP_xor, op.DW_OP_plus, op.DW_OP_minus, op.DW_OP_mul,
		op.DW_OP_div, op.DW_OP_mod, op.DW_OP_shl, op.DW_OP_shr, op.DW_OP_shra:
		right, left := m.popInteger(), m.popInteger()
		if right.bits == 0 && (code == op.DW_OP_div || code == op.DW_OP_mod) {
			m.fail(errOptimisedOut)
		} else {
			left.bits = combine(code, left, right)
		}
		m.push(left)
	default:
		return false
	}
	return true
}

func (m *machine) popInteger() number {
	n := m.pop()
	if n.encoding == encodingFloat {
		m.fail(errUnsupported)
	}
	return n
}

func combine(code op.Opcode, left, right number) uint64 {
	a, b := left.bits, right.bits
	switch code {
	case op.DW_OP_and:
		return a & b
	case op.DW_OP_or:
		return a | b
	case op.DW_OP_xor:
		return a ^ b
	case op.DW_OP_plus:
		return a + b
	case op.DW_OP_minus:
		return a - b
	case op.DW_OP_mul:
		return a * b
	case op.DW_OP_shl:
		return a << b
	case op.DW_OP_shr:
		return a >> b
	case op.DW_OP_shra:
		return uint64(left.signed() >> b)
	case op.DW_OP_div: // signed for the generic type, whereas the remainder is unsigned
		if left.isUnsigned() {
			return a / b
		}
		return uint64(left.signed() / right.signed())
	}
	if left.encoding.isSigned() {
		return uint64(left.signed() % right.signed())
	}
	return a % b
}
