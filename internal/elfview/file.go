// Package elfview reads little-endian ELF32 and ELF64 in place, from a mapped
// file or from a process's memory. It copies little, and trusts nothing.
package elfview

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
)

// maxName bounds a string from the file. Mangled names reach tens of kilobytes.
const maxName = 1 << 18

var le = binary.LittleEndian

// ErrNotELF is the error for data that does not start as a little-endian ELF file does.
var ErrNotELF = errors.New("not a little-endian ELF file")

// A File is an ELF file, or as much of one as is loaded in a process.
type File struct {
	Machine elf.Machine
	Entry   uint64
	Is64    bool
	Loads   []Segment
	// Data is the whole file; nil if it is read from memory.
	Data []byte
	// Mapped is set by whoever knows that Data is a mapping of a file, whose pages can be given back.
	Mapped bool

	headers  []byte // the file header, then the program headers
	others   []Segment
	sections []Section
	byName   map[string]int // nil if the sections are few
	memory   *memory
}

// A Segment is a program header.
type Segment struct {
	Type                             elf.ProgType
	Flags                            elf.ProgFlag
	Offset, Vaddr, FileSize, MemSize uint64
	align                            uint64
}

// Parse reads the headers of a whole file. Damaged section headers count as absent.
func Parse(data []byte) (*File, error) {
	f, err := parseHeaders(func(offset, size uint64) []byte { return slice(data, offset, size) })
	if err != nil {
		return nil, err
	}
	f.Data = data
	f.parseSections()
	return f, nil
}

func parseHeaders(read func(offset, size uint64) []byte) (*File, error) {
	header := read(0, 64)
	if len(header) < 64 || string(header[:4]) != elf.ELFMAG || elf.Data(header[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, ErrNotELF
	}
	f := &File{Machine: elf.Machine(le.Uint16(header[18:])), Is64: elf.Class(header[elf.EI_CLASS]) == elf.ELFCLASS64}
	w := f.WordSize()
	f.Entry = f.word(header[24:])
	size, count := 8+6*w, uint64(le.Uint16(header[32+3*w:]))
	table := read(f.word(header[24+w:]), size*count)
	if uint64(len(table)) != size*count {
		return nil, errors.New("its program headers are cut short")
	}
	f.headers = append(bytes.Clone(header), table...)
	for ; len(table) > 0; table = table[size:] {
		s := Segment{
			Type: elf.ProgType(le.Uint32(table)), Flags: elf.ProgFlag(le.Uint32(table[f.pick(24, 4):])),
			Offset: f.word(table[w:]), Vaddr: f.word(table[2*w:]),
			FileSize: f.word(table[4*w:]), MemSize: f.word(table[5*w:]), align: f.word(table[size-w:]),
		}
		if s.Type != elf.PT_LOAD {
			f.others = append(f.others, s)
		} else if s.Vaddr+s.MemSize > s.Vaddr && len(f.Loads) < maxLoads {
			f.Loads = append(f.Loads, s)
		}
	}
	return f, nil
}

const maxLoads = 256

// WordSize is the size of an address, in bytes.
func (f *File) WordSize() uint64 { return f.pick(4, 8) }

func (f *File) pick(for32, for64 uint64) uint64 {
	if f.Is64 {
		return for64
	}
	return for32
}

func (f *File) word(b []byte) uint64 {
	if f.Is64 {
		return le.Uint64(b)
	}
	return uint64(le.Uint32(b))
}

// SameHeaders reports whether two files have the same entry point and program headers.
func (f *File) SameHeaders(other *File) bool {
	return f.Entry == other.Entry && bytes.Equal(f.headers[64:], other.headers[64:])
}

// HeaderChanged reports whether a mapped file has been rewritten since Parse.
func (f *File) HeaderChanged() bool {
	return f.Data != nil && !bytes.Equal(f.Data[:64], f.headers[:64])
}

// Segment finds a program header other than PT_LOAD.
func (f *File) Segment(kind elf.ProgType) (Segment, bool) {
	for _, s := range f.others {
		if s.Type == kind {
			return s, true
		}
	}
	return Segment{}, false
}

// Bytes returns the loaded content from vaddr to the end of its segment.
func (f *File) Bytes(vaddr uint64) []byte {
	for i, s := range f.Loads {
		if vaddr-s.Vaddr >= s.FileSize {
			continue
		}
		if f.memory != nil {
			return from(f.memory.segment(i, s), vaddr-s.Vaddr)
		}
		return from(slice(f.Data, s.Offset, s.FileSize), vaddr-s.Vaddr)
	}
	return nil
}

// content returns a small segment without loading the one around it.
func (f *File) content(s Segment) []byte {
	size := min(s.FileSize, 1<<16)
	if f.memory != nil {
		return f.memory.read(s.Vaddr, size)
	}
	return slice(f.Data, s.Offset, size)
}

// BuildID returns the GNU build ID in hex, or "".
func (f *File) BuildID() string {
	// In a debug file only the section headers are sure to be right.
	if s := f.Section(".note.gnu.build-id"); s != nil {
		if id := buildIDIn(s.Raw, 4); id != "" {
			return id
		}
	}
	for _, s := range f.others[:min(len(f.others), maxLoads)] {
		if s.Type == elf.PT_NOTE {
			if id := buildIDIn(f.content(s), s.align); id != "" {
				return id
			}
		}
	}
	return ""
}

func buildIDIn(notes []byte, align uint64) string {
	const ntGNUBuildID, maxID = 3, 64
	if align != 8 {
		align = 4
	}
	for len(notes) >= 12 {
		nameSize, size := uint64(le.Uint32(notes)), uint64(le.Uint32(notes[4:]))
		start := (12 + nameSize + align - 1) &^ (align - 1)
		if le.Uint32(notes[8:]) == ntGNUBuildID && string(slice(notes, 12, nameSize)) == "GNU\x00" && size >= 2 && size <= maxID {
			return hex.EncodeToString(slice(notes, start, size))
		}
		notes = from(notes, (start+size+align-1)&^(align-1))
	}
	return ""
}

// slice returns as much of a range as exists.
func slice(data []byte, offset, size uint64) []byte {
	data = from(data, offset)
	size = min(size, uint64(len(data)))
	return data[:size:size]
}

func from(data []byte, offset uint64) []byte {
	if offset >= uint64(len(data)) {
		return nil
	}
	return data[offset:]
}

// cString returns the string at an offset, or nothing if it does not end in time.
func cString(data []byte, offset uint64) []byte {
	data = slice(data, offset, maxName)
	return data[:max(bytes.IndexByte(data, 0), 0)]
}
