package vars

import (
	"cmp"
	"math"
	"strconv"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"

	"github.com/fpstack/fpstack/internal/stack"
)

// maxHops bounds the pointers and interfaces that are followed from one variable.
const maxHops = 4

// A goValue is an object of one of Go's types, at an offset in a location.
type goValue struct {
	kind        godwarf.Type
	where       location
	offset      uint64
	depth, hops int
}

// part returns the object that lies at an offset in v.
func (v goValue) part(kind godwarf.Type, offset int64) goValue {
	return goValue{kind, v.where, v.offset + uint64(offset), v.depth, v.hops}
}

// pointee returns an object that v leads to.
func (v goValue) pointee(kind godwarf.Type, addr uint64) goValue {
	return goValue{kind, inMemory(addr), 0, v.depth, v.hops}
}

// word reads the ith word of a value.
func (s goScope) word(v goValue, i int) (uint64, error) {
	data, err := v.where.read(s.memory, v.offset+uint64(i*s.wordSize()), uint64(s.wordSize()))
	return littleEndian(data), err
}

// pointer is word for an address that is to be followed. A slot keeps its last
// value, but once the function has no use for it, it keeps nothing else alive.
func (s goScope) pointer(v goValue, i int) (uint64, error) {
	addr, err := s.word(v, i)
	slot := v.where.address(v.offset + uint64(i*s.wordSize()))
	if err == nil && addr != 0 && s.reader.Space.Find(addr) == nil && !s.physical.Live(slot) {
		*s.stale = true
	}
	return addr, err
}

// describe puts a value in words, or says why there is nothing to show of it.
func (s goScope) describe(v goValue) (string, error) {
	s.steps--
	if s.steps < 0 {
		return "", errLimit
	}
	if len(v.where) == 1 && v.where[0].missing != nil {
		return "", v.where[0].missing
	}
	switch t := underlyingGo(v.kind).(type) {
	case nil:
		return "", errDamaged
	case *godwarf.StringType:
		return s.text(v)
	case *godwarf.SliceType:
		return s.slice(v, t.ElemType)
	case *godwarf.ArrayType:
		return s.elements(v, t.Type, uint64(max(t.Count, 0)))
	case *godwarf.StructType:
		return s.structure(v, t)
	case *godwarf.InterfaceType:
		return s.boxed(v, t)
	case *godwarf.PtrType, *godwarf.MapType, *godwarf.ChanType, *godwarf.FuncType:
		return s.reference(v, t)
	default:
		return s.number(v, t)
	}
}

func (s goScope) number(v goValue, kind godwarf.Type) (string, error) {
	size := kind.Common().ByteSize
	if size <= 0 || size > 16 {
		return "", errUnsupported
	}
	data, err := v.where.read(s.memory, v.offset, uint64(size))
	if err != nil {
		return "", err
	}
	float := func(data []byte) string {
		if len(data) == 4 {
			return strconv.FormatFloat(float64(math.Float32frombits(uint32(littleEndian(data)))), 'g', -1, 32)
		}
		return strconv.FormatFloat(math.Float64frombits(littleEndian(data)), 'g', -1, 64)
	}
	switch kind.(type) {
	case *godwarf.IntType:
		return integer(data, true), nil
	case *godwarf.UintType:
		return integer(data, false), nil
	case *godwarf.BoolType:
		return strconv.FormatBool(data[0] != 0), nil
	case *godwarf.FloatType:
		return float(data), nil
	case *godwarf.ComplexType:
		return float(data[:size/2]) + " + " + float(data[size/2:]) + "i", nil
	}
	return "", errUnsupported
}

// header reads the pointer and the length of a string or a slice.
func (s goScope) header(v goValue) (first, length uint64, err error) {
	first, err = s.pointer(v, 0)
	length, failure := s.word(v, 1)
	return first, length, cmp.Or(err, failure)
}

func (s goScope) text(v goValue) (string, error) {
	first, length, err := s.header(v)
	if err != nil {
		return "", err
	}
	data, err := s.memory.read(first, min(length, maxString))
	return quote(data, length <= maxString) + lengthIfOver(length, maxString), err
}

func lengthIfOver(length, shown uint64) string {
	if length <= shown {
		return ""
	}
	return " (len " + strconv.FormatUint(length, 10) + ")"
}

func (s goScope) slice(v goValue, element godwarf.Type) (string, error) {
	first, length, err := s.header(v)
	switch {
	case err != nil:
		return "", err
	case first == 0 && length == 0:
		return "nil", nil
	case goTypeName(element) == "uint8":
		return s.text(v)
	}
	return s.elements(v.pointee(nil, first), element, length)
}

func (s goScope) elements(first goValue, element godwarf.Type, count uint64) (string, error) {
	if underlyingGo(element) == nil {
		return "", errDamaged
	}
	if first.depth >= maxDepth && count > 0 {
		return "{...}" + lengthIfOver(count, 0), nil
	}
	first.depth++
	var parts list
	shown := uint64(0)
	for shown < count && parts.add("", func() (string, error) { return s.describe(first.part(element, int64(shown)*s.sizeOf(element))) }) {
		shown++
	}
	text, err := parts.result()
	return text + lengthIfOver(count, shown), err
}

// sizeOf stands in for Delve's Size, which follows a damaged type without end.
func (s goScope) sizeOf(kind godwarf.Type) int64 {
	switch t := underlyingGo(kind).(type) {
	case nil:
		return 0
	case *godwarf.PtrType, *godwarf.MapType, *godwarf.ChanType, *godwarf.FuncType:
		return int64(s.wordSize())
	case *godwarf.InterfaceType:
		return 2 * int64(s.wordSize())
	default:
		return t.Common().ByteSize
	}
}

func (s goScope) structure(v goValue, t *godwarf.StructType) (string, error) {
	if v.depth >= maxDepth && t.ByteSize > 0 {
		return "{...}", nil
	}
	v.depth++
	var fields list
	for _, f := range t.Field {
		if f.Name != "_" && !fields.add(f.Name+" = ", func() (string, error) { return s.describe(v.part(f.Type, f.ByteOffset)) }) {
			break
		}
	}
	return fields.result()
}

// reference describes a value that is one pointer.
func (s goScope) reference(v goValue, kind godwarf.Type) (string, error) {
	addr, err := s.pointer(v, 0)
	if err != nil || addr == 0 {
		return "nil", err
	}
	text := stack.Hex(addr).String()
	switch t := kind.(type) {
	case *godwarf.MapType:
		return s.entries(v, t, addr)
	case *godwarf.FuncType: // a closure, which starts with the address of its code
		if code, err := s.word(v.pointee(nil, addr), 0); err == nil {
			return cmp.Or(s.functionAt(code), text), nil
		}
	case *godwarf.PtrType:
		_, isUnsafe := t.Type.(*godwarf.VoidType)
		if !isUnsafe && v.depth < maxDepth && v.hops < maxHops {
			v.hops++
			return text + " " + orReason(s.describe(v.pointee(t.Type, addr))), nil
		}
	}
	return text, nil
}

// boxed describes an interface by the type and the value that it holds.
func (s goScope) boxed(v goValue, t *godwarf.InterfaceType) (string, error) {
	descriptor, err := s.word(v, 0)
	if err != nil || descriptor == 0 {
		return "nil", err
	}
	if field(t.Type, "tab") != nil { // one with methods points to its itab
		descriptor, err = s.word(v.pointee(nil, descriptor), 1)
	}
	data, failure := s.pointer(v, 1)
	if err != nil || failure != nil {
		return "", cmp.Or(err, failure)
	}
	held := s.types.ofDescriptor(descriptor-s.physical.Types, t.Offset)
	if held == nil {
		return "", errIncomplete
	}
	v.hops++
	switch {
	case v.hops > maxHops:
		return goTypeName(held) + "(...)", nil
	case s.isPointerShaped(held):
		v = v.part(held, int64(s.wordSize()))
	default:
		v = v.pointee(held, data)
	}
	return goTypeName(held) + "(" + orReason(s.describe(v)) + ")", nil
}

// isPointerShaped reports whether a type is one pointer, which an interface holds in place of a pointer to it.
func (s goScope) isPointerShaped(kind godwarf.Type) bool {
	for i := 0; i < maxNesting && s.sizeOf(kind) == int64(s.wordSize()); i++ {
		switch t := underlyingGo(kind).(type) {
		case *godwarf.PtrType, *godwarf.MapType, *godwarf.ChanType, *godwarf.FuncType:
			return true
		case *godwarf.ArrayType:
			kind = t.Type
		case *godwarf.StructType:
			if len(t.Field) != 1 {
				return false
			}
			kind = t.Field[0].Type
		default:
			return false
		}
	}
	return false
}

// field returns a field of a struct type, or nil.
func field(kind godwarf.Type, name string) *godwarf.StructField {
	if t, ok := underlyingGo(kind).(*godwarf.StructType); ok {
		for _, f := range t.Field {
			if f.Name == name {
				return f
			}
		}
	}
	return nil
}
