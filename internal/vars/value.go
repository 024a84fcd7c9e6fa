package vars

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// The limits on one value. Dots mark where one was reached.
const (
	maxString   = 128  // bytes
	maxElements = 16   // of an array or a structure
	maxDepth    = 2    // of arrays and structures in one another
	maxText     = 1024 // bytes, after which no further element is begun
)

// A value is an object of some type, at an offset in a location.
type value struct {
	kind   *entry // without typedefs and qualifiers
	where  location
	offset uint64
	depth  int
}

// describe puts a value in words, or says why there is nothing to show of it.
func (s *scope) describe(v value) (string, error) {
	s.steps--
	if s.steps < 0 {
		return "", errLimit
	}
	if len(v.where) == 1 && v.where[0].missing != nil {
		return "", v.where[0].missing
	}
	if v.kind == nil || v.kind.has(dwarf.AttrDeclaration) {
		return "", errIncomplete
	}
	switch v.kind.tag {
	case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType:
		return s.structure(v)
	case dwarf.TagArrayType:
		return s.array(v)
	case dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		return s.reference(v)
	case dwarf.TagBaseType, dwarf.TagEnumerationType, dwarf.TagPointerType, dwarf.TagUnspecifiedType:
		size := s.scalarSize(v.kind)
		if size == 0 || size > 32 || v.kind.has(dwarf.AttrEndianity) || v.kind.has(dwarf.AttrBitSize) {
			return "", errUnsupported
		}
		if v.kind.encoding() == encodingFloat && s.isX87(v.kind) {
			size = min(size, x87Size) // clang gives the padding no location
		}
		data, err := v.where.read(s.memory, v.offset, size)
		if err != nil {
			return "", err
		}
		return s.scalar(v.kind, data)
	}
	return "", errUnsupported
}

// orReason is the text of a part, or why it has none.
func orReason(text string, err error) string {
	if err != nil {
		return "<" + err.Error() + ">"
	}
	return text
}

func (s *scope) reference(v value) (string, error) {
	data, err := v.where.read(s.memory, v.offset, uint64(s.wordSize()))
	if err != nil {
		return "", err
	}
	addr, target := littleEndian(data), v.kind.underlying()
	text := "@0x" + strconv.FormatUint(addr, 16)
	if v.depth > 0 || target == nil || indirection(target.tag) == "&" || target.tag == dwarf.TagSubroutineType {
		return text, nil
	}
	return text + ": " + orReason(s.describe(value{kind: target, where: inMemory(addr)})), nil
}

// A list is the text of the parts of an array or a structure.
type list struct {
	parts   []string
	length  int
	missing error // why the first part has no value, as long as no part has one
}

// add appends a part. If the list is full, it ends it with dots instead, and reports false.
func (l *list) add(label string, describe func() (string, error)) bool {
	if len(l.parts) == maxElements || l.length > maxText {
		l.parts, l.missing = append(l.parts, "..."), nil
		return false
	}
	text, err := describe()
	if len(l.parts) == 0 || err == nil {
		l.missing = err
	}
	text = label + orReason(text, err)
	l.parts, l.length = append(l.parts, text), l.length+len(text)
	return true
}

func (l *list) result() (string, error) { return "{" + strings.Join(l.parts, ", ") + "}", l.missing }

func (s *scope) structure(v value) (string, error) {
	if v.depth >= maxDepth {
		return "{...}", nil
	}
	var members list
	s.addMembers(&members, v, 0)
	return members.result()
}

// addMembers lists the members of a structure, those of its base classes among them.
func (s *scope) addMembers(members *list, v value, generation int) bool {
	for _, e := range v.kind.children() {
		s.steps--
		if s.steps < 0 || generation > maxNesting || e.tag == dwarf.TagVariantPart {
			members.parts, members.missing = append(members.parts, "..."), nil
			return false
		}
		if e.tag != dwarf.TagMember && e.tag != dwarf.TagInheritance || e.has(dwarf.AttrDeclaration) || e.has(dwarf.AttrArtificial) {
			continue // a method, a static member or the vtable pointer
		}
		offset, fixed := memberOffset(e)
		member := value{e.underlying(), v.where, v.offset + offset, v.depth + 1}
		label := e.name()
		if e.tag == dwarf.TagInheritance {
			member.depth--
			if fixed && member.kind != nil && !member.kind.has(dwarf.AttrDeclaration) {
				if !s.addMembers(members, member, generation+1) {
					return false
				}
				continue
			}
			label = typeName(e)
		}
		if label != "" {
			label += " = "
		}
		if !members.add(label, func() (string, error) {
			switch {
			case !fixed: // a virtual base
				return "{...}", nil
			case e.has(dwarf.AttrBitSize):
				return s.bitField(e, member)
			}
			return s.describe(member)
		}) {
			return false
		}
	}
	return true
}

func memberOffset(e *entry) (offset uint64, fixed bool) {
	const plusConstant = 0x23 // before DWARF 3, even a fixed offset was an expression
	if expression := e.block(dwarf.AttrDataMemberLoc); expression != nil {
		offset, length := binary.Uvarint(bytes.TrimPrefix(expression, []byte{plusConstant}))
		return offset, length > 0 && length == len(expression)-1 && expression[0] == plusConstant
	}
	offset, fixed = e.number(dwarf.AttrDataMemberLoc)
	return offset, fixed || !e.has(dwarf.AttrDataMemberLoc)
}

func (s *scope) bitField(e *entry, v value) (string, error) {
	width, _ := e.number(dwarf.AttrBitSize)
	first, _ := e.number(dwarf.AttrDataBitOffset)
	size := s.scalarSize(v.kind)
	if fromTop, ok := e.number(dwarf.AttrBitOffset); ok { // the older way counts from the top of a storage unit
		unit, ok := e.number(dwarf.AttrByteSize)
		if !ok {
			unit = size
		}
		first = 8*unit - fromTop - width
	}
	if size == 0 || size > 8 || width == 0 || width > 64-first%8 {
		return "", errUnsupported
	}
	data, err := v.where.read(s.memory, v.offset+first/8, (first%8+width+7)/8)
	if err != nil {
		return "", err
	}
	bits := littleEndian(data) >> (first % 8) << (64 - width)
	if isSigned(v.kind) {
		bits = uint64(int64(bits) >> (64 - width))
	} else {
		bits >>= 64 - width
	}
	return s.scalar(v.kind, binary.LittleEndian.AppendUint64(nil, bits)[:size])
}

func (s *scope) array(v value) (string, error) {
	// An array of arrays is an array with more dimensions.
	var counts []uint64
	for v.kind != nil && v.kind.tag == dwarf.TagArrayType {
		more, ok := s.counts(v.kind)
		if !ok || len(counts) > maxNesting || v.kind.has(dwarf.AttrStride) || v.kind.has(dwarf.AttrDataLocation) {
			return "{...}", nil
		}
		counts, v.kind = append(counts, more...), v.kind.underlying()
	}
	if s.scalarSize(v.kind) == 0 {
		return "", errIncomplete
	}
	return s.elements(v, counts)
}

// elements describes an array whose innermost elements are like v, and start there.
func (s *scope) elements(v value, counts []uint64) (string, error) {
	if len(counts) == 0 {
		return s.describe(v)
	}
	if len(counts) == 1 && v.kind.isChar() {
		data, err := v.where.read(s.memory, v.offset, min(counts[0], maxString+1))
		if !errors.Is(err, errOptimisedOut) { // else some of it may be left
			return quote(trimString(data, v.kind)), err
		}
	}
	if v.depth >= maxDepth {
		return "{...}", nil
	}
	stride := s.scalarSize(v.kind)
	for _, count := range counts[1:] {
		stride *= count
	}
	var parts list
	v.depth++
	for i := uint64(0); i < counts[0] && parts.add("", func() (string, error) { return s.elements(v, counts[1:]) }); i++ {
		v.offset += stride
	}
	return parts.result()
}

// trimString cuts an array of plain char at its terminator. Signed and unsigned chars are bytes, and all count.
func trimString(data []byte, char *entry) (text []byte, whole bool) {
	if char.name() == "char" {
		data, _, _ = bytes.Cut(data, []byte{0})
	}
	return data, len(data) <= maxString
}
