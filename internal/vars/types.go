package vars

import (
	"debug/dwarf"
	"slices"
	"strconv"
	"strings"
)

// maxNesting bounds chains of entries, which damaged DWARF can close into loops.
const maxNesting = 32

// An encoding is a base type's DW_AT_encoding.
type encoding uint8

const (
	encodingAddress encoding = 1 + iota
	encodingBool
	encodingComplex
	encodingFloat
	encodingSigned
	encodingSignedChar
	encodingUnsigned
	encodingUnsignedChar
	encodingUTF encoding = 0x10
)

func (e encoding) isSigned() bool { return e == encodingSigned || e == encodingSignedChar }

func (e *entry) encoding() encoding {
	code, _ := e.number(dwarf.AttrEncoding)
	return encoding(code)
}

// underlying returns the type of e, without typedefs and qualifiers; nil for void.
func (e *entry) underlying() *entry {
	for range maxNesting {
		e = e.follow(dwarf.AttrType)
		if e == nil {
			return nil
		}
		if definition := e.follow(dwarf.AttrSignature); definition != nil {
			e = definition
		}
		if e.tag != dwarf.TagTypedef && qualifier(e.tag) == "" {
			return e
		}
	}
	return nil
}

func qualifier(tag dwarf.Tag) string {
	switch tag {
	case dwarf.TagConstType:
		return "const"
	case dwarf.TagVolatileType:
		return "volatile"
	case dwarf.TagRestrictType:
		return "restrict"
	case dwarf.TagAtomicType:
		return "_Atomic"
	}
	return ""
}

// indirection returns the sign of a pointer or reference type, or "".
func indirection(tag dwarf.Tag) string {
	switch tag {
	case dwarf.TagPointerType:
		return "*"
	case dwarf.TagReferenceType:
		return "&"
	case dwarf.TagRvalueReferenceType:
		return "&&"
	}
	return ""
}

// isChar reports whether t is C's char, in any of its three kinds.
func (e *entry) isChar() bool {
	if e == nil || e.tag != dwarf.TagBaseType {
		return false
	}
	size, _ := e.number(dwarf.AttrByteSize)
	return size == 1 && (e.encoding() == encodingSignedChar || e.encoding() == encodingUnsignedChar)
}

// typeName spells the type of e as C does, except that a function's parameters are left out.
func typeName(e *entry) string {
	if e.typeName == "" {
		e.typeName = spellType(e)
	}
	return e.typeName
}

func spellType(e *entry) string {
	var prefix, declarator string
	for range maxNesting {
		t := e.follow(dwarf.AttrType)
		if definition := t.follow(dwarf.AttrSignature); definition != nil {
			t = definition
		}
		switch {
		case t == nil && e.has(dwarf.AttrType):
			return ""
		case t == nil:
			return strings.TrimSpace(prefix + "void " + declarator)
		case t.name() != "":
			return strings.TrimSpace(prefix + t.name() + " " + declarator)
		case qualifier(t.tag) != "":
			if !strings.Contains(prefix, qualifier(t.tag)) {
				prefix += qualifier(t.tag) + " "
			}
		case indirection(t.tag) != "":
			prefix, declarator = "", strings.TrimSpace(indirection(t.tag)+prefix+declarator)
		case t.tag == dwarf.TagArrayType || t.tag == dwarf.TagSubroutineType:
			if strings.HasPrefix(declarator, "*") || strings.HasPrefix(declarator, "&") {
				declarator = "(" + declarator + ")"
			}
			declarator += suffix(t)
		default:
			return strings.TrimSpace(prefix + "{...} " + declarator)
		}
		e = t
	}
	return ""
}

func suffix(t *entry) (text string) {
	if t.tag == dwarf.TagSubroutineType {
		return "()"
	}
	for _, dimension := range dimensions(t) {
		if count, ok := elementCount(dimension, dimension.number); ok {
			text += "[" + strconv.FormatUint(count, 10) + "]"
		} else {
			text += "[]"
		}
	}
	return text
}

func dimensions(array *entry) (found []*entry) {
	for _, child := range array.children() {
		if child.tag == dwarf.TagSubrangeType && len(found) < maxNesting {
			found = append(found, child)
		}
	}
	return found
}

// elementCount returns the length of one dimension of an array, given a way to evaluate its bounds.
func elementCount(dimension *entry, bound func(dwarf.Attr) (uint64, bool)) (uint64, bool) {
	if dimension.has(dwarf.AttrCount) {
		return bound(dwarf.AttrCount)
	}
	lower, known := bound(dwarf.AttrLowerBound)
	if !known && (dimension.has(dwarf.AttrLowerBound) || !countsFromZero(dimension)) {
		return 0, false
	}
	upper, ok := bound(dwarf.AttrUpperBound)
	return upper + 1 - lower, ok
}

// countsFromZero reports whether an entry's language is not Ada, Cobol, Fortran or of Pascal's family.
func countsFromZero(e *entry) bool {
	language, _ := e.raw.Unit.Root().Own(dwarf.AttrLanguage).Number()
	return !slices.Contains([]uint64{0x3, 0x5, 0x6, 0x7, 0x8, 0x9, 0xa, 0xd, 0xe, 0xf, 0x17, 0x1f, 0x22, 0x23}, language)
}

// counts returns the length of each dimension of an array, which may be known only at run time.
func (s *scope) counts(array *entry) (counts []uint64, ok bool) {
	for _, dimension := range dimensions(array) {
		count, ok := elementCount(dimension, func(attr dwarf.Attr) (uint64, bool) {
			if variable := dimension.follow(attr); variable != nil {
				data, err := s.locationOf(variable).read(s.memory, 0, min(8, s.scalarSize(variable.underlying())))
				return littleEndian(data), err == nil && len(data) > 0
			}
			if expression := dimension.block(attr); expression != nil {
				value, err := s.compute(expression)
				return value, err == nil
			}
			return dimension.number(attr)
		})
		if !ok {
			return nil, false
		}
		counts = append(counts, s.wrap(count))
	}
	return counts, len(counts) > 0
}

// scalarSize returns the size of a type that is no array, or 0.
func (s *scope) scalarSize(t *entry) uint64 {
	size, ok := t.number(dwarf.AttrByteSize)
	if !ok && t != nil && (indirection(t.tag) != "" || t.tag == dwarf.TagUnspecifiedType) {
		return uint64(s.wordSize())
	}
	return size
}
