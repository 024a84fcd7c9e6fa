package elfview

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"

	"github.com/fpstack/fpstack/regs"
)

const (
	headerSize = 64
	// MaxSegments is 16 times the kernel's usual limit on a process's mappings.
	MaxSegments = 1 << 20
)

// ErrNotELF is the error for data that does not start as an ELF file does.
var ErrNotELF = errors.New("not an ELF file")

// A Header is an ELF header with its program headers. debug/elf cannot read these alone:
// it wants the section table, which truncation takes first and which no mapping holds.
type Header struct {
	Type           elf.Type
	Machine        elf.Machine
	Class          elf.Class
	Entry          uint64
	Programs       []Segment
	ProgramsOffset uint64
}

// A Segment is a program header.
type Segment struct {
	Type                             elf.ProgType
	Flags                            elf.ProgFlag
	Offset, Vaddr, FileSize, MemSize uint64
	align                            uint64
}

// ParseHeader reads the headers at the start of data.
func ParseHeader(data []byte) (*Header, error) {
	return parseHeader(func(offset, size uint64) []byte { return slice(data, offset, size) })
}

func parseHeader(read func(offset, size uint64) []byte) (*Header, error) {
	raw := read(0, headerSize)
	switch {
	case !bytes.HasPrefix(raw, []byte(elf.ELFMAG)):
		return nil, ErrNotELF
	case len(raw) < headerSize:
		return nil, errors.New("the file is truncated inside its ELF header")
	case elf.Data(raw[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return nil, errors.New("unsupported architecture: only little-endian ones can be read")
	}
	h := &Header{Type: elf.Type(le.Uint16(raw[16:])), Machine: elf.Machine(le.Uint16(raw[18:])), Class: elf.Class(raw[elf.EI_CLASS])}
	w, size := h.WordSize(), h.programSize()
	h.Entry, h.ProgramsOffset = h.word(raw[24:]), h.word(raw[24+w:])
	count := uint64(le.Uint16(raw[32+3*w:]))
	if count == 0xffff && h.Type == elf.ET_CORE {
		count = h.extendedCount(read, h.word(raw[24+2*w:]))
	}
	if count > MaxSegments {
		return nil, fmt.Errorf("%d segments are more than the limit of %d", count, MaxSegments)
	}
	table := read(h.ProgramsOffset, count*size)
	if uint64(len(table)) < count*size {
		return nil, errors.New("the file is truncated inside its program headers")
	}
	h.Programs = make([]Segment, count)
	for i := range h.Programs {
		p := table[uint64(i)*size:]
		h.Programs[i] = Segment{
			Type: elf.ProgType(le.Uint32(p)), Flags: elf.ProgFlag(le.Uint32(p[h.pick(24, 4):])),
			Offset: h.word(p[w:]), Vaddr: h.word(p[2*w:]),
			FileSize: h.word(p[4*w:]), MemSize: h.word(p[5*w:]), align: h.word(p[size-w:]),
		}
	}
	return h, nil
}

// extendedCount finds a number of segments that does not fit in e_phnum.
func (h *Header) extendedCount(read func(offset, size uint64) []byte, sections uint64) uint64 {
	w := h.WordSize()
	if info := read(sections+12+4*w, 4); len(info) == 4 {
		return uint64(le.Uint32(info))
	}
	// The section table is lost. The kernel puts the notes, its first segment, right after the program headers.
	if notes := read(h.ProgramsOffset+w, w); uint64(len(notes)) == w {
		return (h.word(notes) - h.ProgramsOffset) / h.programSize()
	}
	return 0xffff
}

// Arch returns the architecture of the file's code.
func (h *Header) Arch() (*regs.Arch, error) { return regs.ForELF(h.Machine, h.Class) }

// Segment returns the first program header of a type, or nil.
func (h *Header) Segment(kind elf.ProgType) *Segment {
	for i := range h.Programs {
		if h.Programs[i].Type == kind {
			return &h.Programs[i]
		}
	}
	return nil
}

// WordSize is the size of an address, in bytes.
func (h *Header) WordSize() uint64 { return h.pick(4, 8) }

func (h *Header) is64() bool { return h.Class == elf.ELFCLASS64 }

func (h *Header) programSize() uint64 { return 8 + 6*h.WordSize() }

func (h *Header) pick(for32, for64 uint64) uint64 {
	if h.is64() {
		return for64
	}
	return for32
}

func (h *Header) word(b []byte) uint64 {
	if h.is64() {
		return le.Uint64(b)
	}
	return uint64(le.Uint32(b))
}
