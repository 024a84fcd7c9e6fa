package vars

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"encoding/binary"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/op"

	"github.com/fpstack/fpstack/internal/debuginfo"
)

// GNU's forerunners of DWARF 5's call sites.
const (
	tagGNUCallSite      dwarf.Tag  = 0x4109
	attrGNUCallValue    dwarf.Attr = 0x2111
	attrGNUCallTarget   dwarf.Attr = 0x2113
	attrGNUTailCall     dwarf.Attr = 0x2115
	attrGNUAllTailCalls dwarf.Attr = 0x2116
	attrGNUAllCalls     dwarf.Attr = 0x2117
)

const (
	maxCallers    = 8  // that an argument is traced back through
	maxTailCalled = 32 // functions that are searched for a way back into one
)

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
	if call := caller.pendingCall(); call != nil && caller.calls(call, s) {
		for _, parameter := range call.children() {
			caller.steps--
			if bytes.Equal(plainRegister(parameter.block(dwarf.AttrLocation)), plainRegister(register)) {
				return caller.computeFirst(parameter, dwarf.AttrCallValue, attrGNUCallValue)
			}
		}
	}
	return 0, false
}

// pendingCall returns the call that an outer frame is making, or nil.
func (s *site) pendingCall() *entry {
	if !s.callSought {
		s.callSought = true
		for _, call := range s.function.callSites() {
			if returnAddress(call) == s.vaddr+1 && !isTailCall(call) {
				s.call = call
			}
		}
	}
	return s.call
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
	origin := originOf(call)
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

// originOf returns the function that a direct call names, or nil.
func originOf(call *entry) *entry {
	return cmp.Or(call.follow(dwarf.AttrCallOrigin), call.follow(dwarf.AttrAbstractOrigin))
}

func (e *entry) symbolName() string { return cmp.Or(e.raw.LinkageName(), e.name()) }

// mayReenter reports whether tail calls could have led from the function back
// into itself, with other arguments than its caller passed.
func (s *scope) mayReenter() bool {
	may, known := s.reader.reentrant[s.function]
	if !known {
		may = !s.tailCallsLeadAway()
		s.reader.reentrant[s.function] = may
	}
	return may
}

// tailCallsLeadAway follows every chain of tail calls from the function to its end.
func (s *scope) tailCallsLeadAway() bool {
	reached := []*entry{s.function}
	for i := 0; i < len(reached); i++ {
		if !slices.ContainsFunc([]dwarf.Attr{dwarf.AttrCallAllCalls, dwarf.AttrCallAllTailCalls, attrGNUAllCalls, attrGNUAllTailCalls}, reached[i].has) {
			return false
		}
		for _, call := range reached[i].callSites() {
			if !isTailCall(call) {
				continue
			}
			target := s.definitionOf(originOf(call))
			if target == nil || target == s.function || len(reached) == maxTailCalled {
				return false
			}
			if !slices.Contains(reached, target) {
				reached = append(reached, target)
			}
		}
	}
	return true
}

// definitionOf returns the entry that has a function's code, if that is in the frame's module.
func (s *scope) definitionOf(function *entry) *entry {
	if function == nil || function.start() != 0 {
		return function
	}
	// A function that is not external may have been cloned, and which clone is meant is not said.
	module := s.frame.Image.Module
	if symbol, ok := module.Lookup(function.symbolName()); ok && function.raw.Inherited(dwarf.AttrExternal).Valid() {
		return s.reader.pool.entry(debuginfo.Of(module).FunctionAt(symbol.Addr))
	}
	return nil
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
