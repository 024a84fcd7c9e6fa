package python

import (
	"iter"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
)

// maxSlots bounds the variables of one function, and the stack of one frame.
const maxSlots = 1024

// A shape is how a code object arranges its frames. It is read from a code object that a frame keeps alive.
type shape struct {
	variables []variable
	slots     uint64 // where the stack of values starts
	stackSize uint64
	handlers  []byte                    // the exception table, from 3.11
	depths    lang.Cache[int, []uint64] // see blockDepths; by offset in the bytecode
	// releases says that the code has a call of release(), and so may let go of a lock within its with block.
	releases bool
}

type variable struct {
	name     string
	slot     uint64
	argument bool
	cell     bool // it is shared with a closure, so the slot holds a cell
}

func (h *heap) shapeOf(co *code) *shape {
	if co.shape != nil {
		return co.shape
	}
	o, s := h.at(co.addr), &shape{}
	if h.version >= v3_11 {
		h.readVariables(o, s)
		const maxHandlers = 64 << 10
		table, _ := h.rawBytes(h.attribute(o, "co_exceptiontable").addr, maxHandlers)
		s.handlers = slices.Clone(table)
	} else {
		h.readOldVariables(o, s)
	}
	for i := range min(h.argumentCount(o), len(s.variables)) {
		s.variables[i].argument = true
	}
	if size, ok := h.intAttribute(o, "co_stacksize"); ok {
		s.stackSize = min(uint64(size), maxSlots)
	}
	for name := range h.items(h.attribute(o, "co_names")) {
		s.releases = s.releases || h.strIs(name, "release")
	}
	co.shape = s
	return s
}

func (h *heap) argumentCount(co object) int {
	const starArgs, starKeywords = 4, 8
	positional, _ := h.intAttribute(co, "co_argcount")
	keywords, _ := h.intAttribute(co, "co_kwonlyargcount")
	flags, _ := h.intAttribute(co, "co_flags")
	return positional + keywords + flags&starArgs/starArgs + flags&starKeywords/starKeywords
}

func (h *heap) readVariables(co object, s *shape) {
	const cellOrFree = 0x40 | 0x80
	kinds, _ := h.rawBytes(h.field(co, h.codeKinds()).addr, maxSlots)
	kinds = slices.Clone(kinds)
	names := h.field(co, h.codeVariables())
	s.slots = h.length(names)
	for name := range h.items(names) {
		i := len(s.variables)
		if i == len(kinds) {
			break
		}
		s.variables = append(s.variables, variable{name: h.str(name), slot: uint64(i), cell: kinds[i]&cellOrFree != 0})
	}
}

// readOldVariables serves 3.9 and 3.10, where an argument that a closure shares has two slots, of which the first is empty.
func (h *heap) readOldVariables(co object, s *shape) {
	for _, list := range [...]string{"co_varnames", "co_cellvars", "co_freevars"} {
		names, slot := h.attribute(co, list), s.slots
		s.slots += h.length(names)
		for name := range h.items(names) {
			if slot >= maxSlots {
				break
			}
			v := variable{name: h.str(name), slot: slot, cell: list != "co_varnames"}
			if i := slices.IndexFunc(s.variables, func(other variable) bool { return other.name == v.name }); i >= 0 {
				s.variables[i] = v
			} else {
				s.variables = append(s.variables, v)
			}
			slot++
		}
	}
}

func (h *heap) slot(f *frame, index uint64) object {
	return h.pointedToBy(f.addr + h.frame.slots + 8*index)
}

// value returns what a variable holds in a frame. It does not exist while the variable is unbound.
func (h *heap) value(f *frame, v variable) object {
	o := h.slot(f, v.slot)
	if v.cell && o.is("cell") {
		return h.field(o, h.head)
	}
	return o
}

// variables yields those of a frame that are bound.
func (h *heap) variables(f *frame) iter.Seq2[variable, object] {
	return func(yield func(variable, object) bool) {
		if f.code == nil {
			return
		}
		for _, v := range h.shapeOf(f.code).variables {
			h.effort--
			if o := h.value(f, v); h.effort < 0 || o.exists() && !yield(v, o) {
				return
			}
		}
	}
}

// local returns the value of a frame's variable.
func (h *heap) local(f *frame, name string) object {
	if f.code == nil {
		return object{}
	}
	for _, v := range h.shapeOf(f.code).variables {
		if v.name == name {
			return h.value(f, v)
		}
	}
	return object{}
}
