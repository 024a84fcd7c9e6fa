// Package remote reads typed values from a target's memory, live or in a core.
//
// Every read reports failure in one way, with a false second result: a zero is
// never mistaken for one. What a read returns is the caller's to keep, unless the reader says otherwise.
package remote

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/regs"
)

// MaxRead bounds one read, since sizes come from the target.
const MaxRead = 1 << 30

// MaxView is the most that a [Cache] views without allocating.
const MaxView = 16 << 10

// A Reader reads one target. It is not safe for concurrent use.
type Reader struct {
	arch   *regs.Arch
	source source
}

// A source returns as many of size bytes as it has. They are valid until its next call, unless keep is set.
type source interface {
	fetch(addr uint64, size int, keep bool) []byte
}

// New returns a reader of memory as it is at each read.
func New(memory io.ReaderAt, arch *regs.Arch) Reader {
	return Reader{arch, &direct{memory: memory}}
}

// Arch returns the target's architecture.
func (r Reader) Arch() *regs.Arch { return r.arch }

func (r Reader) fetch(addr, size uint64, keep bool) []byte {
	if size > MaxRead || int64(addr) < 0 || int64(addr+size) < 0 {
		return nil
	}
	return r.source.fetch(addr, int(size), keep)
}

// Bytes reads exactly size bytes.
func (r Reader) Bytes(addr, size uint64) ([]byte, bool) {
	data := r.fetch(addr, size, true)
	if uint64(len(data)) < size {
		return nil, false
	}
	return data, true
}

// Prefix reads as many of size bytes as there are.
func (r Reader) Prefix(addr, size uint64) []byte { return r.fetch(addr, size, true) }

// Struct reads a structure whole, so that its fields are of one moment and cost one read.
func (r Reader) Struct(addr, size uint64) (Struct, bool) {
	data, ok := r.Bytes(addr, size)
	return Struct{data, r.arch}, ok
}

// View is Struct for a result that is needed only until the next read.
func (r Reader) View(addr, size uint64) (Struct, bool) {
	data := r.fetch(addr, size, false)
	return Struct{data, r.arch}, uint64(len(data)) == size
}

// Uint reads an unsigned integer of up to eight bytes.
func (r Reader) Uint(addr uint64, size int) (uint64, bool) {
	data := r.fetch(addr, uint64(size), false)
	if len(data) < size {
		return 0, false
	}
	return Struct{Data: data}.Uint(0, size), true
}

// Word reads a pointer, or an integer of that size.
func (r Reader) Word(addr uint64) (uint64, bool) { return r.Uint(addr, r.arch.WordSize) }

// Uint32 reads four bytes.
func (r Reader) Uint32(addr uint64) (uint32, bool) {
	value, ok := r.Uint(addr, 4)
	return uint32(value), ok
}

// Follow reads the pointer at addr plus the first offset, then the one at that plus
// the next, and so on. It fails if any of them, the last too, is null.
func (r Reader) Follow(addr uint64, offsets ...uint64) (uint64, bool) {
	for _, offset := range offsets {
		next, ok := r.Word(addr + offset)
		if !ok || next == 0 {
			return 0, false
		}
		addr = next
	}
	return addr, true
}

// CString reads text up to a zero byte. Beyond limit bytes it is cut, with a mark.
func (r Reader) CString(addr uint64, limit int) (string, bool) {
	data := r.fetch(addr, uint64(limit)+1, false)
	text, _, ended := bytes.Cut(data, []byte{0})
	if !ended && len(data) <= limit {
		return "", false
	}
	return printable.Cut(string(text), limit), true
}

// A Struct is bytes that were read together. An offset outside them is the caller's fault, and panics.
type Struct struct {
	Data []byte
	Arch *regs.Arch
}

// Uint returns an unsigned field of up to eight bytes.
func (s Struct) Uint(offset uint64, size int) (value uint64) {
	if size == 8 {
		return binary.LittleEndian.Uint64(s.Data[offset:])
	}
	for i, b := range s.Data[offset : offset+uint64(size)] {
		value |= uint64(b) << (8 * i)
	}
	return value
}

// Word returns a pointer, or an integer of that size.
func (s Struct) Word(offset uint64) uint64 { return s.Arch.Word(s.Data[offset:]) }

// Uint32 returns four bytes.
func (s Struct) Uint32(offset uint64) uint32 { return uint32(s.Uint(offset, 4)) }

// direct makes a system call for each read.
type direct struct {
	memory  io.ReaderAt
	scratch [8]byte
}

func (d *direct) fetch(addr uint64, size int, keep bool) []byte {
	if keep || size > len(d.scratch) {
		return readAt(d.memory, addr, size)
	}
	n, _ := d.memory.ReadAt(d.scratch[:size], int64(addr)) // the count is the report
	return d.scratch[:n]
}

func readAt(memory io.ReaderAt, addr uint64, size int) []byte {
	// A size that was read as it changed can be huge, and is not worth making room for.
	const large = 1 << 20
	if size > large {
		if n, _ := memory.ReadAt(make([]byte, 1), int64(addr)+int64(size)-1); n == 0 {
			size = large
		}
	}
	data := make([]byte, size)
	n, _ := memory.ReadAt(data, int64(addr))
	return data[:n]
}
