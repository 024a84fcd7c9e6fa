// Package interp splices an interpreter's frames among the native ones.
//
// An interpreter runs its language in an eval loop, which native code may enter again and
// again on one stack. Each activation of the loop executes a run of the language's calls,
// which belongs just inside that native frame. Around the loops lies plumbing, which is hidden.
package interp

import (
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/symbols"
)

// A Role is what a native frame is to the interpreter.
type Role uint8

// The roles.
const (
	Work     Role = iota // tells the reader something
	Plumbing             // only gets from one call to the next
	Loop
)

// A Part is what is known of one address in the interpreter.
type Part struct {
	Role   Role
	Symbol string // without a compiler's suffix; empty if there is none
	// Site names it without its debug information, which would be most of a dump's time. It may be nil.
	Site *lang.Site
}

// Natives tells the roles of the functions in an interpreter's file. It holds nothing of any process.
type Natives struct {
	Module *symbols.Module
	// Only is for a process that has loaded the file more than once: the image that is meant. Such Natives are not shared.
	Only *symbols.Image
	// Classify is given an address of the file, and the name of its function or "".
	Classify func(vaddr uint64, symbol string) Part

	parts   map[uint64]Part // by vaddr
	unknown []uint64
}

// Contains reports whether a frame is in the interpreter's file.
func (n *Natives) Contains(f *lang.Frame) bool {
	return f.Image != nil && f.Image.Module == n.Module && (n.Only == nil || f.Image.Bias == n.Only.Bias)
}

// PartOf says what a frame is, once Learn has seen it.
func (n *Natives) PartOf(f *lang.Frame) Part {
	if !n.Contains(f) {
		return Part{Role: Work}
	}
	return n.parts[f.Address()-f.Image.Bias]
}

// Learn readies PartOf for a stack, with at most one search of the symbol table. It returns the number of loops.
func (n *Natives) Learn(frames []lang.Frame) (loops int) {
	if n.parts == nil || len(n.parts) >= lang.MaxCached {
		n.parts = map[uint64]Part{}
	}
	n.unknown = n.unknown[:0]
	for i := range frames {
		if f := &frames[i]; n.Contains(f) {
			vaddr := f.Address() - f.Image.Bias
			if _, known := n.parts[vaddr]; !known {
				n.unknown = append(n.unknown, vaddr)
			}
		}
	}
	if len(n.unknown) > 0 {
		slices.Sort(n.unknown)
		n.unknown = slices.Compact(n.unknown)
		for i, symbol := range n.Module.SymbolsAt(n.unknown) {
			n.parts[n.unknown[i]] = n.Classify(n.unknown[i], symbol.Name)
		}
	}
	for i := range frames {
		if n.PartOf(&frames[i]).Role == Loop {
			loops++
		}
	}
	return loops
}
