package vars

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/op"
)

// GNU's forerunners of DWARF 5's call sites.
const (
	tagGNUCallSite      dwarf.Tag  = 0x4109
	attrGNUCallValue    dwarf.Attr = 0x2111
	attrGNUCallTarget   dwarf.Attr = 0x2113
	attrGNUTailCall     dwarf.Attr = 0x2115
	attrGNUAllTailCalls dwarf.Attr = 0x2116
	attrGNUAllCalls     dwarf.Attr = 0x2117
	attrMIPSLinkageName dwarf.Attr = 0x2007
)

// maxCallers bounds how many callers an argument is traced back through.
const maxCallers = 8

// pushEntryValue pushes what a register held when the function was entered.
func (m *machine) pushEntryValue(expression []byte) {
	var kind uint64
	if len(expression) > 2 && standard(op.Opcode(expression[0])) == opRegvalType {
		kind, _ = binary.Uvarint(expression[2:])
		expression = []byte{byte(op.DW_OP_regx), expression[1]}
	}
	if bits, ok := m.entryValue(expression); ok {
		m.pushTyped(kind, bits, nil)
	} else {
		m.pushWord(0, errOptimisedOut)
	}
}

// entryValue asks the caller's description of its call what it passed in a register.
func (s *scope) entryValue(register []byte) (uint64, bool) {
	if s.frame.caller == nil || s.frame.caller.Exact || s.depth == maxCallers || s.mayReenter() {
		return 0, false
	}
	caller := &scope{
		reader: s.reader, frame: s.frame.caller, site: s.reader.siteOf(s.frame.caller),
		memory: s.memory, steps: s.steps, depth: s.depth + 1,
	}
	defer func() { s.steps = caller.steps }()
	for _, call := range caller.function.callSites() {
		if returnAddress(call) != caller.vaddr+1 || isTailCall(call) || !caller.calls(call, s) {
			continue
		}
		for _, parameter := range call.children() {
			if bytes.Equal(plainRegister(parameter.block(dwarf.AttrLocation)), plainRegister(register)) {
				return caller.computeFirst(parameter, dwarf.AttrCallValue, attrGNUCallValue)
			}
		}
	}
	return 0, false
}

func returnAddress(call *entry) uint64 {
	vaddr, ok := call.number(dwarf.AttrCallReturnPC)
	if !ok {
		vaddr, _ = call.number(dwarf.AttrLowpc)
	}
	return vaddr
}

// plainRegister gives one spelling to DW_OP_regx N and DW_OP_regN.
func plainRegister(expression []byte) []byte {
	if len(expression) == 2 && op.Opcode(expression[0]) == op.DW_OP_regx && expression[1] < 32 {
		return []byte{byte(op.DW_OP_reg0) + expression[1]}
	}
	return expression
}

func (s *scope) computeFirst(e *entry, attrs ...dwarf.Attr) (uint64, bool) {
	for _, attr := range attrs {
		if expression := e.block(attr); expression != nil {
			value, err := s.compute(expression)
			return value, err == nil
		}
	}
	return 0, false
}

// calls reports whether a call site surely calls the callee's function, rather
// than another that changed the arguments and jumped to it.
func (s *scope) calls(call *entry, callee *scope) bool {
	image, start := callee.frame.Image, callee.function.start()
	origin := call.follow(dwarf.AttrCallOrigin)
	if origin == nil {
		origin = call.follow(dwarf.AttrAbstractOrigin)
	}
	if origin == nil {
		target, ok := s.computeFirst(call, dwarf.AttrCallTarget, attrGNUCallTarget)
		return ok && target == start+image.Bias
	}
	if origin.start() != 0 {
		return origin.start()+s.frame.Image.Bias == start+image.Bias
	}
	name := origin.symbolName()
	if symbol, ok := image.SymbolAt(start); ok && symbol.Name == name {
		return symbol.Addr == start
	}
	symbol, ok := image.Lookup(name)
	return ok && symbol.Addr == start
}

func (e *entry) symbolName() string {
	for _, attr := range [...]dwarf.Attr{dwarf.AttrLinkageName, attrMIPSLinkageName} {
		if name := e.text(attr); name != "" {
			return name
		}
	}
	return e.name()
}

// mayReenter reports whether tail calls could have led from the function back
// into itself, with other arguments than its caller passed.
func (s *scope) mayReenter() bool {
	listsAll := slices.ContainsFunc([]dwarf.Attr{dwarf.AttrCallAllCalls, dwarf.AttrCallAllTailCalls, attrGNUAllCalls, attrGNUAllTailCalls}, s.function.has)
	return !listsAll || slices.ContainsFunc(s.function.callSites(), isTailCall)
}

func isTailCall(call *entry) bool {
	return call.has(dwarf.AttrCallTailCall) || call.has(attrGNUTailCall)
}

// callSites returns the calls that a function makes, from its blocks and inlined calls too.
func (e *entry) callSites() []*entry {
	if e == nil {
		return nil
	}
	if e.calls == nil {
		e.calls = []*entry{}
		for queue := slices.Clone(e.children()); len(queue) > 0; queue = queue[1:] {
			switch queue[0].tag {
			case dwarf.TagCallSite, tagGNUCallSite:
				e.calls = append(e.calls, queue[0])
			case dwarf.TagLexDwarfBlock, dwarf.TagInlinedSubroutine:
				queue = append(queue, queue[0].children()...)
			}
		}
	}
	return e.calls
}
