package vars

import (
	"encoding/binary"

	"github.com/go-delve/delve/pkg/dwarf/op"
)

// The operations that Delve does not name. Each has a GNU forerunner.
const (
	opImplicitPointer op.Opcode = 0xa0 + iota
	opAddrx
	opConstx
	opEntryValue
	opConstType
	opRegvalType
	opDerefType
	_
	opConvert
	opReinterpret
)

// standard gives the DWARF 5 operation for one of GNU's.
func standard(code op.Opcode) op.Opcode {
	switch code {
	case 0xe0:
		return op.DW_OP_form_tls_address
	case 0xf2:
		return opImplicitPointer
	case 0xf3, 0xf4, 0xf5, 0xf6:
		return opEntryValue + code - 0xf3
	case 0xf7:
		return opConvert
	case 0xf9:
		return opReinterpret
	case 0xfb, 0xfc:
		return opAddrx + code - 0xfb
	case 0xf0, 0xfa, 0xfd: // uninit, parameter_ref, variable_value
		return opImplicitPointer // as with that, there is no value to show
	}
	return code
}

// A machine evaluates one DWARF expression.
//
// Delve's evaluator would give wrong values: it fills a piece that was optimised
// out with zeros, and computes in 64 bits for every target. It also lacks entry
// values, typed values and address indexes.
type machine struct {
	*scope
	whole []byte
	code  []byte // what is left of it
	stack []number
	// ended is the location so far, once an operation has said that it is not in memory.
	ended *piece
	// failed is why the current piece has no value. The next piece may still have one.
	failed error
}

// locate evaluates a location description.
func (s *scope) locate(expression []byte) location {
	m := machine{scope: s, whole: expression, code: expression}
	var pieces location
	for len(m.code) > 0 {
		s.steps--
		if s.steps < 0 {
			return nowhere(errLimit)
		}
		switch code := standard(op.Opcode(m.fixed(1))); code {
		case op.DW_OP_piece:
			pieces = append(pieces, m.finish(m.unsigned()))
		case op.DW_OP_bit_piece:
			bits, offset := m.unsigned(), m.unsigned()
			if bits%8 != 0 || offset != 0 {
				return append(pieces, nowhere(errUnsupported)...)
			}
			pieces = append(pieces, m.finish(bits/8))
		default:
			if !m.execute(code) {
				return append(pieces, nowhere(errUnsupported)...)
			}
		}
	}
	if pieces == nil {
		return location{m.finish(unbounded)}
	}
	return pieces
}

// compute evaluates an expression for the number that it leaves, or that is in the register that it names.
func (s *scope) compute(expression []byte) (uint64, error) {
	where := s.locate(expression)
	if len(where) != 1 {
		return 0, errUnsupported
	}
	if where[0].data != nil {
		return s.wrap(littleEndian(where[0].data)), nil
	}
	return where[0].addr, where[0].missing
}

func (m *machine) finish(size uint64) (p piece) {
	switch {
	case m.failed != nil:
		p.missing = m.failed
	case m.ended != nil:
		p = *m.ended
	case len(m.stack) == 0:
		p.missing = errOptimisedOut
	default:
		p.addr = m.pop().bits
	}
	p.size, m.stack, m.ended, m.failed = size, m.stack[:0], nil, nil
	return p
}

// execute runs one operation. It reports false if it does not know it, nor therefore where the next starts.
func (m *machine) execute(code op.Opcode) bool {
	switch {
	case op.DW_OP_lit0 <= code && code <= op.DW_OP_lit31:
		m.pushWord(uint64(code-op.DW_OP_lit0), nil)
	case op.DW_OP_const1u <= code && code <= op.DW_OP_const8s:
		n := number{size: 1 << ((code - op.DW_OP_const1u) / 2)}
		n.bits = m.fixed(n.size)
		if (code-op.DW_OP_const1u)%2 == 1 {
			n.bits = uint64(n.signed())
		}
		m.pushWord(n.bits, nil)
	case op.DW_OP_reg0 <= code && code <= op.DW_OP_reg31:
		m.end(m.register(uint64(code - op.DW_OP_reg0)))
	case op.DW_OP_breg0 <= code && code <= op.DW_OP_breg31:
		m.pushRelative(m.registerWord(uint64(code - op.DW_OP_breg0)))
	default:
		return m.load(code) || m.rearrange(code) || m.calculate(code)
	}
	return true
}

// load runs the operations that bring in a value, or say where one is.
func (m *machine) load(code op.Opcode) bool {
	switch code {
	case op.DW_OP_constu:
		m.pushWord(m.unsigned(), nil)
	case op.DW_OP_consts:
		m.pushWord(m.signed(), nil)
	case op.DW_OP_addr:
		m.pushAddress(m.fixed(m.wordSize()))
	case opAddrx:
		m.pushAddress(m.indexed(m.unsigned()))
	case opConstx:
		m.pushWord(m.indexed(m.unsigned()), nil)
	case op.DW_OP_regx:
		m.end(m.register(m.unsigned()))
	case op.DW_OP_bregx:
		m.pushRelative(m.registerWord(m.unsigned()))
	case op.DW_OP_fbreg:
		m.pushRelative(m.frameBase())
	case op.DW_OP_call_frame_cfa:
		m.pushWord(m.frame.canonicalAddress())
	case op.DW_OP_deref:
		m.pushWord(m.dereference(uint64(m.wordSize())))
	case op.DW_OP_deref_size:
		m.pushWord(m.dereference(m.fixed(1)))
	case opDerefType:
		bits, err := m.dereference(m.fixed(1))
		m.pushTyped(m.unsigned(), bits, err)
	case opRegvalType:
		data, err := m.register(m.unsigned())
		m.pushTyped(m.unsigned(), littleEndian(data), err)
	case opConstType:
		kind := m.unsigned()
		m.pushTyped(kind, littleEndian(m.block(m.fixed(1))), nil)
	case opEntryValue:
		m.pushEntryValue(m.block(m.unsigned()))
	case op.DW_OP_implicit_value:
		m.end(m.block(m.unsigned()), nil)
	case op.DW_OP_stack_value:
		n := m.pop()
		m.end(binary.LittleEndian.AppendUint64(nil, n.bits)[:n.size], nil)
	case op.DW_OP_form_tls_address:
		m.failed = errThreadLocal
	case opImplicitPointer:
		// The operands' size depends on the unit's format, so what follows is given up too.
		m.code, m.failed = nil, errOptimisedOut
	default:
		return false
	}
	return true
}

// rearrange runs the operations on the stack itself, and the jumps.
func (m *machine) rearrange(code op.Opcode) bool {
	switch code {
	case op.DW_OP_nop:
	case op.DW_OP_drop:
		m.pop()
	case op.DW_OP_dup:
		m.pick(0)
	case op.DW_OP_over:
		m.pick(1)
	case op.DW_OP_pick:
		m.pick(int(m.fixed(1)))
	case op.DW_OP_swap:
		top, second := m.pop(), m.pop()
		m.stack = append(m.stack, top, second)
	case op.DW_OP_rot:
		top, second, third := m.pop(), m.pop(), m.pop()
		m.stack = append(m.stack, top, third, second)
	case op.DW_OP_skip, op.DW_OP_bra:
		distance := int64(int16(m.fixed(2)))
		// After a failure the condition is meaningless, and following it could loop.
		if taken := code == op.DW_OP_skip || m.pop().bits != 0; taken && m.failed == nil {
			if target := int64(len(m.whole)-len(m.code)) + distance; target < 0 || target > int64(len(m.whole)) {
				m.fail(errDamaged)
			} else {
				m.code = m.whole[target:]
			}
		}
	default:
		return false
	}
	return true
}

func (m *machine) fail(err error) {
	if m.failed == nil {
		m.failed = err
	}
}

func (m *machine) end(data []byte, err error) {
	m.fail(err)
	m.ended = &piece{data: data}
	if len(data) == 0 {
		m.fail(errOptimisedOut)
	}
}

func (m *machine) push(n number) { m.stack = append(m.stack, n.truncated()) }

func (m *machine) pushWord(bits uint64, err error) {
	m.fail(err)
	m.push(number{bits: bits, size: m.wordSize()})
}

// pushRelative pushes a base plus the operand that follows.
func (m *machine) pushRelative(base uint64, err error) { m.pushWord(base+m.signed(), err) }

// indexed returns an entry of the unit's table of addresses.
func (m *machine) indexed(index uint64) uint64 {
	value, ok := m.function.raw.Unit.Address(index)
	if !ok {
		m.fail(errDamaged)
	}
	return value
}

func (m *machine) pushAddress(vaddr uint64) {
	if vaddr == 0 || vaddr == m.wrap(unbounded) { // the linker dropped it
		m.fail(errOptimisedOut)
	}
	m.pushWord(vaddr+m.frame.Image.Bias, nil)
}

// pushTyped pushes bits as the base type at an offset in the unit.
func (m *machine) pushTyped(kind, bits uint64, err error) {
	m.fail(err)
	n := m.baseType(kind)
	n.bits = bits
	m.push(n)
}

func (m *machine) pop() number {
	if len(m.stack) == 0 {
		m.fail(errDamaged)
		return number{size: m.wordSize()}
	}
	top := m.stack[len(m.stack)-1]
	m.stack = m.stack[:len(m.stack)-1]
	return top
}

func (m *machine) pick(depth int) {
	if depth >= len(m.stack) {
		m.fail(errDamaged)
		return
	}
	m.push(m.stack[len(m.stack)-1-depth])
}

func (m *machine) dereference(size uint64) (uint64, error) {
	addr := m.pop().bits
	if m.failed != nil || size > 8 {
		return 0, errUnsupported
	}
	data, err := m.memory.read(addr, size)
	return littleEndian(data), err
}
