package elfview

import (
	"bytes"
	"debug/elf"
	"iter"
	"slices"
)

// A Table is a symbol table. A nil Table is empty.
type Table struct {
	entries, names []byte
	is64           bool

	// Only the dynamic table has these.
	gnuHash, sysvHash, versions []byte
}

// A Sym is an entry of a Table.
type Sym struct {
	Addr, Size uint64
	name       uint32
	section    elf.SectionIndex
	info       uint8
}

// Type is the kind of thing that the symbol names.
func (s Sym) Type() elf.SymType { return elf.ST_TYPE(s.info) }

// Bind is the symbol's linkage.
func (s Sym) Bind() elf.SymBind { return elf.ST_BIND(s.info) }

// Defined reports whether the symbol is a function or a variable of this file.
func (s Sym) Defined() bool {
	return s.section != elf.SHN_UNDEF && s.section != elf.SHN_ABS && s.name != 0 &&
		s.Type() != elf.STT_SECTION && s.Type() != elf.STT_FILE
}

// Symtab returns .symtab, or nil.
func (f *File) Symtab() *Table {
	s := f.Section(".symtab")
	if s == nil || uint64(s.link) >= uint64(len(f.sections)) {
		return nil
	}
	return &Table{entries: s.Raw, names: f.sections[s.link].Raw, is64: f.is64()}
}

// Len is the number of entries.
func (t *Table) Len() int {
	switch {
	case t == nil:
		return 0
	case t.is64:
		return len(t.entries) / elf.Sym64Size
	}
	return len(t.entries) / elf.Sym32Size
}

// Extent is the address and size of an entry, for a scan that needs no more of most.
func (t *Table) Extent(i int) (addr, size uint64) {
	if t.is64 {
		b := t.entries[i*elf.Sym64Size:][:elf.Sym64Size]
		return le.Uint64(b[8:]), le.Uint64(b[16:])
	}
	both := le.Uint64(t.entries[i*elf.Sym32Size+4:])
	return both & 0xffffffff, both >> 32
}

// At returns an entry.
func (t *Table) At(i int) Sym {
	var s Sym
	s.Addr, s.Size = t.Extent(i)
	if t.is64 {
		b := t.entries[i*elf.Sym64Size:]
		s.name, s.info, s.section = le.Uint32(b), b[4], elf.SectionIndex(le.Uint16(b[6:]))
	} else {
		b := t.entries[i*elf.Sym32Size:]
		s.name, s.info, s.section = le.Uint32(b), b[12], elf.SectionIndex(le.Uint16(b[14:]))
	}
	return s
}

// NameBytes is the size of the table's strings.
func (t *Table) NameBytes() int {
	if t == nil {
		return 0
	}
	return len(t.names)
}

// Name returns up to limit bytes of a symbol's name, with no version suffix. It points into the file.
func (t *Table) Name(s Sym, limit int) []byte {
	name, _, ends := bytes.Cut(slice(t.names, uint64(s.name), uint64(limit)), []byte{0})
	if !ends && len(name) < limit {
		return nil
	}
	if at := bytes.IndexByte(name, '@'); at > 0 {
		return name[:at]
	}
	return name
}

// Matching yields the entries whose names have one of these prefixes; with none, all.
func (t *Table) Matching(prefixes []string) iter.Seq[Sym] {
	return func(yield func(Sym) bool) {
		// Names are scattered. Fetching a batch in a tight loop lets the cache misses overlap.
		var batch [64]struct {
			Sym
			first byte
		}
		for start := 0; start < t.Len(); start += len(batch) {
			part := batch[:min(len(batch), t.Len()-start)]
			for i := range part {
				part[i].Sym, part[i].first = t.At(start+i), 0
			}
			for i := range part {
				if at := uint64(part[i].name); at < uint64(len(t.names)) {
					part[i].first = t.names[at]
				}
			}
			for i := range part {
				s := &part[i]
				matches := func(prefix string) bool {
					return prefix == "" || prefix[0] == s.first && string(slice(t.names, uint64(s.name), uint64(len(prefix)))) == prefix
				}
				if (len(prefixes) == 0 || slices.ContainsFunc(prefixes, matches)) && !yield(s.Sym) {
					return
				}
			}
		}
	}
}

// Lookup finds a defined symbol by name. It prefers a global one, in its default version.
func (t *Table) Lookup(name string) (found Sym, ok bool) {
	if t.Len() == 0 || name == "" {
		return Sym{}, false
	}
	consider := func(i int) (settled bool) {
		s := t.At(i)
		text := slice(t.names, uint64(s.name), uint64(len(name))+1)
		if len(text) <= len(name) || string(text[:len(name)]) != name || !s.Defined() || (text[len(name)] != 0 && text[len(name)] != '@') {
			return false
		}
		settled = s.Bind() != elf.STB_LOCAL && !t.superseded(i, uint64(s.name)+uint64(len(name)))
		if settled || !ok {
			found, ok = s, true
		}
		return settled
	}
	switch {
	case t.gnuHash != nil:
		t.gnuChain(name, consider)
	case t.sysvHash != nil:
		t.sysvChain(name, consider)
	case bytes.Contains(t.names, []byte(name)): // far quicker than a scan, and most probes miss
		for i := range t.Len() {
			if consider(i) {
				break
			}
		}
	}
	return found, ok
}

// superseded reports whether an entry is an old version, kept for old programs.
func (t *Table) superseded(i int, suffixOffset uint64) bool {
	if 2*i+2 <= len(t.versions) {
		return le.Uint16(t.versions[2*i:])&0x8000 != 0
	}
	suffix := cString(t.names, suffixOffset)
	return len(suffix) > 1 && suffix[1] != '@'
}
