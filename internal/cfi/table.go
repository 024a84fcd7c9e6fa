// Package cfi reads DWARF call frame information, from .eh_frame or .debug_frame.
//
// It is lazy: given the linker's search table, a lookup decodes one FDE and its
// CIE and nothing else. All addresses are the ELF file's own.
package cfi

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
)

// A Table finds the FDEs of one section.
type Table struct {
	section reader
	debug   bool // .debug_frame, whose entries point to each other differently
	cies    map[uint64]*cie

	// The linker's search table: pairs of 32-bit offsets from searchBase, to a
	// function and to its FDE. Without one, we index the section ourselves.
	search     []byte
	searchBase uint64
	index      []indexed
}

type indexed struct{ start, offset uint64 }

// FromHeader opens the .eh_frame that an .eh_frame_hdr points to, or returns nil.
// load gives the module's bytes from an address on.
func FromHeader(header []byte, vaddr uint64, wordSize int, load func(vaddr uint64) []byte) *Table {
	r := reader{data: header, vaddr: vaddr, wordSize: wordSize}
	version, frameEncoding, countEncoding, searchEncoding := r.byte(), r.byte(), r.byte(), r.byte()
	frames := r.pointer(frameEncoding)
	if version != 1 || r.bad {
		return nil
	}
	t := &Table{section: reader{data: load(frames), vaddr: frames, wordSize: wordSize}, cies: map[uint64]*cie{}}
	count := r.pointer(countEncoding)
	if searchEncoding == encodingDataRel|encodingSdata4 && count > 0 && count <= uint64(len(r.data)/8) {
		t.search, t.searchBase = r.take(8*count), vaddr
		return t
	}
	return t.indexed()
}

// FromEHFrame opens an .eh_frame that has no header.
func FromEHFrame(data []byte, vaddr uint64, wordSize int) *Table {
	t := &Table{section: reader{data: data, vaddr: vaddr, wordSize: wordSize}, cies: map[uint64]*cie{}}
	return t.indexed()
}

// FromDebugFrame opens a .debug_frame.
func FromDebugFrame(data []byte, wordSize int) *Table {
	t := &Table{section: reader{data: data, wordSize: wordSize}, debug: true, cies: map[uint64]*cie{}}
	return t.indexed()
}

func (t *Table) indexed() *Table {
	for offset := uint64(0); ; {
		e, ok := t.entryAt(offset)
		if !ok {
			break
		}
		// The linker leaves the FDEs of functions that it discards at address zero.
		if fde, ok := t.decodeFDE(e); ok && fde.Start != 0 && fde.End > fde.Start {
			t.index = append(t.index, indexed{fde.Start, offset})
		}
		offset = e.next
	}
	slices.SortFunc(t.index, func(a, b indexed) int { return cmp.Compare(a.start, b.start) })
	return t
}

func (t *Table) len() int { return len(t.index) + len(t.search)/8 }

func (t *Table) at(i int) indexed {
	if t.search == nil {
		return t.index[i]
	}
	field := func(at int) uint64 {
		return t.section.wrap(t.searchBase + uint64(int32(binary.LittleEndian.Uint32(t.search[at:]))))
	}
	return indexed{field(8 * i), field(8*i+4) - t.section.vaddr}
}

func (t *Table) fde(i int) (FDE, bool) {
	if i < 0 {
		return FDE{}, false
	}
	e, ok := t.entryAt(t.at(i).offset)
	if !ok {
		return FDE{}, false
	}
	return t.decodeFDE(e)
}

// after returns the position of the first FDE that starts above vaddr.
func (t *Table) after(vaddr uint64) int {
	return sort.Search(t.len(), func(i int) bool { return t.at(i).start > vaddr })
}

// Find returns the FDE that covers vaddr.
func (t *Table) Find(vaddr uint64) (FDE, bool) {
	fde, ok := t.fde(t.after(vaddr) - 1)
	return fde, ok && fde.Start <= vaddr && vaddr < fde.End
}

// Gap returns the range around vaddr that no FDE covers, given that none covers vaddr.
func (t *Table) Gap(vaddr uint64) (start, end uint64) {
	next, end := t.after(vaddr), ^uint64(0)
	if next < t.len() {
		end = t.at(next).start
	}
	if before, ok := t.fde(next - 1); ok && before.End <= vaddr {
		start = before.End
	}
	return start, end
}
