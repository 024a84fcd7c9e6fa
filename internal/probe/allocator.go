package probe

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// An Allocator is a function that gives out or takes back memory. Its fields are positions of arguments, from 1; zero for none.
type Allocator struct {
	Size, Count int // it gives out their product
	Freed       int
	Out         int  // it stores the block through this pointer, and returns zero
	Maps        bool // it is mmap, mremap or munmap
	// innermost says that it is malloc, which the others may end by jumping to.
	innermost bool
	// FreedSize is for a mapping, of which a part may go.
	FreedSize int
	// Flags is mmap's, which come after its protection.
	Flags int
}

// cAllocators may have a prefix. Other functions of the C libraries call these.
var cAllocators = map[string]*Allocator{
	"malloc": {Size: 1, innermost: true}, "calloc": {Count: 1, Size: 2}, "realloc": {Freed: 1, Size: 2},
	"memalign": {Size: 2}, "aligned_alloc": {Size: 2}, "posix_memalign": {Out: 1, Size: 3}, "valloc": {Size: 1}, "pvalloc": {Size: 1},
	"free": {Freed: 1}, "cfree": {Freed: 1}, "free_sized": {Freed: 1}, "free_aligned_sized": {Freed: 1},
	"mallocx": {Size: 1}, "rallocx": {Freed: 1, Size: 2}, "dallocx": {Freed: 1}, "sdallocx": {Freed: 1},
}

var allocatorPrefixes = []string{"", "je_", "_rjem_", "tc_"}

var mappers = map[string]*Allocator{
	"mmap":   {Maps: true, Size: 2, Flags: 4},
	"mremap": {Maps: true, Freed: 1, FreedSize: 2, Size: 3},
	"munmap": {Maps: true, Freed: 1, FreedSize: 2},
}

var rustAllocators = map[string]*Allocator{
	"__rust_alloc": {Size: 1}, "__rust_alloc_zeroed": {Size: 1}, "__rust_realloc": {Freed: 1, Size: 4}, "__rust_dealloc": {Freed: 1},
}

// Allocations returns the probe of every function that allocates or frees. Its values are
// the first four arguments, and the result.
func Allocations() *Probe {
	p := &Probe{Where: "allocations", Kind: Function, allocations: true}
	for n := 1; n <= 4; n++ {
		p.args = append(p.args, positional(n))
	}
	p.args = append(p.args, arg{name: "ret", from: fromResult, size: 8})
	return p
}

// IsAllocations reports whether the probe is that of [Allocations].
func (p *Probe) IsAllocations() bool { return p.allocations }

// findAllocators leaves out the new of a C++ library, and Rust's default allocator, which only call malloc.
func findAllocators(m Module) (points []Point) {
	var hasMalloc, hasOwnNew, rustDefault bool
	var operators, rust []Point
	if _, isLoader := m.Exported("_rtld_global"); isLoader && !m.Main {
		return nil // its blocks are never given to free
	}
	prefixes := slices.Concat(allocatorPrefixes[1:], slices.Collect(maps.Keys(cAllocators)), slices.Collect(maps.Keys(mappers)), []string{"_Zn", "_Zd", "__rust_", "__rdl_", "_RNvC"})
	for symbol := range m.Symbols(prefixes...) {
		if symbol.Kind != symbols.Function {
			continue
		}
		_, name := symbols.Demangle(symbol.Name)
		point := Point{Name: name, Addr: symbol.Addr, Size: symbol.Size, InProgram: m.Main}
		bare := name[strings.LastIndex(name, ":")+1:] // Rust may put its own in a crate
		rustDefault = rustDefault || bare == "__rdl_alloc"
		hasOwnNew = hasOwnNew || name == "tc_malloc" || name == "mallocx"
		for _, prefix := range allocatorPrefixes {
			if rest, ok := strings.CutPrefix(name, prefix); ok && cAllocators[rest] != nil {
				point.Allocator, hasMalloc = cAllocators[rest], hasMalloc || rest == "malloc"
			}
		}
		switch operator := symbol.Name[:min(len(symbol.Name), 4)]; {
		case point.Allocator != nil || mappers[name] != nil:
			point.Allocator = cmp.Or(point.Allocator, mappers[name])
			points = append(points, point)
		case rustAllocators[bare] != nil:
			point.Allocator = rustAllocators[bare]
			rust = append(rust, point)
		case strings.HasSuffix(symbol.Name, "mPv") || strings.HasSuffix(symbol.Name, "PvS_") || strings.Contains(symbol.Name, "."): // placement, and pieces
		case operator == "_Znw" || operator == "_Zna":
			point.Allocator = &Allocator{Size: 1}
			operators = append(operators, point)
		case operator == "_Zdl" || operator == "_Zda":
			point.Allocator = cAllocators["free"]
			operators = append(operators, point)
		}
	}
	if hasOwnNew {
		points = append(points, operators...)
	}
	if !rustDefault && !hasMalloc {
		points = append(points, rust...)
	}
	return points
}

func (a *Allocator) compile(site *handler.Site, arch *regs.Arch) {
	register := func(position int) uint8 {
		if position == 0 {
			return handler.NoReg
		}
		return handler.Argument(arch, position-1)
	}
	site.Flags &^= handler.Hit
	switch {
	case a.Flags != 0:
		const anonymous, all = 0x20, ^uint64(0)
		site.Tests = []handler.Test{{Bits: anonymous, Low: anonymous, Mask: all, Reg: register(a.Flags), Last: true}}
	case a.Maps:
	case a.Size == 0:
		site.Freed = register(a.Freed)
	default:
		site.Size, site.Count, site.Freed = register(a.Size), register(a.Count), register(a.Freed)
		site.Flags |= handler.Allocates
		if !a.innermost {
			site.Flags |= handler.Wraps
		}
		if a.Out != 0 {
			site.Flags |= handler.WaitReturn
		}
	}
}
