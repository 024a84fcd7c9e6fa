package core

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/fpstack/fpstack/regs"
)

var le = binary.LittleEndian

// maxSegments is 16 times the kernel's usual limit on a process's mappings.
const maxSegments = 1 << 20

// A header is an ELF header with its program headers. debug/elf cannot read
// these alone: it wants the section table, which truncation takes first and
// which no mapping holds.
type header struct {
	arch     *regs.Arch
	kind     elf.Type
	entry    uint64
	table    uint64 // the file offset of the program headers
	programs []elf.ProgHeader
}

func parseHeader(data []byte) (*header, error) {
	if len(data) == 0 {
		return nil, errors.New("the file is empty; check ulimit -c and the free space where it was written")
	}
	if !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return nil, errors.New("not a core file: it is neither ELF nor ELF compressed with zstd or gzip")
	}
	if len(data) < 64 {
		return nil, errors.New("the file is truncated inside its ELF header")
	}
	if elf.Data(data[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, errors.New("unsupported architecture: only little-endian ones can be read")
	}
	arch, err := regs.ForELF(elf.Machine(le.Uint16(data[18:])), elf.Class(data[elf.EI_CLASS]))
	if err != nil {
		return nil, err
	}
	word := arch.WordSize
	h := &header{arch: arch, kind: elf.Type(le.Uint16(data[16:])), entry: arch.Word(data[24:]), table: arch.Word(data[24+word:])}
	size, count := uint64(8+6*word), uint64(le.Uint16(data[32+3*word:]))
	if first := slice(data, h.table, size); count == 0xffff && uint64(len(first)) == size {
		count = h.extendedCount(data, first)
	}
	if count > maxSegments {
		return nil, fmt.Errorf("%d segments are more than the limit of %d", count, maxSegments)
	}
	table := slice(data, h.table, count*size)
	if uint64(len(table)) < count*size {
		return nil, errors.New("the file is truncated inside its program headers")
	}
	h.programs = make([]elf.ProgHeader, count)
	for i := range h.programs {
		h.programs[i] = parseProgram(arch, table[uint64(i)*size:])
	}
	return h, nil
}

// extendedCount finds a number of segments that does not fit in e_phnum.
func (h *header) extendedCount(data, first []byte) uint64 {
	word := h.arch.WordSize
	sections := h.arch.Word(data[24+2*word:])
	if info := slice(data, sections+uint64(12+4*word), 4); len(info) == 4 {
		return uint64(le.Uint32(info))
	}
	// The section table is lost. The kernel puts the notes, its first segment, right after the program headers.
	return (parseProgram(h.arch, first).Off - h.table) / uint64(len(first))
}

func parseProgram(arch *regs.Arch, raw []byte) elf.ProgHeader {
	field := func(i int) uint64 { return arch.Word(raw[i*arch.WordSize:]) }
	flags := raw[4:]
	if arch.WordSize == 4 {
		flags = raw[24:]
	}
	return elf.ProgHeader{
		Type: elf.ProgType(le.Uint32(raw)), Flags: elf.ProgFlag(le.Uint32(flags)),
		Off: field(1), Vaddr: field(2), Filesz: field(4), Memsz: field(5),
	}
}

// find returns the first program header of a type, or nil.
func (h *header) find(kind elf.ProgType) *elf.ProgHeader {
	for i := range h.programs {
		if h.programs[i].Type == kind {
			return &h.programs[i]
		}
	}
	return nil
}
