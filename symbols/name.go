package symbols

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/debuginfo"
)

const stubSuffix = "@plt"

// A Call is one function at an address, physical or inlined. Its text is untrusted.
type Call struct {
	Function string // demangled, in full
	Short    string // without parameters and template arguments
	File     string // empty if unknown
	Line     int    // of the address or, in a caller, of the inlined call; zero if unknown
}

// Name returns the calls at each address, innermost first: all but the last are
// inlined. There are none where nothing is known. For a return address, pass vaddr-1.
// One large batch costs much less than many small ones.
func (m *Module) Name(vaddrs []uint64) [][]Call {
	named := inOrder(m, vaddrs, m.name)
	m.nameCython(named)
	return named
}

// inOrder answers for each of some addresses, given a function that wants them sorted and distinct.
func inOrder[T any](m *Module, vaddrs []uint64, answer func(sorted []uint64, answers []T)) []T {
	all := make([]T, len(vaddrs))
	if len(vaddrs) == 0 || !m.intact() {
		return all
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(vaddrs)))
	answers := make([]T, len(sorted))
	m.read(func() { answer(sorted, answers) })
	for i, vaddr := range vaddrs {
		j, _ := slices.BinarySearch(sorted, vaddr)
		all[i] = answers[j]
	}
	return all
}

func (m *Module) name(sorted []uint64, named [][]Call) {
	var data *debuginfo.Data
	if !m.cache.options.NoLines {
		data = m.loadDWARF()
	}
	symbols := m.symbolNames(sorted)
	if m.cache.options.NoLines && len(m.cache.options.Debuginfod) > 0 && m.tables().full == nil && slices.Contains(symbols, "") {
		m.fetchDebugFile()
		symbols = m.symbolNames(sorted)
	}
	for i, symbol := range symbols {
		if symbol != "" {
			named[i] = []Call{m.symbolCall(symbol)}
		}
	}
	if data == nil {
		return
	}
	data.Prepare(sorted)
	for i, vaddr := range sorted {
		// Stubs have no DWARF, and neither has the usual _start. Proving that would touch every unit.
		if strings.HasSuffix(symbols[i], stubSuffix) || (symbols[i] == "_start" && data.IsCostly(vaddr)) {
			continue
		}
		if found := data.CallsAt(vaddr); len(found) > 0 {
			named[i] = m.describe(found, symbols[i])
		}
	}
}

// symbolNames returns the raw name of the symbol or the stub at each address, or "".
func (m *Module) symbolNames(sorted []uint64) []string {
	names := make([]string, len(sorted))
	for i, e := range m.tables().cover(sorted) {
		if target := m.stubTarget(sorted[i]); target != "" { // first, since mold has its own names for stubs
			names[i] = target + stubSuffix
		} else if e.table != nil {
			names[i] = e.name()
		} else if label := m.labelOf(sorted[i]); label.table != nil {
			names[i] = label.name()
		}
	}
	return names
}

// stubTarget returns the function that the PLT stub at vaddr leads to, or "".
func (m *Module) stubTarget(vaddr uint64) string {
	stub, ok := m.elf.StubAt(vaddr)
	switch {
	case !ok || stub.Symbol >= max(m.dynsym.Len(), 1):
		return ""
	case stub.Symbol != 0:
		return entry{m.dynsym, m.dynsym.At(stub.Symbol)}.name()
	}
	resolver := m.tables().cover([]uint64{stub.Resolver})[0]
	if resolver.table == nil || resolver.Addr != stub.Resolver {
		return ""
	}
	// Where the stub serves as the function's address, lld moves the IFUNC's symbol to it.
	if isResolver(resolver) == 0 {
		if label := m.labelOf(vaddr); label.table != nil {
			return label.name()
		}
	}
	return resolver.name()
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
// An inlined call has no symbol.
func (m *Module) functionCall(function debuginfo.Entry, symbol string) Call {
	if linkage := function.LinkageName(); isMangled(linkage) {
		return m.symbolCall(withoutClone(linkage))
	}
	if !function.Valid() {
		return m.symbolCall(symbol)
	}
	whole := withoutClone(symbol)
	if isMangled(symbol) || symbol != "" && function.IsAssembly() {
		return m.symbolCall(whole)
	}
	// A C library defines __libc_read, and programs call it by its alias, read.
	name := function.SourceName()
	isInternal := strings.HasPrefix(name, "_")
	if isInternal && (symbol == "" || symbol != whole) && !strings.Contains(name, "::") {
		whole = cmp.Or(m.symbolOfBody(function), whole)
	}
	if name == "" || isInternal && whole != "" {
		return m.symbolCall(whole)
	}
	return m.sourceCall(name)
}

// symbolOfBody returns the symbol at which a function is called, given a call of it
// that was inlined or a part that was split off; or "".
func (m *Module) symbolOfBody(function debuginfo.Entry) string {
	for _, start := range function.Bodies() {
		name, known := m.bodies[start]
		if !known {
			if e := m.tables().cover([]uint64{start})[0]; e.table != nil && e.Addr == start {
				name = e.name()
			}
			m.bodies[start] = name
		}
		if name != "" && name == withoutClone(name) && !isMangled(name) {
			return name
		}
	}
	return ""
}

func (m *Module) sourceCall(name string) Call {
	short, ok := m.shortened[name]
	if !ok {
		short = shorten(name)
		m.shortened[name] = short
	}
	return Call{Function: name, Short: short}
}

func (m *Module) symbolCall(raw string) Call {
	call, ok := m.demangled[raw]
	if !ok {
		name, isStub := strings.CutSuffix(raw, stubSuffix)
		call.Function, call.Short = Demangle(name)
		if isStub {
			call.Function, call.Short = call.Function+stubSuffix, call.Short+stubSuffix
		}
		m.demangled[raw] = call
	}
	return call
}
