package vars

import (
	"cmp"
	"debug/dwarf"
	"encoding/binary"

	"github.com/go-delve/delve/pkg/dwarf/op"

	"github.com/fpstack/fpstack/symbols"
)

// A scope is a site with the frame that is there: all that an expression can refer to.
type scope struct {
	*site
	reader *Reader
	frame  *frame
	memory *memory
	steps  int  // left for the current variable
	depth  int  // callers that entry values have led through
	inBase bool // the frame base is being evaluated, and cannot refer to itself
}

func (s *scope) wordSize() int { return s.frame.regs.Arch.WordSize }

func (s *scope) wrap(bits uint64) uint64 {
	return number{bits: bits, size: s.wordSize()}.truncated().bits
}

// locationOf finds a variable.
func (s *scope) locationOf(e *entry) location {
	expression, err := e.location(dwarf.AttrLocation, s.vaddr)
	if err != nil {
		return nowhere(err)
	}
	if expression != nil || e.has(dwarf.AttrLocation) {
		return s.locate(expression)
	}
	if value, ok := e.number(dwarf.AttrConstValue); ok {
		return location{{size: unbounded, data: binary.LittleEndian.AppendUint64(nil, value)}}
	}
	if data := e.block(dwarf.AttrConstValue); data != nil {
		return location{{size: unbounded, data: data}}
	}
	if text := e.attribute(dwarf.AttrConstValue).Text(); text != "" && e.underlying() != nil && e.underlying().tag == dwarf.TagArrayType {
		return location{{size: unbounded, data: append([]byte(text), 0)}}
	}
	return nowhere(errOptimisedOut)
}

// hasStackSlot reports whether a variable is in one place in the frame, whatever the pc.
func hasStackSlot(e *entry) bool {
	expression := e.block(dwarf.AttrLocation)
	if len(expression) == 0 {
		return false
	}
	code := op.Opcode(expression[0])
	return code == op.DW_OP_fbreg || op.DW_OP_breg0 <= code && code <= op.DW_OP_breg31
}

func (s *scope) registerWord(number uint64) (uint64, error) {
	data, err := s.register(number)
	return littleEndian(data), err
}

func (s *scope) register(number uint64) ([]byte, error) {
	if number == uint64(s.frame.regs.Arch.SP) && s.stackPointerMoved() {
		return nil, errMoved
	}
	return s.frame.register(number)
}

// frameBase returns the address that the frame's slots are relative to.
// Compilers describe the slots as they are in a function's body: in the
// prologue the arguments are not yet in them, and in the epilogue the base has moved.
func (s *scope) frameBase() (uint64, error) {
	expression, err := s.function.location(dwarf.AttrFrameBase, s.vaddr)
	if err != nil || len(expression) == 0 || s.inBase {
		return 0, errNoFrame
	}
	moves := op.Opcode(expression[0]) != op.DW_OP_call_frame_cfa
	if s.frame.Exact {
		if part := s.function.partAt(s.vaddr); part == prologue || part == epilogue && moves {
			return 0, errFrameUnready
		}
	}
	s.inBase = true
	base, err := s.compute(expression)
	s.inBase = false
	if err == nil && moves && s.frame.cfa != 0 && (base > s.frame.cfa || base < s.frame.SP) {
		return 0, errFrameUnready
	}
	return base, err
}

// functionAt names the function that starts at addr, if one does.
func (s *scope) functionAt(addr uint64) string {
	if image := s.reader.Space.Find(addr); image != nil {
		if symbol, ok := image.SymbolAt(addr - image.Bias); ok && symbol.Addr == addr-image.Bias {
			_, short := symbols.Demangle(symbol.Name)
			return cmp.Or(short, symbol.Name)
		}
	}
	return ""
}
