package python

import (
	"cmp"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
)

// Up to 3.10 a code object does not know its class, and a frame does not know its function.
// But a function knows both its code and its qualified name, and is found from the module's globals.

// A definition identifies a function in one file.
type definition struct {
	name string
	line int
}

// moduleNames is what is known of one file's functions.
type moduleNames struct {
	names     map[definition]string // one that is ambiguous is ""
	functions map[uint64]object     // those that the globals and the classes lead to, by the address of their code
	// globals is how many there were at the last search, since a module that is still being run will have more.
	globals uint64
	opened  bool // the functions that are defined within those have been named too
}

// qualify returns the qualified name of a code object, or its bare one.
func (h *heap) qualify(co *code, globals uint64) string {
	// Text that was compiled from no file has no lines to tell functions apart by.
	if co.function == "<module>" || strings.HasPrefix(co.path, "<") && !strings.HasPrefix(co.path, "<frozen ") {
		return co.function
	}
	const effort = 1 << 18
	s := moduleSearch{moduleNames: h.codes.modules[co.path], file: co.path}
	if s.moduleNames == nil {
		s.moduleNames = h.codes.modules.Put(co.path, &moduleNames{names: map[definition]string{}})
	}
	wanted := definition{co.function, co.firstLine}
	if _, known := s.names[wanted]; !known {
		s.heap = &heap{layout: h.layout, Reader: h.Reader, exact: h.exact, classes: h.classes, effort: effort}
		s.scope = s.at(globals)
		s.findFunctions(&h.codes.searching)
		s.addFunction(s.functions[co.addr], false)
	}
	if _, known := s.names[wanted]; !known && !s.opened {
		s.opened = true
		for _, function := range s.functions {
			s.addFunction(function, true)
		}
	}
	return cmp.Or(s.names[wanted], co.function)
}

func (s *moduleSearch) findFunctions(allowance *lang.Allowance) {
	const bytesPerEntry = 1 << 10 // an entry takes as long as searching so many bytes
	count := s.length(s.scope)
	if count == s.globals || !allowance.Afford(int64(min(count, uint64(s.effort)))*bytesPerEntry) {
		return
	}
	s.globals, s.opened, s.functions, s.visited = count, false, map[uint64]object{}, map[uint64]bool{}
	s.moduleName = s.str(s.find(s.entries(s.scope), "__name__").addr)
	s.visitValues(s.scope, 0)
}

type moduleSearch struct {
	*heap
	*moduleNames
	file, moduleName string
	scope            object // the module's globals
	visited          map[uint64]bool
}

// maxNesting bounds how deep classes, decorators and functions are followed into each other.
const maxNesting = 12

func (s *moduleSearch) visitValues(dict object, depth int) {
	for _, value := range s.entries(dict) {
		s.visit(s.at(value), depth)
	}
}

func (s *moduleSearch) visit(o object, depth int) {
	if !o.exists() || s.visited[o.addr] || depth > maxNesting {
		return
	}
	s.visited[o.addr] = true
	switch {
	case o.has(isType):
		dict := s.field(o, s.class.dict)
		if flags, _ := s.Word(o.addr + s.class.flags); flags&heapType != 0 && s.strIs(s.find(s.entries(dict), "__module__").addr, s.moduleName) {
			s.visitValues(dict, depth+1)
		}
	case o.is("function"):
		s.visitFunction(o, depth)
	case o.is("cell"):
		s.visit(s.field(o, s.head), depth+1)
	case o.has(heapType), o.is("staticmethod"), o.is("classmethod"), o.is("property"), o.is("functools._lru_cache_wrapper"):
		// What these, cached_property and most other decorators keep.
		for _, name := range [...]string{"__func__", "fget", "fset", "fdel", "__wrapped__", "func"} {
			s.visit(s.attribute(o, name), depth+1)
		}
	}
}

func (s *moduleSearch) visitFunction(function object, depth int) {
	wrapped := s.attribute(function, "__wrapped__")
	// A wrapper has taken the name of what it wraps. Its own comes from its decorator's code.
	if code, ok := s.Follow(function.addr, s.function.code); ok && !wrapped.exists() && s.attribute(function, "__globals__") == s.scope {
		s.functions[code] = function
	}
	s.visit(wrapped, depth+1)
	for cell := range s.items(s.attribute(function, "__closure__")) {
		s.visit(s.at(cell), depth+1)
	}
}

// addFunction records a function's name and, if asked, those of the functions that are defined within it.
func (s *moduleSearch) addFunction(function object, within bool) {
	levels := 0
	if within {
		levels = maxNesting
	}
	s.add(s.field(function, s.function.code), s.str(s.field(function, s.function.qualifiedName).addr), levels)
}

// add records the name of a code object, and those of so many levels of code within it.
func (s *moduleSearch) add(co object, qualified string, levels int) {
	header, ok := s.codeHeaderAt(co.addr)
	name := s.str(header.nameAddr)
	if !ok || !strings.HasSuffix("."+qualified, "."+name) || s.str(header.fileAddr) != s.file {
		return
	}
	key := definition{name, header.firstLine}
	if before, known := s.names[key]; known && before != qualified {
		s.names[key] = ""
	} else {
		s.names[key] = qualified
	}
	if levels == 0 {
		return
	}
	// The compiler keeps a function's qualified name among the constants of
	// the code that defines it, and a class's among those of its body.
	for constant := range s.items(s.attribute(co, "co_consts")) {
		inner, isCode := s.codeHeaderAt(constant)
		if !isCode {
			continue
		}
		for _, between := range [...]string{".<locals>.", "."} {
			guess := qualified + between + s.str(inner.nameAddr)
			if s.hasConstant(co, guess) || s.hasConstant(s.at(constant), guess) {
				s.add(s.at(constant), guess, levels-1)
				break
			}
		}
	}
}

func (s *moduleSearch) hasConstant(co object, text string) bool {
	for constant := range s.items(s.attribute(co, "co_consts")) {
		if found, ok := s.rawText(constant, uint64(len(text))); ok && found.String() == text {
			return true
		}
	}
	return false
}
