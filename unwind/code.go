package unwind

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/symbols"
)

// moduleCode is a module as instruction analysis sees it: a [flow.Code].
type moduleCode struct {
	*module
	functions []symbols.Symbol  // by address; nil until code without CFI is met
	entries   map[string]uint64 // of functions, by name; nil until a cold part is met
	imports   map[uint64]uint64 // the dynamic symbol of each word that the loader binds
	got       uint64
}

// Function prefers call frame information, which costs no search of a symbol table.
func (c *moduleCode) Function(addr uint64) flow.Extent {
	fde, ok := c.findFDE(addr)
	if !ok {
		return c.functionBySymbol(addr)
	}
	f := flow.Extent{Start: fde.Start, End: fde.End, Known: true}
	// A part that was moved out of line begins with its function's frame in place.
	row, err := fde.Row(fde.Start)
	if empty := emptyFrame(c.arch).CFA; err == nil && row.CFA.Kind == cfi.Value && row.CFA.Base == empty.Base && row.CFA.Offset == empty.Offset {
		f.Entry = f.Start
	}
	return f
}

func (c *moduleCode) functionBySymbol(addr uint64) flow.Extent {
	if c.functions == nil {
		c.listFunctions()
	}
	var gap flow.Extent
	gap.Start, gap.End = c.Span()
	next := sort.Search(len(c.functions), func(i int) bool { return c.functions[i].Addr > addr })
	if next > 0 {
		f := c.functions[next-1]
		if addr-f.Addr < f.Size {
			return flow.Extent{Start: f.Addr, End: f.Addr + f.Size, Known: true, Entry: c.entryOf(f)}
		}
		gap.Start = max(gap.Start, f.Addr+f.Size)
		if f.Size == 0 {
			gap.Entry = f.Addr
		}
	}
	if next < len(c.functions) {
		gap.End = min(gap.End, c.functions[next].Addr)
	}
	for _, table := range [...]*cfi.Table{c.ehFrame, c.debugFrame} {
		start, end := table.Gap(addr)
		gap.Start, gap.End = max(gap.Start, start), min(gap.End, end)
	}
	return gap
}

func (c *moduleCode) listFunctions() {
	c.functions = []symbols.Symbol{}
	for s := range c.Symbols() {
		if s.Kind == symbols.Function || s.Kind == symbols.IFunc {
			c.functions = append(c.functions, s)
		}
	}
	slices.SortFunc(c.functions, func(a, b symbols.Symbol) int {
		return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Size, b.Size))
	})
}

// entryOf returns where a function is called, which for "f.cold" is at f; or zero.
func (c *moduleCode) entryOf(f symbols.Symbol) uint64 {
	name, _, isPart := strings.Cut(f.Name, ".cold")
	if !isPart {
		return f.Addr
	}
	if c.entries == nil {
		c.entries = map[string]uint64{}
		for _, whole := range c.functions {
			if known, seen := c.entries[whole.Name]; seen && known != whole.Addr {
				whole.Addr = 0 // static functions of one name
			}
			c.entries[whole.Name] = whole.Addr
		}
	}
	return c.entries[name]
}

func (c *moduleCode) Span() (start, end uint64) {
	start, end, _ = c.Text()
	return start, end
}

func (c *moduleCode) GOT() uint64 {
	if c.imports == nil {
		c.readImports()
	}
	return c.got
}

func (c *moduleCode) Import(addr uint64) string {
	if c.imports == nil {
		c.readImports()
	}
	entrySize := uint64(8 + 2*c.arch.WordSize)
	table, _ := c.Section(".dynsym")
	names, _ := c.Section(".dynstr")
	index := c.imports[addr]
	if index == 0 || index >= uint64(len(table))/entrySize {
		return ""
	}
	const longestOfInterest = 128
	name := names[min(c.arch.Word(table[index*entrySize:])&0xffffffff, uint64(len(names))):]
	name, _, _ = bytes.Cut(name[:min(len(name), longestOfInterest)], []byte{0})
	return string(name)
}

func (c *moduleCode) readImports() {
	c.imports = map[uint64]uint64{}
	_, c.got = c.Section(".got.plt")
	if c.got == 0 {
		_, c.got = c.Section(".got")
	}
	word := c.arch.WordSize
	prefix, size, symbolShift := ".rela", 3*word, 32
	if word == 4 {
		prefix, size, symbolShift = ".rel", 2*word, 8
	}
	for _, section := range [...]string{".plt", ".dyn"} {
		data, _ := c.Section(prefix + section)
		for ; len(data) >= size; data = data[size:] {
			if index := c.arch.Word(data[word:]) >> symbolShift; index != 0 {
				c.imports[c.arch.Word(data)] = index
			}
		}
	}
}
