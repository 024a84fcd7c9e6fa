package python

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

// A heap reads the interpreter's objects. They may be freed as we read, so each must prove its type.
type heap struct {
	*layout
	remote.Reader
	exact   exactTypes
	codes   *codeCache
	classes lang.Cache[uint64, *class]
	// effort is how many more entries of containers may be read. It bounds all the searches through one heap together.
	effort int
}

// maxEffort is a few seconds' reading.
const maxEffort = 1 << 25

// exactTypes holds the addresses of the type objects that a frame's name and line depend on.
type exactTypes struct{ code, text, bytes uint64 }

func (r *runtime) newHeap(memory remote.Reader) *heap {
	return &heap{layout: r.layout, Reader: memory, exact: r.exact, codes: &r.codes, classes: lang.Cache[uint64, *class]{}, effort: maxEffort}
}

// An object is an address that holds a Python object. The zero object is none: what a null or
// unreadable pointer leads to. It is of no class and has no fields, so a chain of reads needs one check.
type object struct {
	addr  uint64
	class *class
}

// A class is a type object.
type class struct {
	addr       uint64
	name       string // with its module only if it is written in C
	flags      uint64
	basicSize  uint64
	dictOffset int64
	base       *class

	members     []member // its own
	membersRead bool
}

// Bits of a class's flags.
const (
	inlineValues = 1 << 2
	managedDict  = 1 << 4
	heapType     = 1 << 9
	isInt        = 1 << 24
	isList       = 1 << 25
	isTuple      = 1 << 26
	isDict       = 1 << 29
	isType       = 1 << 31
)

func (o object) exists() bool { return o.class != nil }

// has reports whether the object's class has one of these flags.
func (o object) has(flags uint64) bool { return o.exists() && o.class.flags&flags != 0 }

// is reports whether the object is of exactly this class that is written in C, whatever a program calls its own.
func (o object) is(name string) bool {
	return o.exists() && o.class.name == name && (!o.has(heapType) || strings.Contains(name, "."))
}

// as returns the class of this name that the object is an instance of, or nil.
func (o object) as(name string) *class {
	for c := o.class; c != nil; c = c.base {
		if c.name == name {
			return c
		}
	}
	return nil
}

// isSet reports whether the object exists, and is not None.
func (o object) isSet() bool { return o.exists() && !o.is("NoneType") }

// shortName is the name of the class without its module.
func (c *class) shortName() string { return c.name[strings.LastIndexByte(c.name, '.')+1:] }

// at returns the object at addr.
func (h *heap) at(addr uint64) object {
	if addr == 0 || addr%8 != 0 {
		return object{}
	}
	classAddr, _ := h.Follow(addr, h.object.class)
	if c := h.classAt(classAddr); c != nil {
		return object{addr, c}
	}
	return object{}
}

// pointedToBy returns the object whose address is stored at addr.
func (h *heap) pointedToBy(addr uint64) object {
	reference, _ := h.Word(addr)
	return h.at(untag(reference))
}

// field returns the object that a field of o points to.
func (h *heap) field(o object, offset uint64) object {
	if !o.exists() {
		return object{}
	}
	return h.pointedToBy(o.addr + offset)
}

// classAt returns the type object at addr, or nil.
func (h *heap) classAt(addr uint64) *class {
	const maxBases = 64
	return h.classWithin(addr, maxBases)
}

func (h *heap) classWithin(addr uint64, bases int) *class {
	if c, known := h.classes[addr]; known || addr == 0 || bases == 0 {
		return c
	}
	at := &h.class
	data, ok := h.Struct(addr, at.dictOffset+8)
	if !ok {
		return nil
	}
	const maxName = 200
	name, named := h.CString(data.Word(at.name), maxName)
	metaFlags, _ := h.Word(data.Word(h.object.class) + at.flags)
	if !named || metaFlags&isType == 0 {
		return nil
	}
	return h.classes.Put(addr, &class{
		addr: addr, name: name, flags: data.Word(at.flags), basicSize: data.Word(at.basicSize),
		dictOffset: int64(data.Word(at.dictOffset)), base: h.classWithin(data.Word(at.base), bases-1),
	})
}

// digits returns an int's sign, and the number and the address of its 30-bit digits.
func (h *heap) digits(o object) (negative bool, count, addr uint64, ok bool) {
	size, ok := h.Word(o.addr + h.head)
	switch {
	case !ok || !o.has(isInt):
		return false, 0, 0, false
	case h.version >= v3_12:
		return size&3 == 2, size >> 3, o.addr + h.head + 8, true
	}
	return int64(size) < 0, uint64(max(int64(size), -int64(size))), o.addr + h.head + 8, true
}

// natural returns an int that is not negative, and fits in 64 bits.
func (h *heap) natural(o object) (value uint64, ok bool) {
	negative, count, addr, ok := h.digits(o)
	if !ok || negative || count > 3 {
		return 0, false
	}
	data, ok := h.View(addr, 4*count)
	for i := uint64(0); ok && i < count; i++ {
		value |= uint64(data.Uint32(4*i)) << (30 * i)
	}
	return value, ok
}

// isTrue reports whether the object is True, or another int but 0.
func (h *heap) isTrue(o object) bool {
	value, ok := h.natural(o)
	return ok && value != 0
}
