package flow

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/cfi"
)

const (
	// linkWindow is the range of targets that one scan of a module's code serves.
	linkWindow = 256 << 10
	// linkReach is how far to each side of the window that scan goes.
	linkReach = 16 << 20
	// maxWindows bounds the windows that are kept.
	maxWindows = 64
)

// linksInto returns the links to between start and end, as far as that is in the window of end-1.
func (a *Analyser) linksInto(start, end uint64) []Link {
	window := (end - 1) &^ (linkWindow - 1)
	links, ok := a.links[window]
	if !ok {
		first, _ := a.code.Span()
		first = max(first, window-min(window, linkReach))
		code := a.code.Bytes(first)
		links = a.model.Links(nil, code[:min(len(code), 2*linkReach)], first, window, window+linkWindow)
		slices.SortFunc(links, func(a, b Link) int { return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.From, b.From)) })
		if len(a.links) == maxWindows {
			clear(a.links)
		}
		a.links[window] = links
	}
	position := func(addr uint64) int {
		i, _ := slices.BinarySearchFunc(links, addr, func(l Link, to uint64) int { return cmp.Compare(l.To, to) })
		return i
	}
	return links[position(min(start, end)):position(end)]
}

// isCalled reports whether a symbol or a call says that a function begins at addr.
func (a *Analyser) isCalled(addr uint64) bool {
	return a.function(addr).Entry == addr || slices.ContainsFunc(a.linksInto(addr, addr+1), func(l Link) bool { return l.Control == Call })
}

// startsColdPart reports whether a jump from much later code leads to addr. Linkers put the parts
// that compilers move out of line before the rest, and each may end in a call that does not return.
func (a *Analyser) startsColdPart(addr uint64) bool {
	const far = 16 << 10
	return slices.ContainsFunc(a.linksInto(addr, addr+1), func(l Link) bool { return l.Control == Jump && l.From > addr+far })
}

// isPointedTo reports whether code takes addr for a function pointer. Code that
// takes the address of a label goes on to jump there.
func (a *Analyser) isPointedTo(addr uint64) bool {
	links := a.linksInto(addr, addr+1)
	i := slices.IndexFunc(links, func(l Link) bool { return l.Control == Next })
	r := a.newRun()
	return i >= 0 && r.explore(links[i].From, initialState(a.arch)) && len(r.switches) == 0
}

// fromParent describes the frame at pc in a part that the compiler has moved out of
// line, by running the function that jumps there.
func (a *Analyser) fromParent(pc uint64, exact bool) (cfi.Row, bool) {
	const mostTried = 4
	at := address(pc, exact)
	part := a.function(at)
	if part.Known && part.Entry != 0 {
		return cfi.Row{}, false
	}
	if !part.Known {
		part.Start, part.End = max(part.Start, at-min(at, nearBefore)), at+1
	}
	return a.rowIn(func(yield func(*run) bool) {
		tried := 0
		for _, link := range slices.Backward(a.linksInto(part.Start, part.End)) {
			if link.Control != Jump || part.Start <= link.From && link.From < part.End {
				continue
			}
			for parent := range a.bodiesAround(link.From) {
				if !parent.has(link.From) {
					continue
				}
				if !yield(parent) {
					return
				}
				part.Entry = a.function(link.From).Entry
				if part.Known {
					if whole := a.body(part); whole != nil && !yield(whole) {
						return
					}
				}
				break
			}
			tried++
			if tried == mostTried {
				return
			}
		}
	}, pc, exact)
}
