package probe

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/symbols"
)

func (p *Probe) findFunctions(m Module) (points []Point) {
	// A mangled name holds its identifiers unchanged, which spares demangling nearly all of them.
	needle := plainIdentifier(p.name)
	buildInfo, _ := m.Section(".go.buildinfo")
	var calledBack bool
	for symbol := range golang.Symbols(m.Module, m.Arch) {
		calledBack = calledBack || buildInfo != nil && strings.Contains(symbol.Name, "_cgoexp_")
		if symbol.Kind != symbols.Function && symbol.Kind != symbols.IFunc || !strings.Contains(symbol.Name, needle) {
			continue
		}
		// The pieces that a compiler splits off a function are not entered by calls to it.
		if isPiece(symbol.Name) && !isPiece(p.name) {
			continue
		}
		full, short := symbols.Demangle(symbol.Name)
		if !glob(p.name, short) && p.name != full && p.name != symbol.Name && !m.onlyInAssembly(p.name, symbol) {
			continue
		}
		point := Point{Name: short, Addr: symbol.Addr + p.offset, Indirect: symbol.Kind == symbols.IFunc}
		point.Go = buildInfo != nil && strings.Contains(symbol.Name, ".")
		point.onStack = strings.HasSuffix(symbol.Name, ".abi0")
		switch {
		case p.offset != 0 && (point.Indirect || p.offset >= symbol.Size):
			continue
		case p.offset != 0:
			point.Name, point.Unsure = short+"+0x"+strconv.FormatUint(p.offset, 16), true
		case point.Go:
			// Go enters a function again after growing its stack, or being preempted there.
			point.Addr += isa.For(m.Arch).GoStackCheck(m.Bytes(symbol.Addr))
		}
		// A function with no stack check has what its callers have left, which only the runtime uses up.
		inRuntime := slices.ContainsFunc([]string{"runtime", "internal/", "syscall."}, func(prefix string) bool { return strings.HasPrefix(symbol.Name, prefix) })
		point.Within = point.Go && p.offset != 0
		point.SmallStack = point.Go && (point.onStack || !checksStack(m, symbol) && (inRuntime || point.Within))
		points = append(points, point)
	}
	for i := range points {
		points[i].CalledBack = calledBack
	}
	return points
}

func checksStack(m Module, function symbols.Symbol) bool {
	return isa.For(m.Arch).GoStackCheck(m.Bytes(function.Addr)) > 0
}

// isGoCode reports whether an address may be in a Go function.
func isGoCode(m Module, vaddr uint64) bool {
	buildInfo, _ := m.Section(".go.buildinfo")
	if buildInfo == nil {
		return false
	}
	symbol, known := m.SymbolAt(vaddr)
	return !known || strings.Contains(symbol.Name, ".")
}

// onlyInAssembly reports whether a symbol is the Go function called name, and no mere wrapper of it.
func (m Module) onlyInAssembly(name string, symbol symbols.Symbol) bool {
	if base, ok := strings.CutSuffix(symbol.Name, ".abi0"); !ok || base != name {
		return false
	}
	_, other := m.Lookup(name)
	return !other
}

func isPiece(name string) bool {
	return strings.HasSuffix(name, ".cold") || strings.Contains(name, ".cold.") || strings.Contains(name, ".part.")
}

// plainIdentifier returns text that the raw symbol of any match must hold, or "".
func plainIdentifier(pattern string) string {
	name, _, _ := strings.Cut(pattern, "(")
	if strings.ContainsAny(name, "<{[") || strings.Contains(name, "operator") || strings.Contains(name, "std") {
		return "" // mangling abbreviates these
	}
	var longest string
	for ; name != ""; name = name[min(nameLength(name)+1, len(name)):] {
		if word := name[:nameLength(name)]; len(word) > len(longest) {
			longest = word
		}
	}
	return longest
}

func (p *Probe) findStatic(m Module) (points []Point) {
	data, _ := m.Section(".note.stapsdt")
	if data == nil {
		return nil
	}
	_, base := m.Section(".stapsdt.base")
	lookup := func(name string) (uint64, bool) {
		symbol, ok := m.Lookup(name)
		return symbol.Addr, ok && symbol.Kind != symbols.TLS
	}
	start, end, _ := m.Text()
	for _, n := range parseNotes(data, m.Arch, base) {
		// A note outlives code that the linker has discarded.
		if n.addr < start || n.addr >= end || !glob(p.provider, n.provider) {
			continue
		}
		if glob(p.name, n.name) || glob(strings.ReplaceAll(p.name, "-", "__"), n.name) {
			points = append(points, Point{
				Name: "usdt:" + n.provider + ":" + n.name, Addr: n.addr, Semaphore: n.semaphore,
				operands: parseOperands(n.operands, m.Arch, lookup),
			})
		}
	}
	return points
}

func (p *Probe) findMarkers(m Module) (points []Point) {
	for symbol := range m.Symbols() {
		if symbol.Kind != symbols.Object || symbol.Size != uint64(m.Arch.WordSize) || !strings.Contains(symbol.Name, markPrefix) {
			continue
		}
		if name, ok := markerName(symbol.Name); ok && glob(p.name, name) {
			points = append(points, Point{Name: "mark:" + name, Addr: symbol.Addr})
		}
	}
	return points
}

const markPrefix = "__mark_"

// markerName finds NAME in the symbol of a static variable __mark_NAME_, which gcc
// calls "__mark_NAME_.1", clang "function.__mark_NAME_" and C++ "function()::__mark_NAME_".
func markerName(symbol string) (string, bool) {
	full, _ := symbols.Demangle(symbol)
	before, name, _ := strings.Cut(full, markPrefix)
	name, ok := strings.CutSuffix(name[:nameLength(name)], "_")
	return name, ok && name != "" && (before == "" || strings.HasSuffix(before, ".") || strings.HasSuffix(before, ":"))
}
