package python

import (
	"iter"

	"github.com/fpstack/fpstack/internal/remote"
)

// records yields count structures of one size that lie in a row, reading a few at a time.
func (h *heap) records(addr, count, size uint64) iter.Seq2[uint64, remote.Struct] {
	return func(yield func(uint64, remote.Struct) bool) {
		// Many searches end early, so the reads start small.
		batch := uint64(16)
		for first := uint64(0); first < count && h.effort > 0; {
			n := min(batch, count-first)
			data, ok := h.Struct(addr+first*size, n*size)
			h.effort -= int(n)
			for i := range n {
				if !ok || !yield(first+i, remote.Struct{Data: data.Data[i*size:], Arch: data.Arch}) {
					return
				}
			}
			first, batch = first+n, min(4*batch, 1024)
		}
	}
}

// length returns the size of a tuple, a list, a dict or a set, or 0 for anything else.
func (h *heap) length(o object) uint64 {
	var n uint64
	switch {
	case o.has(isTuple | isList | isDict):
		n, _ = h.Word(o.addr + h.head)
	case o.isSetOfItems():
		n, _ = h.Word(o.addr + h.set.used)
	}
	return n
}

func (o object) isSetOfItems() bool { return o.is("set") || o.is("frozenset") }

// items yields the addresses of what a tuple, a list or a set holds.
func (h *heap) items(o object) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		switch {
		case o.has(isTuple | isList):
			array := o.addr + h.tuple.items
			if o.has(isList) {
				array, _ = h.Word(o.addr + h.head + 8)
			}
			for _, item := range h.records(array, h.length(o), 8) {
				if !yield(item.Word(0)) {
					return
				}
			}
		case o.isSetOfItems():
			const removed = ^uint64(0) // as the hash of an entry
			mask, _ := h.Word(o.addr + h.set.mask)
			table, _ := h.Word(o.addr + h.set.table)
			for _, entry := range h.records(table, mask+1, 16) {
				if entry.Word(0) != 0 && entry.Word(8) != removed && !yield(entry.Word(0)) {
					return
				}
			}
		}
	}
}

// entries yields the addresses of a dict's keys and values.
func (h *heap) entries(dict object) iter.Seq2[uint64, uint64] {
	var keys, values uint64
	if dict.has(isDict) {
		keys, _ = h.Word(dict.addr + h.dict.keys)
		values, _ = h.Word(dict.addr + h.dict.values)
	}
	return h.entriesAt(keys, values)
}

// entriesAt is entries for a table of keys. Instances of a class share one, and each has an array of values.
func (h *heap) entriesAt(keys, values uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		first, count, size := h.entryArray(keys)
		array := values
		if values != 0 && h.version >= v3_13 {
			capacity, _ := h.Uint(values, 1)
			array, count = values+8, min(count, capacity)
		}
		for i, entry := range h.records(first, count, size) {
			key, value := entry.Word(size-16), entry.Word(size-8)
			if values != 0 {
				value, _ = h.Word(array + 8*i)
			}
			if key != 0 && value != 0 && !yield(key, value) {
				return
			}
		}
	}
}

// entryArray finds the entries of a table of keys, which follow its hash index. Each ends with a key and a value.
func (h *heap) entryArray(keys uint64) (first, count, size uint64) {
	const withHash, withoutHash = 24, 16
	headSize := since[uint64](h.version, 40, 40, 32)
	head, ok := h.View(keys, headSize)
	if !ok || keys == 0 {
		return 0, 0, withHash
	}
	count = head.Word(headSize - 8)
	if h.version >= v3_11 {
		size = withoutHash
		if anyKeys := head.Data[10] == 0; anyKeys {
			size = withHash
		}
		return keys + headSize + 1<<head.Data[9], count, size
	}
	slots, width := head.Word(8), uint64(1)
	for width < 8 && slots>>(8*width) != 0 {
		width *= 2
	}
	return keys + headSize + slots*width, count, withHash
}

// find returns the value of the entry whose key is this text.
func (h *heap) find(entries iter.Seq2[uint64, uint64], name string) object {
	for key, value := range entries {
		if h.strIs(key, name) {
			return h.at(value)
		}
	}
	return object{}
}
