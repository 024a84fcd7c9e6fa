package golang

import "github.com/fpstack/fpstack/regs"

// A machine is how the runtime's assembly lays out frames on one architecture.
// Offsets are from the sp of the function named.
type machine struct {
	// injectedGap is the room in which a signal handler saves the link register
	// before it fakes a call.
	injectedGap uint64
	// morestackLink is where a prologue puts the link register before it calls morestack.
	morestackLink regs.Reg
	// framed says that a function with a frame keeps the frame pointer fixed.
	framed bool

	// Where asmcgocall keeps the g that it left, and its depth on that g's stack.
	cgoG, cgoDepth uint64
	// callbackOuter is where cgocallback keeps the system stack's earlier saved sp.
	callbackOuter uint64

	// crosscall2 saves these registers of C in a row from crossFirst; None is a gap.
	crossFirst uint64
	crossSaved []regs.Reg
	crossFrame int32 // its frame's size once it has
}

func machineOf(arch *regs.Arch, minor int) *machine {
	const gap = regs.None
	switch arch {
	case regs.AMD64:
		m := &machine{
			framed: true, cgoG: 8, cgoDepth: 0, callbackOuter: 0,
			crossFirst: 24, crossSaved: []regs.Reg{3, 12, 13, 14, 15}, crossFrame: 72,
		}
		if minor < 22 {
			m.cgoG, m.cgoDepth = 48, 40
		}
		return m
	case regs.I386:
		return &machine{
			cgoG: 8, cgoDepth: 4, callbackOuter: 0,
			crossFirst: 12, crossSaved: []regs.Reg{7, 6, 3, 5}, crossFrame: 28,
		}
	case regs.ARM64:
		return &machine{
			injectedGap: 16, morestackLink: 3, framed: true, cgoG: 0, cgoDepth: 8, callbackOuter: 24,
			crossFirst: 32, crossFrame: 192,
			crossSaved: []regs.Reg{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, gap, gap, gap, gap, gap, gap, gap, gap, 29, 30},
		}
	case regs.Loong64:
		return &machine{
			injectedGap: 8, morestackLink: 31, cgoG: 0, cgoDepth: 8, callbackOuter: 8,
			crossFirst: 32, crossFrame: 184,
			crossSaved: []regs.Reg{22, 23, 24, 25, 26, 27, 28, 29, 30, 31, gap, gap, gap, gap, gap, gap, gap, gap, 1},
		}
	}
	return nil
}
