package python

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// All the greenlets of a thread take turns on its one native stack. Each starts where its creator
// had got to, so what lies beyond its first frame is left over from others, and is no caller of it.

// greenletStacks knows the code of the greenlet module.
type greenletStacks struct {
	code  []vmem.Mapping
	parts lang.Cache[uint64, greenletPart] // by address
}

type greenletPart uint8

const (
	notGreenlet  greenletPart = iota
	unnamedPart               // of a stripped module
	ordinaryPart              // runs on a stack that is in order
	switchPart                // may be half way through exchanging stacks
	rootPart                  // is the first frame of a greenlet
)

func (g *greenletStacks) partOf(f *lang.Frame) greenletPart {
	addr := f.Address()
	if f.Image == nil || !slices.ContainsFunc(g.code, func(m vmem.Mapping) bool { return m.Start <= addr && addr < m.End }) {
		return notGreenlet
	}
	if part, known := g.parts[addr]; known {
		return part
	}
	symbol, _ := f.Image.SymbolAt(addr - f.Image.Bias)
	part := ordinaryPart
	switch {
	case symbol.Name == "":
		part = unnamedPart
	case strings.Contains(symbol.Name, "inner_bootstrap"):
		part = rootPart
	case strings.Contains(symbol.Name, "switchstack"), strings.Contains(symbol.Name, "slp_"), strings.Contains(symbol.Name, "copy_"):
		part = switchPart
	}
	return g.parts.Put(addr, part)
}

// cutAtGreenlet ends a stack at the first frame of the greenlet that is running. It reports
// whether the thread is switching between two, so that its native frames may be of either.
func (r *runtime) cutAtGreenlet(t *lang.Thread) (switching bool) {
	g, s := &r.greenlets, &r.spliced
	if len(g.code) == 0 {
		return false
	}
	loops, runs := 0, 0
	for _, run := range s.runs {
		if run.First < run.End {
			runs++
		}
	}
	for i := range t.Frames {
		f := &t.Frames[i]
		part := g.partOf(f)
		switch {
		case part == notGreenlet:
			if r.natives.PartOf(f).Role == interp.Loop {
				loops++
			}
		case part == rootPart, runs > 0 && loops >= runs && !r.capture.truncated:
			// Only a greenlet's first frame can be the caller of its outermost Python call.
			g.parts.Put(f.Address(), rootPart)
			t.Frames, t.End = t.Frames[:i+1], unwind.End{Reason: unwind.Root, Addr: f.PC}
			return false
		case loops == 0 && (i == 0 || g.partOf(&t.Frames[i-1]) == notGreenlet) && g.mayBeSwitching(t.Frames[i:], runs == 0):
			t.Frames, t.End = t.Frames[:i+1], unwind.End{Reason: unwind.NoUnwindInfo, Addr: f.PC}
			if r.version >= v3_11 && r.version < v3_13 {
				s.runs = s.runs[:0] // these are found through the very stack that is being overwritten
			}
			return true
		}
	}
	return false
}

// mayBeSwitching judges the frames from the innermost of a group that is the module's.
func (g *greenletStacks) mayBeSwitching(frames []lang.Frame, noPython bool) bool {
	named, rooted, adjacent := false, false, true
	for i := range frames {
		part := g.partOf(&frames[i])
		adjacent = adjacent && part != notGreenlet
		if adjacent && part == switchPart {
			return true
		}
		named = named || adjacent && part != unnamedPart
		rooted = rooted || part == rootPart
	}
	// With no Python call and no first frame, it is a greenlet that has yet to reach that frame, or has left it.
	return !named || noPython && !rooted
}
