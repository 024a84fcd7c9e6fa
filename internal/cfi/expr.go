package cfi

import "github.com/fpstack/fpstack/regs"

// A Frame is what an expression can ask of the frame that it describes.
type Frame interface {
	Register(regs.Reg) (uint64, bool)
	Load(addr uint64, size int) (uint64, bool)
}

// The DWARF expression operations (DW_OP_*) that may appear in call frame information.
const (
	exprDeref      = 0x06
	exprConst1u    = 0x08
	exprConst8s    = 0x0f
	exprConstu     = 0x10
	exprConsts     = 0x11
	exprDup        = 0x12
	exprDrop       = 0x13
	exprOver       = 0x14
	exprPick       = 0x15
	exprSwap       = 0x16
	exprRot        = 0x17
	exprAbs        = 0x19
	exprAnd        = 0x1a
	exprDiv        = 0x1b
	exprMinus      = 0x1c
	exprMod        = 0x1d
	exprMul        = 0x1e
	exprNeg        = 0x1f
	exprNot        = 0x20
	exprOr         = 0x21
	exprPlus       = 0x22
	exprPlusUconst = 0x23
	exprShl        = 0x24
	exprShr        = 0x25
	exprShra       = 0x26
	exprXor        = 0x27
	exprBra        = 0x28
	exprEq         = 0x29
	exprGe         = 0x2a
	exprGt         = 0x2b
	exprLe         = 0x2c
	exprLt         = 0x2d
	exprNe         = 0x2e
	exprSkip       = 0x2f
	exprLit0       = 0x30
	exprLit31      = 0x4f
	exprBreg0      = 0x70
	exprBreg31     = 0x8f
	exprBregx      = 0x92
	exprDerefSize  = 0x94
	exprNop        = 0x96
)

const (
	maxOperations = 1000 // an expression can loop
	maxOperands   = 32
)

type evaluator struct {
	reader
	depth    int
	operands [maxOperands]uint64
}

// Evaluate runs an expression whose stack starts out holding initial. It fails
// if the expression is damaged, or if the frame cannot answer.
func Evaluate(expr []byte, wordSize int, frame Frame, initial ...uint64) (uint64, bool) {
	e := evaluator{reader: reader{data: expr, wordSize: wordSize}}
	for _, value := range initial {
		e.push(value)
	}
	for done := 0; len(e.data) > 0; done++ {
		if done == maxOperations {
			return 0, false
		}
		e.execute(e.byte(), expr, frame)
	}
	result := e.pop()
	return result, !e.bad
}

func (e *evaluator) push(value uint64) {
	if e.depth == maxOperands {
		e.fail()
		return
	}
	e.operands[e.depth] = e.wrap(value)
	e.depth++
}

func (e *evaluator) pushIf(value uint64, ok bool) {
	e.push(value)
	if !ok {
		e.fail()
	}
}

func (e *evaluator) peek(below int) uint64 {
	if below >= e.depth {
		e.fail()
		return 0
	}
	return e.operands[e.depth-1-below]
}

func (e *evaluator) pop() uint64 {
	value := e.peek(0)
	e.depth = max(e.depth-1, 0)
	return value
}

func (e *evaluator) asSigned(value uint64) int64 {
	shift := 64 - 8*e.wordSize
	return int64(value<<shift) >> shift
}

func (e *evaluator) execute(op byte, whole []byte, frame Frame) {
	switch {
	case op >= exprLit0 && op <= exprLit31:
		e.push(uint64(op - exprLit0))
	case op >= exprBreg0 && op <= exprBreg31, op == exprBregx:
		number := uint64(op - exprBreg0)
		if op == exprBregx {
			number = e.uleb()
		}
		base, ok := frame.Register(register(number))
		e.pushIf(base+uint64(e.sleb()), ok)
	case op >= exprConst1u && op <= exprConst8s:
		if size := 1 << ((op - exprConst1u) / 2); op%2 == 0 {
			e.push(e.unsigned(size))
		} else {
			e.push(uint64(e.signed(size)))
		}
	case op == exprDeref, op == exprDerefSize:
		size := e.wordSize
		if op == exprDerefSize {
			size = min(int(e.byte()), size)
		}
		e.pushIf(frame.Load(e.pop(), size))
	case op == exprSkip, op == exprBra:
		distance := e.signed(2)
		if op == exprBra && e.pop() == 0 {
			return
		}
		if to := e.vaddr + uint64(distance); to > uint64(len(whole)) || e.bad {
			e.fail()
		} else {
			e.data, e.vaddr = whole[to:], to
		}
	default:
		e.rearrange(op)
	}
}

// rearrange runs the operations that involve only the stack.
func (e *evaluator) rearrange(op byte) {
	switch op {
	case exprNop:
	case exprConstu:
		e.push(e.uleb())
	case exprConsts:
		e.push(uint64(e.sleb()))
	case exprDup:
		e.push(e.peek(0))
	case exprOver:
		e.push(e.peek(1))
	case exprPick:
		e.push(e.peek(int(e.byte())))
	case exprDrop:
		e.pop()
	case exprSwap:
		top, second := e.pop(), e.pop()
		e.push(top)
		e.push(second)
	case exprRot:
		top, second, third := e.pop(), e.pop(), e.pop()
		e.push(top)
		e.push(third)
		e.push(second)
	case exprAbs:
		value := e.asSigned(e.pop())
		e.push(uint64(max(value, -value)))
	case exprNeg:
		e.push(-e.pop())
	case exprNot:
		e.push(^e.pop())
	case exprPlusUconst:
		e.push(e.pop() + e.uleb())
	default:
		b, a := e.pop(), e.pop()
		e.pushIf(e.combine(op, a, b))
	}
}

func (e *evaluator) combine(op byte, a, b uint64) (uint64, bool) {
	x, y := e.asSigned(a), e.asSigned(b)
	switch op {
	case exprAnd:
		return a & b, true
	case exprOr:
		return a | b, true
	case exprXor:
		return a ^ b, true
	case exprPlus:
		return a + b, true
	case exprMinus:
		return a - b, true
	case exprMul:
		return a * b, true
	case exprShl:
		return a << b, true
	case exprShr:
		return a >> b, true
	case exprShra:
		return uint64(x >> b), true
	case exprDiv:
		if b != 0 {
			return uint64(x / y), true
		}
	case exprMod:
		if b != 0 {
			return a % b, true
		}
	case exprEq, exprGe, exprGt, exprLe, exprLt, exprNe:
		if [...]bool{x == y, x >= y, x > y, x <= y, x < y, x != y}[op-exprEq] {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}
