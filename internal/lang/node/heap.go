package node

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

// A ref is a tagged value: an object's address plus one (plus three if weak), or
// a small integer in the upper half. Zero, which is no object, stands for failure:
// it has no fields and no type, so a chain of reads needs one check at its end.
type ref uint64

func (r ref) isObject() bool { return r&1 != 0 && r>>56 == 0 }
func (r ref) addr() uint64   { return uint64(r) &^ 3 }

func (r ref) smi() (int64, bool) { return int64(r) >> 32, uint32(r) == 0 }

const (
	// maxTable bounds a function's bytecode, its instructions and each of its tables.
	maxTable = 16 << 20
	noType   = -1
)

// A heap reads objects.
type heap struct {
	cached *remote.Cache // what one stack has needed
	now    remote.Reader
	*layout
	maps lang.Cache[ref, int64] // the type that each Map describes

	searching lang.Allowance
}

func newHeap(p *lang.Process, l *layout) heap {
	return heap{cached: remote.NewCache(p.Memory, p.Arch), now: remote.New(p.Memory, p.Arch), layout: l, searching: lang.Allowance{Warn: p.Warn}}
}

// expire makes the next reads see the heap as it is then.
func (h *heap) expire() { h.cached.Expire() }

func (h *heap) field(object ref, offset int64) ref {
	if object.isObject() {
		if value, ok := h.cached.Word(object.addr() + uint64(offset)); ok {
			return ref(value)
		}
	}
	return 0
}

// int32 reads a raw field, or gives -1.
func (h *heap) int32(object ref, offset int64) int64 {
	if object.isObject() {
		if value, ok := h.cached.Uint32(object.addr() + uint64(offset)); ok {
			return int64(int32(value))
		}
	}
	return -1
}

// smi reads a field that holds a small integer, or gives -1.
func (h *heap) smi(object ref, offset int64) int64 { return h.int32(object, offset+4) }

func (h *heap) element(array ref, index int64) ref {
	if index < 0 || index >= h.smi(array, h.arrayLength) {
		return 0
	}
	return h.field(array, h.arrayData+index*word)
}

// typeOf returns an object's instance type, or noType. When the collector has
// moved it, its first word is the new address, and the rest is as it was.
func (h *heap) typeOf(object ref) int64 {
	m := h.field(object, 0)
	if m != 0 && m%word == 0 {
		m = h.field(m+1, 0)
	}
	if !m.isObject() {
		return noType
	}
	if t, ok := h.maps[m]; ok {
		return t
	}
	if h.int32(h.field(m, 0), h.mapType)&0xffff != h.types.meta {
		return noType
	}
	t := h.int32(m, h.mapType) & 0xffff
	if t >= h.types.firstFunction {
		return t // the Maps of JavaScript's own objects move; the others are read-only
	}
	return h.maps.Put(m, t)
}

func (h *heap) isFunction(object ref) bool {
	t := h.typeOf(object)
	return h.types.firstFunction <= t && t <= h.types.lastFunction
}

// as returns object if it has that type.
func (h *heap) as(object ref, t int64) ref {
	if h.typeOf(object) != t {
		return 0
	}
	return object
}

// read returns a copy of memory, if all of it is there.
func (h *heap) read(addr uint64, size int64) ([]byte, bool) {
	if size < 0 || size > maxTable || !h.searching.Afford(size) {
		return nil, false
	}
	return h.now.Bytes(addr, uint64(size))
}

// bytes returns the content of a ByteArray or a BytecodeArray.
func (h *heap) bytes(array ref) ([]byte, bool) {
	start := h.arrayData
	switch h.typeOf(array) {
	case h.types.bytecode:
		start = h.bytecodeData
	case h.types.byteArray, h.types.trustedBytes:
	default:
		return nil, false
	}
	data, ok := h.read(array.addr()+uint64(start), h.smi(array, h.arrayLength))
	return data, ok && h.stillThere(array)
}

// stillThere reports whether an object's header is what it was when first read
// for this stack. If so, a long read of its content in between was not of another's.
func (h *heap) stillThere(object ref) bool {
	now, ok := h.read(object.addr(), 2*word)
	return ok && ref(binary.LittleEndian.Uint64(now)) == h.field(object, 0) &&
		int64(int32(binary.LittleEndian.Uint32(now[12:]))) == h.int32(object, 12)
}
