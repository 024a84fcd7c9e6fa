package python

import (
	"bytes"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/printable"
)

// maxText is how many characters are kept of a name or a path.
const maxText = 4096

// A rawText is the characters of a str, as Python stores them.
type rawText struct {
	data  []byte
	width int // of a character: 1, 2 or 4 bytes
	cut   bool
}

// rawText returns up to limit characters of a str. They are valid until the next read.
func (h *heap) rawText(addr, limit uint64) (rawText, bool) {
	head, ok := h.View(addr, max(h.object.class, h.text.length, h.text.state)+8)
	if !ok || head.Word(h.object.class) != h.exact.text {
		return rawText{}, false
	}
	state := head.Uint32(h.text.state) >> 2 // past "interned"
	if h.freeThreaded && h.version >= v3_14 {
		state >>= 6 // which has a byte to itself here
	}
	width, compact, ascii := uint64(state&7), state&8 != 0, state&16 != 0
	if !compact || width != 1 && width != 2 && width != 4 {
		return rawText{}, false
	}
	if ascii {
		addr += h.text.asciiData
	} else {
		addr += h.wideData()
	}
	length := head.Word(h.text.length)
	characters, ok := h.View(addr, min(length, limit)*width)
	if !ok {
		return rawText{}, false
	}
	return rawText{characters.Data, int(width), length > limit}, true
}

func (t rawText) equals(other rawText) bool {
	return t.width == other.width && t.cut == other.cut && bytes.Equal(t.data, other.data)
}

// String converts the text to UTF-8.
func (t rawText) String() string {
	out := make([]byte, 0, len(t.data))
	for rest := t.data; len(rest) > 0; rest = rest[t.width:] {
		var r rune
		for i, b := range rest[:t.width] {
			r |= rune(b) << (8 * i)
		}
		if r >= 0xdc80 && r <= 0xdcff {
			out = append(out, byte(r)) // how Python holds a path's bytes that are not UTF-8
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	if t.cut {
		out = append(out, printable.Ellipsis...)
	}
	return string(out)
}

// str returns the str at addr, or "" if there is none.
func (h *heap) str(addr uint64) string {
	text, _ := h.rawText(addr, maxText)
	return text.String()
}

// strIs reports whether the str at addr is this ASCII text.
func (h *heap) strIs(addr uint64, want string) bool {
	text, ok := h.rawText(addr, uint64(len(want)))
	return ok && !text.cut && text.width == 1 && string(text.data) == want
}

// rawBytes returns up to limit bytes of a bytes object, valid until the next read, and its size; nil if there is none.
func (h *heap) rawBytes(addr, limit uint64) (data []byte, size uint64) {
	head, ok := h.View(addr, max(h.object.class, h.object.size)+8)
	if !ok || head.Word(h.object.class) != h.exact.bytes {
		return nil, 0
	}
	size = head.Word(h.object.size)
	content, ok := h.View(addr+h.bytes.data, min(size, limit))
	if !ok {
		return nil, 0
	}
	return content.Data, size
}
