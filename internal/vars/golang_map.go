package vars

import (
	"slices"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"
)

// The linker describes each map's own tables, with its keys and elements in them, so no
// offset is known here. A chain of steps through them needs one check at its end: a
// step that fails gives a value with no type, and every step from that fails too.

// slotsPerGroup is the size of a group, and before Go 1.24 of a bucket.
const slotsPerGroup = 8

// member returns a field of a struct.
func (v goValue) member(name string) goValue {
	if f := field(v.kind, name); f != nil {
		return v.part(f.Type, f.ByteOffset)
	}
	return goValue{}
}

// index returns an element of an array, or of those that a pointer leads to.
func (s goScope) index(v goValue, i uint64) goValue {
	s.steps--
	switch t := underlyingGo(v.kind).(type) {
	case *godwarf.ArrayType:
		return v.part(t.Type, int64(i)*s.sizeOf(t.Type))
	case *godwarf.PtrType:
		if addr, err := s.word(v, 0); err == nil && addr != 0 && s.steps > 0 {
			return v.pointee(t.Type, addr+i*uint64(s.sizeOf(t.Type)))
		}
	}
	return goValue{}
}

// unsigned reads a number; zero if it cannot.
func (s goScope) unsigned(v goValue) uint64 {
	data, _ := v.where.read(s.memory, v.offset, uint64(min(max(s.sizeOf(v.kind), 0), 8)))
	return littleEndian(data)
}

// entries describes the map at addr: the first that it has, in the order of their text.
func (s goScope) entries(v goValue, t *godwarf.MapType, addr uint64) (string, error) {
	if _, err := s.memory.read(addr, 1); err != nil {
		return "", err
	}
	header := s.index(v.part(t.Type, 0), 0)
	count, each := header.member("used"), s.eachInGroups
	if count.kind == nil {
		count, each = header.member("count"), s.eachInBuckets
	}
	length := s.unsigned(count)
	switch {
	case count.kind == nil:
		return "", errUnsupported
	case length == 0:
		return "{}", nil
	case v.depth >= maxDepth:
		return "{...}" + lengthIfOver(length, 0), nil
	}
	// A large key or element is kept by a pointer.
	text := func(part goValue, kind godwarf.Type) string {
		if s.sizeOf(kind) > s.sizeOf(part.kind) {
			part = s.index(part, 0)
		}
		part.depth = v.depth + 1
		return orReason(s.describe(part))
	}
	var parts []string
	size := 0
	each(header, func(key, element goValue) bool {
		parts = append(parts, text(key, t.KeyType)+": "+text(element, t.ElemType))
		size += len(parts[len(parts)-1])
		return len(parts) < maxElements && uint64(len(parts)) < length && size <= maxText
	})
	slices.Sort(parts)
	if shown := uint64(len(parts)); shown < length {
		return "{" + strings.Join(append(parts, "..."), ", ") + "}" + lengthIfOver(length, shown), nil
	}
	return "{" + strings.Join(parts, ", ") + "}", nil
}

// eachInGroups visits a Swiss table. Its directory lists tables of groups, or else is one group.
func (s goScope) eachInGroups(header goValue, visit func(key, element goValue) bool) {
	const empty = 0x80 // in a slot's byte of the control word
	inGroup := func(group goValue) bool {
		control := s.unsigned(group.member("ctrl"))
		for i := range uint64(slotsPerGroup) {
			slot := s.index(group.member("slots"), i)
			key, element := slot.member("key"), slot.member("elem")
			if slot.kind == nil {
				key, element = s.index(group.member("keys"), i), s.index(group.member("elems"), i)
			}
			if key.kind == nil || control>>(8*i)&empty == 0 && !visit(key, element) {
				return false
			}
		}
		return true
	}
	directory, tables := header.member("dirPtr"), s.unsigned(header.member("dirLen"))
	if tables == 0 {
		if data := field(fieldType(pointeeType(pointeeType(directory.kind)), "groups"), "data"); data != nil {
			inGroup(s.index(directory.part(data.Type, 0), 0))
		}
		return
	}
	for i, previous := uint64(0), uint64(0); i < tables && s.steps > 0; i++ {
		pointer := s.index(directory, i)
		if s.unsigned(pointer) == previous { // a table may have several entries in a row
			continue
		}
		previous = s.unsigned(pointer)
		groups := s.index(pointer, 0).member("groups")
		for g := range s.unsigned(groups.member("lengthMask")) + 1 {
			if !inGroup(s.index(groups.member("data"), g)) {
				return
			}
		}
	}
}

func pointeeType(kind godwarf.Type) godwarf.Type {
	if t, ok := underlyingGo(kind).(*godwarf.PtrType); ok {
		return t.Type
	}
	return nil
}

func fieldType(kind godwarf.Type, name string) godwarf.Type {
	if f := field(kind, name); f != nil {
		return f.Type
	}
	return nil
}

// eachInBuckets visits a map as it was before Go 1.24. While it grows, some entries are still in its old buckets.
func (s goScope) eachInBuckets(header goValue, visit func(key, element goValue) bool) {
	const inUse, sameSize = 5, 8 // the least hash of a slot that is; a flag
	count := uint64(1) << s.unsigned(header.member("B"))
	for _, name := range []string{"buckets", "oldbuckets"} {
		for b := uint64(0); b < count && s.steps > 0 && s.unsigned(header.member(name)) != 0; b++ {
			for bucket := s.index(header.member(name), b); bucket.kind != nil; bucket = s.index(bucket.member("overflow"), 0) {
				hashes := s.unsigned(bucket.member("tophash"))
				for i := range uint64(slotsPerGroup) {
					if byte(hashes>>(8*i)) >= inUse && !visit(s.index(bucket.member("keys"), i), s.index(bucket.member("values"), i)) {
						return
					}
				}
			}
		}
		if s.unsigned(header.member("flags"))&sameSize == 0 {
			count /= 2
		}
	}
}
