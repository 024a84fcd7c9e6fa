package elfview

import (
	"bytes"
	"cmp"
	"debug/elf"
)

// A Stub is an entry of a procedure linkage table, which jumps to a function that the loader finds.
type Stub struct {
	Symbol   int    // in the dynamic table, or 0
	Resolver uint64 // if there is no symbol, the IFUNC that chooses the function
}

// StubAt decodes the stub around vaddr, if there is one. It needs section headers.
func (f *File) StubAt(vaddr uint64) (Stub, bool) {
	for _, name := range [...]string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		s := f.Section(name)
		if s == nil || vaddr-s.Addr >= uint64(len(s.Raw)) {
			continue
		}
		switch f.Machine {
		case elf.EM_X86_64, elf.EM_386:
			return f.stubOfSlot(f.x86Slot(s, vaddr-s.Addr))
		case elf.EM_AARCH64:
			return f.stubOfSlot(arm64Slot(s, vaddr-s.Addr))
		case elf.EM_LOONGARCH:
			return f.stubOfSlot(loong64Slot(s, vaddr-s.Addr))
		}
	}
	return Stub{}, false
}

// x86Slot returns the address of the pointer that a stub jumps through, or 0.
func (f *File) x86Slot(s *Section, offset uint64) uint64 {
	size := uint64(16)
	if string(slice(s.Raw, 6, 2)) == "\x66\x90" || s.EntrySize == 8 { // a jump and a nop: nothing is bound lazily
		size = 8
	}
	start := offset &^ (size - 1)
	code := slice(s.Raw, start, size)
	rest := trimEndbr(code)
	// mold first loads the relocation's index: mov $n, %r11d or %ecx.
	for _, mov := range [...]string{"\x41\xbb", "\xb9"} {
		if bytes.HasPrefix(rest, []byte(mov)) {
			rest = from(rest, uint64(len(mov))+4)
		}
	}
	rest = bytes.TrimPrefix(rest, []byte("\xf2")) // bnd
	rest = bytes.TrimPrefix(rest, []byte("\x4c")) // the REX prefix of a retpoline's mov slot(%rip), %r11
	if len(rest) < 6 {
		return 0
	}
	if rest[0] == 0x68 { // push: the lazy half of a stub in .plt.sec gives its relocation
		index, table := uint64(le.Uint32(rest[1:])), f.Section(".rela.plt")
		if f.Machine == elf.EM_386 {
			index, table = index/8, f.Section(".rel.plt")
		}
		if table == nil || index >= uint64(len(table.Raw))/f.relocationSize(table) {
			return 0
		}
		return f.word(table.Raw[index*f.relocationSize(table):])
	}
	operand := uint64(int32(le.Uint32(rest[2:])))
	switch jump := string(rest[:2]); {
	case (jump == "\xff\x25" || jump == "\x8b\x1d") && f.Machine == elf.EM_X86_64:
		return s.Addr + start + uint64(len(code)-len(rest)) + 6 + operand
	case jump == "\xff\x25":
		return uint64(uint32(operand))
	case jump == "\xff\xa3": // relative to ebx
		return f.i386Base() + operand
	}
	return 0
}

func trimEndbr(code []byte) []byte {
	if bytes.HasPrefix(code, []byte("\xf3\x0f\x1e")) {
		return from(code, 4)
	}
	return code
}

// i386Base returns what ebx holds in a stub.
func (f *File) i386Base() uint64 {
	got := cmp.Or(f.Section(".got.plt"), f.Section(".got"))
	if got == nil {
		return 0
	}
	// mold may count from .got instead. Its first stub tells: push %ecx; lea .got.plt+4(%ebx), %ecx.
	if plt := f.Section(".plt"); plt != nil {
		if rest, ok := bytes.CutPrefix(trimEndbr(plt.Raw), []byte("\x51\x8d\x8b")); ok && len(rest) >= 4 {
			return got.Addr + 4 - uint64(int32(le.Uint32(rest)))
		}
	}
	return got.Addr
}

// arm64Slot looks back for "adrp x16; ldr x17, [x16, #n]". A stub may open with "bti c".
func arm64Slot(s *Section, offset uint64) uint64 {
	const btiC, longest = 0xd503245f, 6
	at := offset / 4
	if word32(s.Raw, at) == btiC {
		at++
	}
	for range longest {
		adrp, ldr := word32(s.Raw, at), word32(s.Raw, at+1)
		if adrp&0x9f00001f == 0x90000010 && ldr&0xffc003ff == 0xf9400211 {
			pages := int64(adrp>>5&0x7ffff<<2|adrp>>29&3) << 43 >> 43
			return (s.Addr+4*at)&^0xfff + uint64(pages<<12) + ldr>>10&0xfff*8
		}
		at--
	}
	return 0
}

// loong64Slot decodes "pcaddu12i $t3, hi; ld.d $t3, $t3, lo".
func loong64Slot(s *Section, offset uint64) uint64 {
	start := offset &^ 15
	high, low := word32(s.Raw, start/4), word32(s.Raw, start/4+1)
	if high&0xfe00001f != 0x1c00000f || low&0xffc003ff != 0x28c001ef {
		return 0
	}
	return s.Addr + start + uint64(int64(high>>5)<<44>>32) + uint64(int64(low>>10)<<52>>52)
}

func (f *File) relocationSize(table *Section) uint64 {
	if table.Type == elf.SHT_REL {
		return 2 * f.WordSize()
	}
	return 3 * f.WordSize()
}

func (f *File) stubOfSlot(slot uint64) (Stub, bool) {
	w := f.WordSize()
	for _, name := range [...]string{".rela.plt", ".rel.plt", ".rela.iplt", ".rel.iplt", ".rela.dyn", ".rel.dyn"} {
		table := f.Section(name)
		if table == nil || slot == 0 {
			continue
		}
		size := f.relocationSize(table)
		for entries := table.Raw; uint64(len(entries)) >= size; entries = entries[size:] {
			if f.word(entries) != slot {
				continue
			}
			stub, addend := Stub{Symbol: int(f.word(entries[w:]) >> f.pick(8, 32))}, entries[2*w:size]
			if len(addend) == 0 {
				addend = f.Bytes(slot)
			}
			if stub.Symbol == 0 && uint64(len(addend)) >= w {
				stub.Resolver = f.word(addend)
			}
			return stub, true
		}
	}
	return Stub{}, false
}
