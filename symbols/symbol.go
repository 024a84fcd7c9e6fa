package symbols

import (
	"debug/elf"
	"iter"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
)

// A Symbol is an entry of a symbol table.
type Symbol struct {
	Name       string // still mangled, but with no version suffix; cut after about 16 KiB
	Addr, Size uint64 // for TLS, Addr is an offset in the module's block
	Kind       SymbolKind
}

// SymbolKind is what a Symbol names.
type SymbolKind uint8

// The kinds of symbol.
const (
	Function SymbolKind = iota // code
	IFunc                      // a resolver, which returns the function to call
	Object                     // data
	TLS                        // data of which each thread has its own
)

// SymbolAt returns the function or object whose extent holds vaddr.
// Of several names for it, this is the one that a programmer would have written.
func (m *Module) SymbolAt(vaddr uint64) (symbol Symbol, ok bool) {
	m.read(func() {
		if found := m.tables().cover([]uint64{vaddr})[0]; found.table != nil {
			symbol, ok = m.symbol(found), true
		}
	})
	return symbol, ok
}

// SymbolsAt is SymbolAt for many addresses, at about the cost of one.
// Where there is none, the Symbol is zero.
func (m *Module) SymbolsAt(vaddrs []uint64) []Symbol {
	return inOrder(m, vaddrs, func(sorted []uint64, symbols []Symbol) {
		for i, found := range m.tables().cover(sorted) {
			if found.table != nil {
				symbols[i] = m.symbol(found)
			}
		}
	})
}

// Exported finds a symbol of the dynamic table by its raw name. It costs one hash lookup.
func (m *Module) Exported(name string) (symbol Symbol, ok bool) {
	m.read(func() { symbol, ok = m.lookupIn(m.dynsym, name) })
	return symbol, ok
}

// Lookup finds a symbol by its raw name. One that is not exported costs a
// search of the full table, which may be in a local debug file.
func (m *Module) Lookup(name string) (Symbol, bool) {
	symbol, ok := m.Exported(name)
	if !ok {
		m.read(func() { symbol, ok = m.lookupIn(m.tables().full, name) })
	}
	return symbol, ok
}

func (m *Module) lookupIn(table *elfview.Table, name string) (Symbol, bool) {
	sym, ok := table.Lookup(name)
	if !ok {
		return Symbol{}, false
	}
	return m.symbol(entry{table, sym}), true
}

// Symbols yields the defined symbols in no set order. One may come twice.
// Given prefixes of raw names, it yields only those that have one, which is far quicker.
func (m *Module) Symbols(prefixes ...string) iter.Seq[Symbol] {
	// The caller's loop must run outside read, which would take a fault there for one of this module's.
	var all []Symbol
	m.read(func() {
		for _, table := range m.tables().all() {
			all = m.appendSymbols(all, table, prefixes)
		}
	})
	return slices.Values(all)
}

func (m *Module) appendSymbols(all []Symbol, table *elfview.Table, prefixes []string) []Symbol {
	// Names may share their bytes, so a small table could hold terabytes of them.
	const sharing, slack = 16, 1 << 20
	allowance := sharing*table.NameBytes() + slack
	if len(prefixes) == 0 {
		all = slices.Grow(all, table.Len())
	}
	for sym := range table.Matching(prefixes) {
		// Labels have neither type nor size: "$x", "$d", "_edata".
		if !sym.Defined() || sym.Type() == elf.STT_NOTYPE && sym.Size == 0 {
			continue
		}
		symbol := m.symbol(entry{table, sym})
		allowance -= len(symbol.Name)
		if allowance < 0 {
			m.warn("its symbols' names are far longer than their table explains; the rest are not listed")
			break
		}
		all = append(all, symbol)
	}
	return all
}

func (m *Module) symbol(e entry) Symbol {
	s := Symbol{Name: e.name(), Addr: e.Addr, Size: e.Size, Kind: Object}
	switch kind := e.Type(); {
	case kind == elf.STT_FUNC, kind == elf.STT_NOTYPE && m.elf.IsCode(e.Addr):
		s.Kind = Function
	case kind == elf.STT_GNU_IFUNC:
		s.Kind = IFunc
	case kind == elf.STT_TLS:
		s.Kind = TLS
	}
	return s
}

// tables finds the symbol tables on first use.
func (m *Module) tables() *symbolSet {
	if !m.symbols.loaded {
		m.symbols = symbolSet{loaded: true, dynamic: m.dynsym, full: m.elf.Symtab()}
		if m.symbols.full == nil && m.debugFile() != nil {
			m.symbols.full = m.debugFile().Symtab()
		}
		if m.symbols.full == nil {
			m.symbols.full = m.miniDebugInfo()
		}
	}
	return &m.symbols
}
