package hotspot

import (
	"github.com/fpstack/fpstack/internal/printable"
)

// maxName bounds the name of a class, a method, a file or a thread.
const maxName = 1024

type klassLayout struct {
	name, super, layoutHelper, mirror field
	subklass, nextSibling, nextLink   field
	loaderData, loadersKlasses        field // a class's ClassLoaderData, and the first of the classes in that
	constants, methods                field // of an InstanceKlass
	mirrorIsHandle                    bool
	mirrorsKlass                      field // static: where a java.lang.Class has its Klass
	threadKlass                       field // static
	poolSize                          uint64
	symbolLength, symbolBody          field
	fields                            fieldInfoLayout
}

func (l *klassLayout) read(v *vmStructs) {
	l.name, l.super, l.layoutHelper = v.field("Klass::_name"), v.field("Klass::_super"), v.field("Klass::_layout_helper")
	l.mirror, l.mirrorIsHandle = v.field("Klass::_java_mirror"), v.isHandle("Klass::_java_mirror")
	l.subklass, l.nextSibling = v.field("Klass::_subklass"), v.field("Klass::_next_sibling")
	l.nextLink = v.optional("Klass::_next_link")
	l.loaderData, l.loadersKlasses = v.optional("Klass::_class_loader_data"), v.optional("ClassLoaderData::_klasses")
	l.constants, l.methods = v.field("InstanceKlass::_constants"), v.field("InstanceKlass::_methods")
	l.mirrorsKlass, l.poolSize = v.field("java_lang_Class::_klass_offset"), v.sizeOf("ConstantPool")
	l.symbolLength, l.symbolBody = v.field("Symbol::_length"), v.field("Symbol::_body")
	l.threadKlass = v.optional("vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]")
	l.fields.read(v)
}

// symbol reads the text of a Symbol.
func (v *vm) symbol(addr uint64) (string, bool) {
	l := &v.layout.klass
	length, hasLength := l.symbolLength.read(v.memory.Reader, addr)
	text, ok := v.memory.Bytes(addr+l.symbolBody.offset, min(length, maxName+1))
	return printable.Cut(string(text), maxName), hasLength && ok && length > 0
}

// poolSymbol reads a Symbol in a ConstantPool, whose entries follow it.
func (v *vm) poolSymbol(pool, index uint64) (string, bool) {
	addr, ok := v.memory.Follow(pool, v.layout.klass.poolSize+index*word)
	if !ok {
		return "", false
	}
	return v.symbol(addr)
}

// A klass is a loaded class.
type klass struct {
	addr, super uint64
	name        string
	// layoutHelper is an instance's size. For an array it is negative, and describes the elements.
	layoutHelper int32
	fields       map[string]uint64 // the offsets of those that it declares; nil until one is needed
}

// klass returns the Klass at addr, or nil if there is none.
func (v *vm) klass(addr uint64) *klass {
	if k := v.klasses[addr]; k != nil {
		return k
	}
	l := &v.layout.klass
	symbol, hasSymbol := l.name.read(v.memory.Reader, addr)
	super, hasSuper := l.super.read(v.memory.Reader, addr)
	helper, hasHelper := l.layoutHelper.read(v.memory.Reader, addr)
	name, hasName := v.symbol(symbol)
	if !hasSymbol || !hasSuper || !hasHelper || !hasName {
		return nil
	}
	return v.klasses.Put(addr, &klass{addr: addr, super: super, name: spellClass(name), layoutHelper: int32(helper)})
}

func (k *klass) instanceSize() uint64 { return uint64(k.layoutHelper) &^ (word - 1) }

// elements returns where an array's elements begin, and the size of one.
func (k *klass) elements() (offset, size uint64, isArray bool) {
	return uint64(k.layoutHelper >> 16 & 0xff), 1 << (k.layoutHelper & 3), k.layoutHelper < 0
}

// ancestor returns the class of this name that k is or extends, or nil.
func (v *vm) ancestor(k *klass, name string) *klass {
	const deepest = 256
	for depth := 0; k != nil && depth < deepest; depth++ {
		if k.name == name {
			return k
		}
		k = v.klass(k.super)
	}
	return nil
}

// findKlass looks for a class in a list that is linked through a field.
func (v *vm) findKlass(first uint64, link field, name string) *klass {
	const longest = 1 << 16
	for addr, n := first, 0; addr != 0 && n < longest; n++ {
		k := v.klass(addr)
		if k == nil || k.name == name {
			return k
		}
		addr, _ = link.read(v.memory.Reader, addr) // zero ends the search
	}
	return nil
}

// subclass returns a class that extends k directly, or nil if it is not loaded.
func (v *vm) subclass(k *klass, name string) *klass {
	if k == nil {
		return nil
	}
	first, ok := v.memory.Follow(k.addr, v.layout.klass.subklass.offset)
	if !ok {
		return nil
	}
	return v.findKlass(first, v.layout.klass.nextSibling, name)
}

// classBeside returns a class that has the same loader as k, or nil if it is not loaded.
func (v *vm) classBeside(k *klass, name string) *klass {
	l := &v.layout.klass
	first, ok := v.memory.Follow(k.addr, l.loaderData.offset, l.loadersKlasses.offset)
	if !ok || !l.loadersKlasses.exists() {
		return nil
	}
	return v.findKlass(first, l.nextLink, name)
}

// findMethod returns the address of a class's Method.
func (v *vm) findMethod(k *klass, name string) (uint64, bool) {
	array, hasArray := v.memory.Follow(k.addr, v.layout.klass.methods.offset)
	count, hasCount := v.memory.Uint(array, 2) // a class cannot have more
	for i := uint64(1); hasArray && hasCount && i <= count; i++ {
		addr, _ := v.memory.Word(array + i*word) // there is no Method at zero
		if m := v.method(addr); m != nil && m.frame.Function == k.name+"."+name {
			return addr, true
		}
	}
	return 0, false
}
