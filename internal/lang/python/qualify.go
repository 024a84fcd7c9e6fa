package python

import (
	"strings"

	"github.com/fpstack/fpstack/internal/remote"
)

// Up to 3.10 a code object does not know its class, and a frame does not know its function.
// But a function knows both its code and its qualified name, and is found from the module's globals.

// A definition identifies a function in one file.
type definition struct {
	name string
	line int
}

// moduleNames is the qualified names of one file's functions. One that is ambiguous is "".
type moduleNames struct {
	names   map[definition]string
	globals uint64 // how many there were, since a module that is still being run will have more
}

// qualify returns the qualified name of a code object, or its bare one.
func (h *heap) qualify(co *code, globals uint64) string {
	// Text that was compiled from no file has no lines to tell functions apart by.
	if co.function == "<module>" || strings.HasPrefix(co.path, "<") && !strings.HasPrefix(co.path, "<frozen ") {
		return co.function
	}
	wanted := definition{co.function, co.firstLine}
	module := h.codes.modules[co.path]
	if module == nil {
		module = h.codes.modules.Put(co.path, &moduleNames{names: map[definition]string{}})
	}
	if _, known := module.names[wanted]; !known {
		h.searchModule(module, co.path, globals)
	}
	if name := module.names[wanted]; name != "" {
		return name
	}
	return co.function
}

func (h *heap) searchModule(module *moduleNames, file string, globals uint64) {
	const effort, bytesPerEntry = 1 << 18, 1 << 10 // an entry takes as long as searching so many bytes
	count, _ := h.Word(globals + h.dict.used)
	if count == module.globals || !h.codes.searching.Afford(int64(min(count, effort))*bytesPerEntry) {
		return
	}
	module.globals = count
	s := moduleSearch{moduleNames: module, file: file, visited: map[uint64]bool{}}
	s.heap = &heap{layout: h.layout, Reader: remote.NewPages(h.memory, h.Arch()).Reader, exact: h.exact, effort: effort}
	s.scope = s.at(globals)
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
	case !o.is("module"):
		// What staticmethod, property, lru_cache, cached_property and most other decorators keep.
		for _, name := range [...]string{"__func__", "fget", "fset", "fdel", "__wrapped__", "func"} {
			s.visit(s.attribute(o, name), depth+1)
		}
	}
}

func (s *moduleSearch) visitFunction(function object, depth int) {
	wrapped := s.attribute(function, "__wrapped__")
	// A wrapper has taken the name of what it wraps. Its own comes from its decorator's code.
	if !wrapped.exists() && s.attribute(function, "__globals__") == s.scope {
		s.add(s.field(function, s.function.code), s.str(s.field(function, s.function.qualifiedName).addr), depth)
	}
	s.visit(wrapped, depth+1)
	for cell := range s.items(s.attribute(function, "__closure__")) {
		s.visit(s.at(cell), depth+1)
	}
}

// add records the name of a code object, and of those that are defined within it.
func (s *moduleSearch) add(co object, qualified string, depth int) {
	header, ok := s.codeHeaderAt(co.addr)
	name := s.str(header.nameAddr)
	if !ok || depth > maxNesting || !strings.HasSuffix("."+qualified, "."+name) || s.str(header.fileAddr) != s.file {
		return
	}
	key := definition{name, header.firstLine}
	if before, known := s.names[key]; known && before != qualified {
		s.names[key] = ""
	} else {
		s.names[key] = qualified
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
				s.add(s.at(constant), guess, depth+1)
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
