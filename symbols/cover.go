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
	// maxCompared is how much of two aliases' names decides between them.
	maxCompared = 512
)

// A symbolSet finds symbols by address: by scanning, and by an index once that pays.
type symbolSet struct {
	loaded        bool
	dynamic, full *elfview.Table
	scans         int
	index         []interval
	labels        []entry // by address; nil until they are needed
}

// An entry is a symbol in its table, which is nil for no symbol.
type entry struct {
	table *elfview.Table
	elfview.Sym
}

// name cuts one that is too long to demangle.
func (e entry) name() string { return string(e.table.Name(e.Sym, maxMangled+1)) }

func (e entry) end() uint64 { return e.Addr + e.Size }

// An interval is the addresses from start up to the next interval, with their best symbol.
type interval struct {
	start uint64
	entry
}

func (s *symbolSet) all() [2]*elfview.Table { return [...]*elfview.Table{s.dynamic, s.full} }

func hasExtent(s elfview.Sym) bool {
	return s.Defined() && s.Addr+s.Size > s.Addr && s.Type() != elf.STT_TLS
}

// cover returns the best symbol around each of some sorted addresses.
func (s *symbolSet) cover(sorted []uint64) []entry {
	found := make([]entry, len(sorted))
	if s.index == nil {
		const manyAddresses = 1024
		s.scans++
		if s.scans <= scansBeforeIndex && len(sorted) < manyAddresses && s.scan(s.dynamic, sorted, found) && s.scan(s.full, sorted, found) {
			return found
		}
		s.buildIndex()
	}
	for i, vaddr := range sorted {
		found[i] = s.index[sort.Search(len(s.index), func(i int) bool { return s.index[i].start > vaddr })-1].entry
	}
	return found
}

// scan gives up, and reports false, if so many symbols overlap that the index is quicker.
func (s *symbolSet) scan(table *elfview.Table, sorted []uint64, found []entry) bool {
	const usualAliases = 16
	lowest, highest, budget := sorted[0], sorted[len(sorted)-1], table.Len()+usualAliases*len(sorted)
	for i := range table.Len() {
		addr, size := table.Extent(i)
		if addr > highest || addr+size <= lowest {
			continue
		}
		j, _ := slices.BinarySearch(sorted, addr)
		for ; j < len(sorted) && sorted[j]-addr < size; j++ {
			budget--
			if budget < 0 {
				return false
			}
			if e := (entry{table, table.At(i)}); hasExtent(e.Sym) && s.better(e, found[j]) {
				found[j] = e
			}
		}
	}
	return true
}

// buildIndex divides all addresses into intervals, so that a lookup costs the same however symbols overlap.
func (s *symbolSet) buildIndex() {
	symbols := s.outermostFirst()
	index := append(make([]interval, 0, 2*len(symbols)+1), interval{})
	open := []entry{{}} // the symbols around the current address, innermost last
	closeUpTo := func(addr uint64) {
		for len(open) > 1 && open[len(open)-1].end() <= addr {
			end := open[len(open)-1].end()
			for len(open) > 1 && open[len(open)-1].end() <= end {
				open = open[:len(open)-1]
			}
			index = append(index, interval{end, open[len(open)-1]})
		}
	}
	for _, e := range symbols {
		closeUpTo(e.Addr)
		if s.better(e, open[len(open)-1]) {
			open, index = append(open, e), append(index, interval{e.Addr, e})
		}
	}
	closeUpTo(^uint64(0))
	s.index = index
}

func (s *symbolSet) outermostFirst() []entry {
	symbols := make([]entry, 0, s.dynamic.Len()+s.full.Len())
	for _, table := range s.all() {
		for i := range table.Len() {
			if sym := table.At(i); hasExtent(sym) {
				symbols = append(symbols, entry{table, sym})
			}
		}
	}
	slices.SortFunc(symbols, func(a, b entry) int { return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(b.Size, a.Size)) })
	return symbols
}

// better prefers the innermost of nested symbols, and among aliases the public name.
func (s *symbolSet) better(a, b entry) bool {
	if b.table == nil || a.Addr != b.Addr {
		return b.table == nil || a.Addr > b.Addr
	}
	nameA, nameB := a.table.Name(a.Sym, maxCompared), b.table.Name(b.Sym, maxCompared)
	return cmp.Or(
		cmp.Compare(a.Size, b.Size),
		cmp.Compare(isResolver(b), isResolver(a)),
		cmp.Compare(s.aliasRank(a, nameA), s.aliasRank(b, nameB)),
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

// aliasRank is low for a name that programs call: few underscores, exported, global.
func (s *symbolSet) aliasRank(e entry, name []byte) int {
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
