package symbols

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/debuginfo"
)

// A Call is one function at an address, physical or inlined. Its text is untrusted.
type Call struct {
	Function string // demangled, in full
	Short    string // without parameters and template arguments
	File     string
	Line     int
}

// Name returns the calls at each address, innermost first: all but the last are
// inlined. There are none where nothing is known. For a return address, pass vaddr-1.
// One large batch costs much less than many small ones.
func (m *Module) Name(vaddrs []uint64) [][]Call {
	named := make([][]Call, len(vaddrs))
	if len(vaddrs) == 0 || !m.intact() {
		return named
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(vaddrs)))
	calls := make([][]Call, len(sorted))
	m.read(func() { m.name(sorted, calls) })
	for i, vaddr := range vaddrs {
		j, _ := slices.BinarySearch(sorted, vaddr)
		named[i] = calls[j]
	}
	return named
}

func (m *Module) name(sorted []uint64, named [][]Call) {
	var data *debuginfo.Data
	if !m.cache.options.NoLines {
		data = m.loadDWARF()
	}
	symbols := make([]string, len(sorted))
	for i, e := range m.tables().cover(sorted) {
		if e.table != nil {
			symbols[i] = string(e.table.Name(e.Sym))
			named[i] = []Call{m.symbolCall(symbols[i])}
		}
	}
	if data == nil {
		return
	}
	data.Prepare(sorted)
	for i, vaddr := range sorted {
		// Every stack has _start, which comes with no DWARF; proving that would touch every unit.
		if symbols[i] == "_start" && data.IsCostly(vaddr) {
			continue
		}
		if found := data.CallsAt(vaddr); len(found) > 0 {
			named[i] = m.describe(found, symbols[i])
		}
	}
}

func (m *Module) describe(found []debuginfo.Call, symbol string) []Call {
	calls := make([]Call, len(found))
	for i, call := range found {
		if i < len(found)-1 {
			calls[i] = m.functionCall(call.Function, "")
		} else {
			calls[i] = m.functionCall(call.Function, symbol)
		}
		calls[i].File, calls[i].Line = call.File, call.Line
	}
	return calls
}

// functionCall chooses between the names that DWARF and the symbol table give to a function.
func (m *Module) functionCall(function debuginfo.Entry, symbol string) Call {
	if linkage := function.LinkageName(); isMangled(linkage) {
		return m.symbolCall(withoutClone(linkage))
	}
	if !isMangled(symbol) && (symbol == "" || !function.IsAssembly()) {
		// A C library defines __libc_read, and programs call it by its alias, read.
		if name := function.SourceName(); name != "" && (symbol == "" || !strings.HasPrefix(name, "_")) {
			return Call{Function: name, Short: shorten(name)}
		}
	}
	if function.Valid() {
		symbol = withoutClone(symbol)
	}
	return m.symbolCall(symbol)
}

func (m *Module) symbolCall(raw string) Call {
	call, ok := m.demangled[raw]
	if !ok {
		call.Function, call.Short = Demangle(raw)
		m.demangled[raw] = call
	}
	return call
}
