package elfview

import (
	"debug/elf"
	"slices"
	"strings"
)

const (
	maxSections = 1 << 20
	// fewSections is how many are searched one by one. A linked file has a few dozen.
	fewSections = 256
)

// A Section is a section header with its content.
type Section struct {
	Type                  elf.SectionType
	Flags                 elf.SectionFlag
	Addr, Size, EntrySize uint64
	// Raw is the content as the file has it: perhaps compressed, perhaps cut short.
	Raw []byte

	name    []byte
	link    uint32
	content *Content
}

func (f *File) parseSections() {
	w := f.WordSize()
	size := 16 + 6*w
	offset := f.word(f.Data[24+2*w:])
	table := from(f.Data, offset)
	if offset == 0 || uint64(len(table)) < size {
		return
	}
	count, namesIndex := uint64(le.Uint16(f.Data[36+3*w:])), uint64(le.Uint16(f.Data[38+3*w:]))
	// Values too large for the file header are kept in the first section header.
	if count == 0 {
		count = f.word(table[8+3*w:])
	}
	if namesIndex == uint64(elf.SHN_XINDEX) {
		namesIndex = uint64(le.Uint32(table[8+4*w:]))
	}
	if count > min(uint64(len(table))/size, maxSections) || namesIndex >= count {
		return
	}
	raw := func(h []byte) []byte { return slice(f.Data, f.word(h[8+2*w:]), f.word(h[8+3*w:])) }
	names := raw(table[namesIndex*size:])
	f.sections = make([]Section, count)
	for i := range f.sections {
		h := table[uint64(i)*size:]
		s := Section{
			name: cString(slice(names, uint64(le.Uint32(h)), 256), 0), Type: elf.SectionType(le.Uint32(h[4:])),
			Flags: elf.SectionFlag(f.word(h[8:])), Addr: f.word(h[8+w:]), Size: f.word(h[8+3*w:]),
			link: le.Uint32(h[8+4*w:]), EntrySize: f.word(h[16+5*w:]),
		}
		if s.Type != elf.SHT_NOBITS {
			s.Raw = raw(h)
		}
		f.sections[i] = s
	}
	if count > fewSections {
		f.byName = map[string]int{}
		for i, s := range slices.Backward(f.sections) {
			if len(s.Raw) > 0 {
				f.byName[string(s.name)] = i
			}
		}
	}
}

// Section returns the section of this name, or nil if there is none with content.
func (f *File) Section(name string) *Section {
	candidates := f.sections
	if f.byName != nil {
		candidates = f.sections[f.byName[name]:][:1]
	}
	for i := range candidates {
		if s := &candidates[i]; string(s.name) == name && len(s.Raw) > 0 {
			return s
		}
	}
	if rest, ok := strings.CutPrefix(name, ".debug_"); ok {
		return f.Section(".zdebug_" + rest)
	}
	return nil
}

// IsCode reports whether vaddr is in an executable section or, with none or very many, segment.
func (f *File) IsCode(vaddr uint64) bool {
	if len(f.sections) == 0 || len(f.sections) > fewSections {
		return slices.ContainsFunc(f.Loads, func(s Segment) bool { return s.Flags&elf.PF_X != 0 && vaddr-s.Vaddr < s.MemSize })
	}
	for i := range f.sections {
		if s := &f.sections[i]; s.Flags&elf.SHF_EXECINSTR != 0 && vaddr-s.Addr < s.Size {
			return true
		}
	}
	return false
}

// CodeStart returns the lowest address of any code, or 0.
func (f *File) CodeStart() uint64 {
	var start uint64
	for i := range f.sections {
		if s := &f.sections[i]; s.Flags&elf.SHF_EXECINSTR != 0 && (start == 0 || s.Addr < start) {
			start = s.Addr
		}
	}
	return start
}
