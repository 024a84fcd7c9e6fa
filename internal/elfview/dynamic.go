package elfview

import "debug/elf"

// Dynsym returns the dynamic symbols, or nil. It finds them as the loader does, without sections.
func (f *File) Dynsym() *Table {
	segment := f.Segment(elf.PT_DYNAMIC)
	if segment == nil {
		return nil
	}
	t := &Table{is64: f.is64()}
	var namesSize uint64
	w := f.WordSize()
	for entries := f.content(*segment); uint64(len(entries)) >= 2*w && f.word(entries) != 0; entries = entries[2*w:] {
		switch value := f.word(entries[w:]); elf.DynTag(f.word(entries)) {
		case elf.DT_SYMTAB:
			t.entries = f.pointee(value)
		case elf.DT_STRTAB:
			t.names = f.pointee(value)
		case elf.DT_STRSZ:
			namesSize = value
		case elf.DT_GNU_HASH:
			t.gnuHash = f.pointee(value)
		case elf.DT_HASH:
			t.sysvHash = f.pointee(value)
		case elf.DT_VERSYM:
			t.versions = f.pointee(value)
		}
	}
	t.names = slice(t.names, 0, namesSize)
	if s := f.Section(".dynsym"); s != nil {
		t.entries = slice(t.entries, 0, s.Size)
	} else {
		t.entries = slice(t.entries, 0, t.countByHash()*f.pick(elf.Sym32Size, elf.Sym64Size))
	}
	return t
}

// pointee follows a pointer of the dynamic section. In memory, glibc has added the bias to it; musl has not.
func (f *File) pointee(pointer uint64) []byte {
	if f.memory != nil && pointer >= f.memory.bias {
		if data := f.Bytes(pointer - f.memory.bias); data != nil {
			return data
		}
	}
	return f.Bytes(pointer)
}

// word32 returns an element of an array of 32-bit words, or zero past its end.
func word32(array []byte, index uint64) uint64 {
	if index >= uint64(len(array))/4 {
		return 0
	}
	return uint64(le.Uint32(array[4*index:]))
}

// gnuLayout splits DT_GNU_HASH. The chains start with that of symbol first.
func (t *Table) gnuLayout() (buckets, chains []byte, first uint64) {
	bloom := 4 * word32(t.gnuHash, 2)
	if t.is64 {
		bloom *= 2
	}
	size := 4 * word32(t.gnuHash, 0)
	return slice(t.gnuHash, 16+bloom, size), from(t.gnuHash, 16+bloom+size), word32(t.gnuHash, 1)
}

// countByHash returns the number of dynamic symbols, which only the hash tables imply.
func (t *Table) countByHash() uint64 {
	if t.sysvHash != nil {
		return word32(t.sysvHash, 1)
	}
	buckets, chains, first := t.gnuLayout()
	var last uint64
	for i := range uint64(len(buckets)) / 4 {
		last = max(last, word32(buckets, i))
	}
	if last < first {
		return first
	}
	for last-first < uint64(len(chains))/4 && word32(chains, last-first)&1 == 0 {
		last++
	}
	return last + 1
}

// gnuChain visits the entries whose hash is that of name, until visit returns true.
func (t *Table) gnuChain(name string, visit func(int) bool) {
	buckets, chains, first := t.gnuLayout()
	if len(buckets) < 4 {
		return
	}
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	for i := word32(buckets, uint64(hash)%uint64(len(buckets)/4)); i != 0 && i >= first && i < uint64(t.Len()); i++ {
		link := word32(chains, i-first)
		if (link|1 == uint64(hash|1) && visit(int(i))) || link&1 != 0 {
			return
		}
	}
}

// sysvChain is gnuChain for DT_HASH.
func (t *Table) sysvChain(name string, visit func(int) bool) {
	buckets := word32(t.sysvHash, 0)
	if buckets == 0 {
		return
	}
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	i := word32(t.sysvHash, 2+uint64(hash)%buckets)
	for steps := t.Len(); steps > 0 && i != 0 && i < uint64(t.Len()) && !visit(int(i)); steps-- {
		i = word32(t.sysvHash, 2+buckets+i)
	}
}
