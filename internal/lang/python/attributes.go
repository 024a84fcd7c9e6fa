package python

import "iter"

// A member is a field that a class describes: an entry of __slots__, or an attribute of a class written in C.
type member struct {
	name   string
	kind   uint32
	offset uint64
}

// The kinds of member that we read.
const intMember, objectMember, slotMember = 1, 6, 16

func (m member) isObject() bool { return m.kind == objectMember || m.kind == slotMember }

// members yields those of a class and of its bases.
func (h *heap) members(c *class) iter.Seq[member] {
	return func(yield func(member) bool) {
		for ; c != nil; c = c.base {
			for _, m := range h.ownMembers(c) {
				if !yield(m) {
					return
				}
			}
		}
	}
}

func (h *heap) ownMembers(c *class) []member {
	const size, most, maxName = 40, 256, 100
	if c.membersRead {
		return c.members
	}
	c.membersRead = true
	addr, ok := h.Follow(c.addr, h.class.members)
	for ; ok && len(c.members) < most; addr += size {
		data, read := h.Struct(addr, size)
		if !read || data.Word(0) == 0 {
			break
		}
		name, _ := h.CString(data.Word(0), maxName)
		c.members = append(c.members, member{name, data.Uint32(8), data.Word(16)})
	}
	return c.members
}

// attribute returns what an object stores under a name. Properties and what its class has are not followed.
func (h *heap) attribute(o object, name string) object {
	for m := range h.members(o.class) {
		if m.name == name && m.isObject() {
			return h.field(o, m.offset)
		}
	}
	return h.find(h.attributes(o), name)
}

// intAttribute returns a C int that an object shows as an attribute.
func (h *heap) intAttribute(o object, name string) (int, bool) {
	for m := range h.members(o.class) {
		if m.name == name && m.kind == intMember {
			value, ok := h.Uint32(o.addr + m.offset)
			return int(int32(value)), ok
		}
	}
	return 0, false
}

// attributes yields the entries of an object's __dict__, which from 3.11 may not have been made yet.
func (h *heap) attributes(o object) iter.Seq2[uint64, uint64] {
	switch {
	case h.version >= v3_11 && o.has(managedDict):
		dict, values := h.managed(o)
		if values == 0 {
			return h.entries(h.at(dict))
		}
		keys, _ := h.Word(o.class.addr + h.class.cachedKeys)
		return h.entriesAt(keys, values)
	case o.exists() && o.class.dictOffset > 0:
		return h.entries(h.field(o, uint64(o.class.dictOffset)))
	}
	return h.entriesAt(0, 0)
}

// managed returns either the dict or the bare values of an object that keeps them outside its own fields.
func (h *heap) managed(o object) (dict, values uint64) {
	before := uint64(24) // the collector's two words come between
	if h.freeThreaded {
		before = 8
	}
	dict, _ = h.Word(o.addr - before)
	switch {
	case h.version < v3_12:
		values, _ = h.Word(o.addr - before - 8)
	case h.version < v3_13 && dict&1 != 0:
		values = dict + 1
	case h.version >= v3_13 && o.has(inlineValues):
		inline := o.addr + o.class.basicSize
		if valid, _ := h.Uint(inline+3, 1); valid != 0 {
			values = inline
		}
	}
	return dict, values
}
