package vars

import (
	"debug/dwarf"
	"errors"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// ErrNoDWARF means that a Go frame's module does not describe it.
var ErrNoDWARF = errors.New("it has no DWARF, as after -ldflags=-w, -s or go run")

// A GoFrame is a physical frame of Go code, as the runtime's tables give it.
type GoFrame struct {
	unwind.Frame
	CFA  uint64
	Regs *regs.Set // nil but for a thread's innermost frame: a call in Go preserves none
	// Stack is the copy of the stack that lies from StackStart up to StackEnd.
	Stack                vmem.Frozen
	StackStart, StackEnd uint64
	// Live reports whether the collector takes a word of the frame for a pointer in use.
	Live  func(addr uint64) bool
	Types uint64 // where the module's type descriptors start
}

// FillGo adds the variables of a frame to its calls, which are innermost first and lack the compiler's wrappers.
func (r *Reader) FillGo(calls []stack.Frame, physical *GoFrame) (err error) {
	f := &frame{Frame: physical.Frame, cfa: physical.CFA, regs: regs.Set{Arch: r.Space.Target().Arch}, clobbered: physical.Regs == nil}
	if physical.Regs != nil {
		f.regs = *physical.Regs
	}
	fault := elfview.Guard(func() {
		from := &memory{stack: physical.Stack, rest: r.Memory, mapped: r.Space.Map(), stackStart: physical.StackStart, stackEnd: physical.StackEnd}
		s := goScope{scope: &scope{reader: r, frame: f, site: r.siteOf(f), memory: from}, physical: physical, stale: new(bool)}
		if data, _ := f.Image.Section(".debug_abbrev"); len(data) == 0 {
			err = ErrNoDWARF
			return
		}
		s.types = r.goTypesOf(f.Image.Module)
		for _, l := range s.levels {
			if n := len(calls); n > 0 && sameFunction(l.call.name(), calls[n-1].Function) {
				s.fill(&calls[n-1], l)
				calls = calls[:n-1]
			}
		}
		if r.goSteps > maxGoSteps {
			err = errLimit
		}
	})
	return errors.Join(fault, err)
}

// maxGoSteps bounds the operations and parts for all the Go variables of a process.
const maxGoSteps = 10 * maxThreadSteps

// sameFunction allows for the type arguments of a generic function, which the runtime's table may shorten.
func sameFunction(a, b string) bool {
	a, _, _ = strings.Cut(a, "[")
	b, _, _ = strings.Cut(b, "[")
	return a == b
}

// A goScope is a scope whose variables have Go's types.
type goScope struct {
	*scope
	types    *goTypes
	physical *GoFrame
	stale    *bool // the current variable has led through a pointer that is no longer in use
}

func (s goScope) fill(call *stack.Frame, l *level) {
	add := func(list *[]stack.Variable, wanted bool, e *entry, declared bool) {
		// The compiler's own are named like ~r0 and .dict, or like err.data for a part of a variable.
		if name := e.name(); wanted && name != "_" && name[0] != '~' && !strings.Contains(name, ".") && s.reader.goSteps <= maxGoSteps {
			*list = append(*list, s.variable(e, declared))
		}
	}
	for _, e := range l.args {
		if isResult, _ := e.raw.Inherited(dwarf.AttrVarParam).Number(); isResult != 0 {
			add(&call.Locals, s.reader.Locals, e, true)
		} else {
			add(&call.Args, s.reader.Args, e, true)
		}
	}
	for _, e := range l.locals {
		// On its own line, a variable's value is still being worked out.
		line, _ := e.number(dwarf.AttrDeclLine)
		add(&call.Locals, s.reader.Locals, e, line < uint64(call.Line) || e.has(godwarf.AttrGoClosureOffset))
	}
}

func (s goScope) variable(e *entry, declared bool) stack.Variable {
	s.steps, *s.stale = maxSteps, false
	v := goValue{kind: s.types.at(e.attribute(dwarf.AttrType).SectionOffset()), where: nowhere(errUndeclared)}
	if declared {
		v.where = s.locationOf(e)
	}
	// For a variable that has escaped to the heap, the frame has its address, named &x.
	name, escaped := strings.CutPrefix(e.name(), "&")
	if pointer, ok := v.kind.(*godwarf.PtrType); escaped && ok {
		addr, err := s.pointer(v, 0)
		v = goValue{kind: pointer.Type, where: inMemory(addr)}
		if err != nil {
			v.where = nowhere(err)
		}
	}
	text, err := s.describe(v)
	s.reader.goSteps += maxSteps - s.steps
	if err != nil {
		return stack.Variable{Name: name, Type: goTypeName(v.kind), Missing: err.Error()}
	}
	if *s.stale {
		text += " (no longer in use, so perhaps freed)"
	}
	return stack.Variable{Name: name, Type: goTypeName(v.kind), Value: text}
}

// goTypes is the types of one module, as Delve reads them.
type goTypes struct {
	data  *dwarf.Data // nil if it is damaged
	known map[dwarf.Offset]godwarf.Type
	// byDescriptor is keyed by the offset of the runtime's own descriptor. It is nil until an interface needs it.
	byDescriptor map[uint64]dwarf.Offset
}

func (r *Reader) goTypesOf(module *symbols.Module) *goTypes {
	if types := r.goTypes[module]; types != nil {
		return types
	}
	section := func(name string) []byte {
		data, _ := module.Section(".debug_" + name)
		return data
	}
	types := &goTypes{known: map[dwarf.Offset]godwarf.Type{}}
	r.goTypes[module] = types
	data, err := dwarf.New(section("abbrev"), nil, nil, section("info"), nil, nil, nil, section("str"))
	if err == nil && errors.Join(data.AddSection(".debug_addr", section("addr")), data.AddSection(".debug_line_str", section("line_str")),
		data.AddSection(".debug_str_offsets", section("str_offsets")), data.AddSection(".debug_rnglists", section("rnglists"))) == nil {
		types.data = data
	}
	return types
}

// at returns nil if the type cannot be read.
func (t *goTypes) at(offset uint64) (kind godwarf.Type) {
	if t.data == nil || offset == 0 {
		return nil
	}
	defer func() {
		if recover() != nil { // Delve's reader trusts its input
			kind, t.data = nil, nil
		}
	}()
	kind, err := godwarf.ReadType(t.data, 0, dwarf.Offset(offset), t.known)
	if err != nil {
		return nil
	}
	return kind
}

// ofDescriptor returns the type that an interface holds, or nil. The linker puts all types in one unit, which has neighbour.
func (t *goTypes) ofDescriptor(offset uint64, neighbour dwarf.Offset) godwarf.Type {
	if t.byDescriptor == nil && t.data != nil {
		t.byDescriptor = map[uint64]dwarf.Offset{}
		reader, unit := t.data.Reader(), neighbour
		for e, _ := reader.Next(); e != nil && e.Offset < neighbour; e, _ = reader.Next() {
			unit = e.Offset
			reader.SkipChildren()
		}
		reader.Seek(unit)
		for e, _ := reader.Next(); e != nil && (e.Offset == unit || e.Tag != dwarf.TagCompileUnit); e, _ = reader.Next() {
			if descriptor, _ := e.Val(godwarf.AttrGoRuntimeType).(uint64); descriptor != 0 && t.byDescriptor[descriptor] == 0 {
				t.byDescriptor[descriptor] = e.Offset
			}
		}
	}
	return t.at(uint64(t.byDescriptor[offset]))
}

func goTypeName(kind godwarf.Type) string {
	const maxName = 256
	if _, isParameter := kind.(*godwarf.ParametricType); isParameter {
		kind = underlyingGo(kind)
	}
	if kind == nil {
		return ""
	}
	name := strings.TrimPrefix(kind.Common().Name, "go.shape.")
	if len(name) > maxName {
		return name[:maxName] + "..."
	}
	return name
}

// underlyingGo drops the names that a type has been given; nil if they never end.
func underlyingGo(kind godwarf.Type) godwarf.Type {
	for range maxNesting {
		switch t := kind.(type) {
		case *godwarf.TypedefType:
			kind = t.Type
		case *godwarf.ParametricType:
			kind = t.Type
		default:
			return kind
		}
	}
	return nil
}
