package ruby

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxText = 1024
	// maxClassVariables bounds the search for the name of a class, which before 3.3 is among its instance variables.
	maxClassVariables = 256
)

// A heap reads Ruby's objects.
type heap struct {
	*vm
	remote.Reader
	ids lang.Cache[uint64, string] // the name of a method is never collected
}

// isObject reports whether a value points to an object, and is not nil, a number or the like.
func isObject(value uint64) bool { return value%8 == 0 && value >= 4096 }

func (h *heap) object(value, kind uint64) (remote.Struct, bool) {
	if !isObject(value) {
		return remote.Struct{}, false
	}
	object, ok := h.Struct(value, objectSize)
	return object, ok && object.Word(0)&typeMask == kind
}

// text returns the content of a String, cut at maxText.
func (h *heap) text(value uint64) (string, bool) {
	object, ok := h.object(value, tString)
	if !ok {
		return "", false
	}
	flags, size, start := object.Word(0), object.Word(stringLen), value+stringPtr
	switch {
	case flags&flagUser1 != 0:
		start = object.Word(stringPtr)
	case h.series == v3_1:
		size, start = flags>>14&0x1f, value+stringLen
	}
	data, ok := h.Bytes(start, min(size, maxText+1))
	return printable.Cut(string(data), maxText), ok
}

// elements returns where the members of an Array are, and their number. Anything else has none.
func (h *heap) elements(value uint64) (start, size uint64) {
	object, ok := h.object(value, tArray)
	if !ok {
		return 0, 0
	}
	if flags := object.Word(0); flags&flagUser1 != 0 {
		return value + arrayLen, flags >> 15 & h.arrayLenMask
	}
	return object.Word(arrayPtr), object.Word(arrayLen)
}

func (h *heap) element(value, index uint64) (uint64, bool) {
	start, size := h.elements(value)
	if index >= size {
		return 0, false
	}
	return h.Word(start + 8*index)
}

// idName returns the name for which an ID stands. The table is an array of arrays, each with a name and a Symbol for 512 IDs.
func (h *heap) idName(id uint64) (string, bool) {
	if name, ok := h.ids[id]; ok {
		return name, true
	}
	// The operators, of which there are under 200, are numbered as they are. Any other ID has its kind in four more bits.
	const aboveOperators, perArray = 1024, 512
	serial := id
	if id >= aboveOperators {
		serial >>= 4
	}
	table, _ := h.Word(h.symbols)
	array, _ := h.element(table, serial/perArray)
	value, _ := h.element(array, serial%perArray*2)
	name, ok := h.text(value)
	if ok && id >= aboveOperators {
		h.ids.Put(id, name)
	}
	return name, ok
}

// qualifier returns what comes before the name of a method of a class or module:
// "Foo#", or "Foo." for its singleton class. It is empty if that has no name.
func (h *heap) qualifier(class uint64) string {
	separator := "#"
	if flags, _ := h.Word(class); flags&typeMask == tClass && flags&h.flagSingleton != 0 {
		class, separator = h.classField(class, h.classAttached, "__attached__"), "."
	}
	if flags, _ := h.Word(class); !isObject(class) || flags&typeMask != tClass && flags&typeMask != tModule {
		return ""
	}
	name, _ := h.text(h.classField(class, h.classPath, "__classpath__"))
	if name == "" || strings.HasPrefix(name, "#<") {
		return ""
	}
	return name + separator
}

// classField returns what from 3.3 is a field of a class, and before that a hidden instance variable.
func (h *heap) classField(class, offset uint64, variable string) uint64 {
	var at uint64
	switch h.series {
	case v3_1:
		at = h.findInTable(class, variable)
	case v3_2:
		at = h.findByShape(class, variable)
	default:
		at = class + offset
	}
	value, _ := h.Word(at)
	return value
}

// findInTable returns the address of a class's variable, or 0. They are in a hash table, whose entries are in an array.
func (h *heap) findInTable(class uint64, variable string) uint64 {
	const classExtension, variables, entriesBound, entries = 24, 8, 40, 48
	const entrySize, entryKey, entryValue, deleted = 24, 8, 16, ^uint64(0)
	table, _ := h.Follow(class, classExtension, variables)
	count, _ := h.Word(table + entriesBound)
	first, _ := h.Word(table + entries)
	for i := range min(count, maxClassVariables) {
		entry, ok := h.Struct(first+i*entrySize, entrySize)
		if !ok {
			break
		}
		if name, _ := h.idName(entry.Word(entryKey)); name == variable && entry.Word(0) != deleted {
			return first + i*entrySize + entryValue
		}
	}
	return 0
}

// findByShape is findInTable for 3.2. An object's shape names its last variable, and has a parent for the others.
func (h *heap) findByShape(class uint64, variable string) uint64 {
	const classVariables, shapeSize, shapeName, shapeCount, shapeParent = 32, 32, 8, 16, 28
	flags, _ := h.Word(class)
	shapes, _ := h.Word(h.addr + h.vmShapes)
	id := flags >> 32
	for range maxClassVariables {
		shape, ok := h.Struct(shapes+id*shapeSize, shapeSize)
		if !ok || id == 0 {
			break
		}
		if name, _ := h.idName(shape.Word(shapeName)); name == variable {
			values, _ := h.Word(class + classVariables)
			return values + 8*uint64(shape.Uint32(shapeCount)-1)
		}
		id = uint64(shape.Uint32(shapeParent))
	}
	return 0
}
