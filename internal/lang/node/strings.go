package node

import (
	"encoding/binary"
	"unicode/utf16"

	"github.com/fpstack/fpstack/internal/printable"
)

// The bits of a string's instance type.
const (
	representationMask = 7
	sequentialString   = 0
	consString         = 1
	externalString     = 2
	slicedString       = 3
	thinString         = 5
	oneByteString      = 8
	uncachedString     = 16 // external, and only a virtual call gives its characters
)

const (
	maxName   = 1024      // characters of a function's or a script's name that are kept
	maxSource = 128 << 20 // characters of a script in which lines are counted
	maxLines  = 1 << 22   // of a script
	maxPieces = 1 << 16   // parts of one string
	chunk     = 64 << 10  // characters read at a time
)

func (h *heap) isString(s ref) bool {
	t := h.typeOf(s)
	return t != noType && t < h.types.firstNonString
}

// text returns a name, cut at maxName.
func (h *heap) text(s ref) (string, bool) {
	var units []uint16
	ok := h.characters(s, maxName, func(part []uint16) { units = append(units, part...) })
	if h.int32(s, h.stringLength) > maxName {
		return string(utf16.Decode(units)) + printable.Ellipsis, ok
	}
	return string(utf16.Decode(units)), ok
}

// lineStarts returns the position of each line's first character, but for the first line's.
func (h *heap) lineStarts(source ref) (starts []int32, ok bool) {
	var position int32
	var previous uint16
	ok = h.int32(source, h.stringLength) <= maxSource && h.characters(source, maxSource, func(part []uint16) {
		for _, c := range part {
			position++
			switch {
			case len(starts) > maxLines:
				return
			case c == '\n' && previous == '\r':
				starts[len(starts)-1] = position
			case c == '\n', c == '\r', c == 0x2028, c == 0x2029:
				starts = append(starts, position)
			}
			previous = c
		}
	})
	if !ok || len(starts) > maxLines {
		return nil, false
	}
	return starts, true
}

// characters passes up to limit UTF-16 units of a string to visit, in order.
func (h *heap) characters(s ref, limit int64, visit func([]uint16)) bool {
	return h.between(s, 0, min(limit, h.int32(s, h.stringLength)), visit)
}

// between is characters for a part of a string.
func (h *heap) between(s ref, from, to int64, visit func([]uint16)) bool {
	type piece struct {
		s        ref
		from, to int64
	}
	pending := []piece{{s, from, to}}
	for budget := maxPieces; len(pending) > 0; budget-- {
		p := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if budget == 0 || !h.isString(p.s) || p.from < 0 || p.to < p.from || p.to > h.int32(p.s, h.stringLength) {
			return false
		}
		switch h.typeOf(p.s) & representationMask {
		case consString:
			first := h.field(p.s, h.consFirst)
			split := h.int32(first, h.stringLength)
			if p.to > split {
				pending = append(pending, piece{h.field(p.s, h.consSecond), max(p.from-split, 0), p.to - split})
			}
			if p.from < split {
				pending = append(pending, piece{first, p.from, min(p.to, split)})
			}
		case slicedString:
			offset := h.smi(p.s, h.sliceOffset)
			pending = append(pending, piece{h.field(p.s, h.sliceParent), p.from + offset, p.to + offset})
		case thinString:
			pending = append(pending, piece{h.field(p.s, h.thinActual), p.from, p.to})
		default:
			if !h.flatCharacters(p.s, p.from, p.to, visit) {
				return false
			}
		}
	}
	return true
}

func (h *heap) flatCharacters(s ref, from, to int64, visit func([]uint16)) bool {
	t := h.typeOf(s)
	var addr uint64
	switch t & (representationMask | uncachedString) {
	case sequentialString:
		addr = s.addr() + uint64(h.stringChars)
	case externalString:
		addr = uint64(h.field(s, h.externalResource+word))
	default:
		return false
	}
	width := int64(2)
	if t&oneByteString != 0 {
		width = 1
	}
	units := make([]uint16, min(to-from, chunk))
	for ; from < to; from += chunk {
		units = units[:min(to-from, chunk)]
		data, ok := h.read(addr+uint64(from*width), int64(len(units))*width)
		if !ok {
			return false
		}
		for i := range units {
			if width == 1 {
				units[i] = uint16(data[i])
			} else {
				units[i] = binary.LittleEndian.Uint16(data[2*i:])
			}
		}
		visit(units)
	}
	return h.stillThere(s)
}
