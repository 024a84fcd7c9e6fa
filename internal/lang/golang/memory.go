package golang

import (
	"encoding/binary"
	"io"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// memory reads a Go program as it is now.
type memory struct {
	arch    *regs.Arch
	process io.ReaderAt
	space   *symbols.Space
	image   *symbols.Image // the file that holds the runtime
	// file returns the image's bytes from addr on, as they are before relocation.
	file func(addr uint64) []byte
}

// read fills into. What a core leaves out because it never changed comes from the file.
func (m memory) read(addr uint64, into []byte) bool {
	if addr == 0 || int64(addr) < 0 {
		return false
	}
	n, _ := m.process.ReadAt(into, int64(addr))
	return n == len(into) || n+copy(into[n:], m.file(addr+uint64(n))) == len(into)
}

// bytes returns a range, up to maxSection of it; nil if it cannot be read.
func (m memory) bytes(s span) []byte {
	if s.hi <= s.lo {
		return nil
	}
	data := make([]byte, min(s.hi-s.lo, maxSection))
	if !m.read(s.lo, data) {
		return nil
	}
	return data
}

// word reads a pointer.
func (m memory) word(addr uint64) (uint64, bool) {
	var word [8]byte
	ok := m.read(addr, word[:m.arch.WordSize])
	return binary.LittleEndian.Uint64(word[:]), ok
}
