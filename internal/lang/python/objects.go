package python

import (
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
)

const (
	maxText      = 4096    // characters kept of a name or a path
	maxLineTable = 4 << 20 // bytes
)

// A heap reads the interpreter's objects. They may be freed as we read, so each must prove its type.
type heap struct {
	*layout
	now     current
	classes classes

	searching lang.Allowance
}

// classes holds the addresses of type objects.
type classes struct{ code, text, bytes uint64 }

// appendText appends a str as UTF-8.
func (h *heap) appendText(out []byte, addr uint64) ([]byte, bool) {
	head := h.now.bytes(addr, max(h.object.class, h.text.length, h.text.state)+8)
	if head == nil || word(head, h.object.class) != h.classes.text {
		return out, false
	}
	state := word32(head, h.text.state) >> 2 // past "interned"
	if h.freeThreaded && h.version >= v3_14 {
		state >>= 6 // which has a byte to itself here
	}
	width, compact, ascii := uint64(state&7), state&8 != 0, state&16 != 0
	if !compact || width != 1 && width != 2 && width != 4 {
		return out, false
	}
	if ascii {
		addr += h.text.asciiData
	} else {
		addr += h.wideData()
	}
	length := word(head, h.text.length)
	data := h.now.bytes(addr, min(length, maxText)*width)
	if out = appendCharacters(out, data, int(width)); data != nil && length > maxText {
		out = append(out, printable.Ellipsis...)
	}
	return out, data != nil
}

// appendCharacters converts characters of 1, 2 or 4 bytes each to UTF-8.
func appendCharacters(out, data []byte, width int) []byte {
	for ; len(data) >= width; data = data[width:] {
		var r rune
		for i, b := range data[:width] {
			r |= rune(b) << (8 * i)
		}
		if r >= 0xdc80 && r <= 0xdcff {
			out = append(out, byte(r)) // how Python holds a path's bytes that are not UTF-8
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// lineTable returns the content of a bytes object, valid until the next read; nil if there is none.
func (h *heap) lineTable(addr uint64) []byte {
	head := h.now.bytes(addr, max(h.object.class, h.object.size)+8)
	if head == nil || word(head, h.object.class) != h.classes.bytes || word(head, h.object.size) > maxLineTable {
		return nil
	}
	if size := word(head, h.object.size); h.searching.Afford(int64(size)) {
		return h.now.bytes(addr+h.bytes.data, size)
	}
	return nil
}
