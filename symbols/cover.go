package symbols

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"sort"

	"github.com/fpstack/fpstack/internal/elfview"
)

const (
	// scansBeforeIndex is about how many scans of a table cost as much as sorting it.
	scansBeforeIndex = 16
	// maxOverlap bounds how many symbols before an address are asked whether they reach it.
	maxOverlap = 4096
)

// A symbolSet finds symbols by address: by scanning, and by an index once that pays.
type symbolSet struct {
	loaded        bool
	dynamic, full *elfview.Table
	scans         int
	index         []indexed
	labels        map[uint64]entry
}

// An entry is a symbol in its table, which is nil for no symbol.
type entry struct {
	table *elfview.Table
	elfview.Sym
}

// shownName cuts a name that is too long to demangle.
func (e entry) shownName() string {
	name := e.table.Name(e.Sym)
	return string(name[:min(len(name), maxMangled+1)])
}

type indexed struct {
	entry
	reach uint64 // the highest end of this symbol and all before it
}

func (s *symbolSet) all() [2]*elfview.Table { return [...]*elfview.Table{s.dynamic, s.full} }

func hasExtent(s elfview.Sym) bool {
	return s.Defined() && s.Addr+s.Size > s.Addr && s.Type() != elf.STT_TLS
}

// cover returns the best symbol around each of some sorted addresses.
func (s *symbolSet) cover(sorted []uint64) []entry {
	found := make([]entry, len(sorted))
	const manyAddresses = 1024
	if s.scans++; s.scans <= scansBeforeIndex && len(sorted) < manyAddresses {
		for _, table := range s.all() {
			s.scan(table, sorted, found)
		}
		return found
	}
	if s.index == nil {
		s.buildIndex()
	}
	for i, vaddr := range sorted {
		after := sort.Search(len(s.index), func(i int) bool { return s.index[i].Addr > vaddr })
		for j := after - 1; j >= max(0, after-maxOverlap) && s.index[j].reach > vaddr; j-- {
			if e := s.index[j].entry; vaddr-e.Addr < e.Size && s.better(e, found[i]) {
				found[i] = e
			}
		}
	}
	return found
}

func (s *symbolSet) scan(table *elfview.Table, sorted []uint64, found []entry) {
	lowest, highest := sorted[0], sorted[len(sorted)-1]
	for i := range table.Len() {
		addr, size := table.Extent(i)
		if addr > highest || addr+size <= lowest {
			continue
		}
		j, _ := slices.BinarySearch(sorted, addr)
		for ; j < len(sorted) && sorted[j]-addr < size; j++ {
			if e := (entry{table, table.At(i)}); hasExtent(e.Sym) && s.better(e, found[j]) {
				found[j] = e
			}
		}
	}
}

func (s *symbolSet) buildIndex() {
	s.index = make([]indexed, 0, s.dynamic.Len()+s.full.Len())
	for _, table := range s.all() {
		for i := range table.Len() {
			if sym := table.At(i); hasExtent(sym) {
				s.index = append(s.index, indexed{entry: entry{table, sym}})
			}
		}
	}
	slices.SortFunc(s.index, func(a, b indexed) int { return cmp.Compare(a.Addr, b.Addr) })
	var reach uint64
	for i := range s.index {
		reach = max(reach, s.index[i].Addr+s.index[i].Size)
		s.index[i].reach = reach
	}
}

// labelAt returns a function of no size that starts exactly at vaddr, as a signal trampoline does.
// Where it ends is not known, so it names no other address.
func (s *symbolSet) labelAt(vaddr uint64) entry {
	if s.labels == nil {
		s.labels = map[uint64]entry{}
		for _, table := range s.all() {
			for i := range table.Len() {
				if addr, size := table.Extent(i); size == 0 {
					if e := (entry{table, table.At(i)}); e.Defined() && e.Type() == elf.STT_FUNC && s.better(e, s.labels[addr]) {
						s.labels[addr] = e
					}
				}
			}
		}
	}
	return s.labels[vaddr]
}

// better prefers the innermost of nested symbols, and among aliases the public name.
func (s *symbolSet) better(a, b entry) bool {
	if b.table == nil || a.Addr != b.Addr {
		return b.table == nil || a.Addr > b.Addr
	}
	nameA, nameB := a.table.Name(a.Sym), b.table.Name(b.Sym)
	return cmp.Or(
		cmp.Compare(a.Size, b.Size),
		cmp.Compare(isResolver(b), isResolver(a)),
		cmp.Compare(s.obscurity(a, nameA), s.obscurity(b, nameB)),
		cmp.Compare(len(nameA), len(nameB)),
		bytes.Compare(nameA, nameB),
	) < 0
}

// isResolver is 1 for an IFUNC, whose name is the one that programs call.
func isResolver(e entry) int {
	if e.Type() == elf.STT_GNU_IFUNC {
		return 1
	}
	return 0
}

// obscurity is low for a name that programs call: few underscores, exported, global.
func (s *symbolSet) obscurity(e entry, name []byte) int {
	score := 4 * (len(name) - len(bytes.TrimLeft(name, "_")))
	switch {
	case e.table == s.dynamic && e.Bind() == elf.STB_GLOBAL:
	case e.table == s.dynamic: // a weak alias, as bcmp is of memcmp
		score++
	case e.Bind() != elf.STB_LOCAL:
		score += 2
	default:
		score += 3
	}
	return score
}
