package hotspot

import (
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/remote"
)

const classClass = "java.lang.Class"

// An object is one in the Java heap. It is valid within one call of atOnce.
type object struct {
	addr  uint64
	klass *klass
}

// A member is a field by the class that declares it, since a subclass may have another of its name.
type member struct{ class, name string }

// object returns the object at an address that has been resolved. It takes a loader's results.
func (h *heap) object(addr uint64, ok bool) (object, bool) {
	if !ok {
		return object{}, false
	}
	return h.objectIn(h.vm.memory.Reader, addr)
}

func (h *heap) objectIn(memory remote.Reader, addr uint64) (object, bool) {
	class, ok := h.klassAt(memory, addr)
	if !ok {
		return object{}, false
	}
	o := object{addr, h.vm.klass(class)}
	return o, o.klass != nil
}

// klassAt returns the address of an object's Klass.
func (h *heap) klassAt(memory remote.Reader, addr uint64) (class uint64, ok bool) {
	v := h.vm
	if h.compact {
		class, ok = memory.Word(addr)
		class >>= v.layout.heap.compactKlassShift
	} else {
		class, ok = memory.Uint(addr+word, h.klasses.size())
	}
	return h.klasses.decode(class), ok
}

// root returns the object that one of the VM's own fields holds, directly or through a handle.
func (h *heap) root(value uint64, isHandle bool) (object, bool) {
	return h.object(h.rootAddress(value, isHandle))
}

func (h *heap) rootAddress(value uint64, isHandle bool) (uint64, bool) {
	if isHandle {
		return h.loadRoot(h.vm.memory.Reader, value)
	}
	return h.resolve(h.vm.memory.Reader, value)
}

// headerSize is that of the mark word and the Klass. An array's length follows.
func (h *heap) headerSize() uint64 {
	if h.compact {
		return word
	}
	return uint64(word + h.klasses.size())
}

func (h *heap) isA(o object, class string) bool { return h.vm.ancestor(o.klass, class) != nil }

// address fails if the object is of no class that has the member.
func (h *heap) address(o object, m member) (uint64, bool) {
	offset, ok := h.vm.fieldOffset(h.vm.ancestor(o.klass, m.class), m.name)
	return o.addr + offset, ok
}

// follow reads a reference in an object, then one in that, and so on. It fails at a null.
func (h *heap) follow(o object, path ...member) (object, bool) {
	for _, m := range path {
		addr, ok := h.address(o, m)
		if ok {
			o, ok = h.object(h.load(h.vm.memory.Reader, addr))
		}
		if !ok {
			return object{}, false
		}
	}
	return o, true
}

// number reads a field of a primitive type that has this size.
func (h *heap) number(o object, m member, size int) (uint64, bool) {
	addr, ok := h.address(o, m)
	if !ok {
		return 0, false
	}
	return h.vm.memory.Uint(addr, size)
}

// statics returns the mirror of a class, which holds its static fields, as an object that has those for its members.
func (h *heap) statics(k *klass) (object, bool) {
	if k == nil {
		return object{}, false
	}
	l := &h.vm.layout.klass
	value, ok := l.mirror.read(h.vm.memory.Reader, k.addr)
	mirror, found := h.root(value, l.mirrorIsHandle)
	return object{mirror.addr, k}, ok && found
}

// elements returns where those of an array begin, how many there are, and the size of one.
func (h *heap) elements(array object) (start, count, size uint64, ok bool) {
	offset, size, isArray := array.klass.elements()
	length, ok := h.vm.memory.Uint32(array.addr + h.headerSize())
	return array.addr + offset, uint64(length), size, ok && isArray
}

// text reads a java.lang.String.
func (h *heap) text(s object) (string, bool) {
	const class, utf16 = "java.lang.String", 1
	array, ok := h.follow(s, member{class, "value"})
	if !ok {
		return "", false
	}
	start, count, size, isArray := h.elements(array)
	data, ok := h.vm.memory.Bytes(start, min(count*size, 2*maxName+2))
	coding := charmap.ISO8859_1.NewDecoder()
	if coder, _ := h.number(s, member{class, "coder"}, 1); coder == utf16 || size == 2 { // JDK 8 has chars, and no coder
		coding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, err := coding.Bytes(data)
	if !isArray || !ok || err != nil {
		return "", false
	}
	return printable.Cut(string(text), maxName), true
}

// className names an object's class. A java.lang.Class is named by the class that it stands for.
func (h *heap) className(o object) string {
	v := h.vm
	if o.klass.name == classClass {
		offset, hasOffset := v.static(v.layout.klass.mirrorsKlass)
		addr, ok := v.memory.Word(o.addr + offset)
		if k := v.klass(addr); hasOffset && ok && k != nil {
			return "class " + k.name
		}
	}
	return o.klass.name
}
