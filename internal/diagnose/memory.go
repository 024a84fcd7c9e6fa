package diagnose

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/regs"
)

// memory reads the target, live or in a core.
type memory struct {
	reader io.ReaderAt
	arch   *regs.Arch
}

// bytes returns as many of size bytes as can be read.
func (m memory) bytes(addr uint64, size int) []byte {
	data := make([]byte, size)
	n, _ := m.reader.ReadAt(data, int64(addr))
	return data[:n]
}

// ints returns count 32-bit words, or nil.
func (m memory) ints(addr uint64, count int) []uint32 {
	data := m.bytes(addr, 4*count)
	if len(data) < 4*count {
		return nil
	}
	words := make([]uint32, count)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(data[4*i:])
	}
	return words
}

func (m memory) word(addr uint64) (uint64, bool) {
	data := m.bytes(addr, m.arch.WordSize)
	if len(data) < m.arch.WordSize {
		return 0, false
	}
	return m.arch.Word(data), true
}

// maxText bounds a path or a message that is read from the target.
const maxText = 4096

func (m memory) text(addr uint64) string {
	text, _, _ := bytes.Cut(m.bytes(addr, maxText+1), []byte{0})
	return printable.Cut(string(text), maxText)
}
