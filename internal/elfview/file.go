// Package elfview reads little-endian ELF32 and ELF64 in place, from a mapped
// file or from a process's memory. It copies little, and trusts nothing.
package elfview

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"slices"
)

// maxName bounds a string from the file. Mangled names reach tens of kilobytes.
const maxName = 1 << 18

var le = binary.LittleEndian

// A File is an ELF file, or as much of one as is loaded in a process.
type File struct {
	Header
	Loads []Segment
	// Data is the whole file; nil if it is read from memory.
	Data []byte
	// Mapped is set by whoever knows that Data is a mapping of a file, whose pages can be given back.
	Mapped bool

	headers  []byte // a copy of the file header, then the program headers
	sections []Section
	byName   map[string]int // nil if the sections are few
	memory   *memory
}

// Parse reads the headers of a whole file. Damaged section headers count as absent.
func Parse(data []byte) (*File, error) {
	f, err := newFile(func(offset, size uint64) []byte { return slice(data, offset, size) })
	if err != nil {
		return nil, err
	}
	f.Data = data
	f.parseSections()
	return f, nil
}

func newFile(read func(offset, size uint64) []byte) (*File, error) {
	h, err := parseHeader(read)
	if err != nil {
		return nil, err
	}
	f := &File{Header: *h}
	f.headers = slices.Concat(read(0, headerSize), read(h.ProgramsOffset, h.programSize()*uint64(len(h.Programs))))
	if len(f.headers) < headerSize {
		return nil, ErrNotELF
	}
	for _, s := range h.Programs {
		if s.Type == elf.PT_LOAD && s.Vaddr+s.MemSize > s.Vaddr && len(f.Loads) < maxLoads {
			f.Loads = append(f.Loads, s)
		}
	}
	return f, nil
}

const maxLoads = 256

// SameHeaders reports whether two files have the same entry point and program headers.
func (f *File) SameHeaders(other *File) bool {
	return f.Entry == other.Entry && bytes.Equal(f.headers[headerSize:], other.headers[headerSize:])
}

// HeaderChanged reports whether a mapped file has been rewritten since Parse.
func (f *File) HeaderChanged() bool {
	return f.Data != nil && !bytes.Equal(f.Data[:headerSize], f.headers[:headerSize])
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
	for _, s := range f.Programs[:min(len(f.Programs), 2*maxLoads)] {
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
