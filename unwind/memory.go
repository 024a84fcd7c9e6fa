package unwind

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/vmem"
)

// stackMemory reads frozen memory. It keeps the last range at hand, since
// nearly every read of a walk falls in it.
type stackMemory struct {
	frozen   vmem.Frozen
	wordSize int
	start    uint64
	window   []byte
}

func (m *stackMemory) word(addr uint64) (uint64, bool) {
	if at := addr - m.start; m.wordSize == 8 && at < uint64(len(m.window)) && len(m.window[at:]) >= 8 {
		return binary.LittleEndian.Uint64(m.window[at:]), true
	}
	return m.load(addr, m.wordSize)
}

func (m *stackMemory) load(addr uint64, size int) (value uint64, ok bool) {
	at := addr - m.start
	if at >= uint64(len(m.window)) || len(m.window[at:]) < size {
		m.start, m.window, at = addr, m.frozen.Bytes(addr), 0
	}
	held := m.window[at:]
	for i := range size {
		if len(held) == 0 { // the value straddles two ranges
			held = m.frozen.Bytes(addr + uint64(i))
			if len(held) == 0 {
				return 0, false
			}
		}
		value, held = value|uint64(held[0])<<(8*i), held[1:]
	}
	return value, true
}
