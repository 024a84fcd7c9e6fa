// Package unwind walks a thread's stack, given its registers and a copy of its memory.
//
// For each frame it tries, in order: the signal trampolines and the bottoms of
// stacks that it knows, a runtime's own [Stepper], call frame information,
// analysis of the function's instructions, and the frame pointer. A return
// address counts only if it lies just after a call. When no method is sure of
// the caller, the walk ends and says why.
package unwind

import (
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// maxFrames bounds a walk. A stack of 64 MiB cannot hold more aligned frames.
const maxFrames = 1 << 22

// A Method restricts how callers are found. Signal frames and the bottom of the
// stack are recognised with each.
type Method uint8

// The methods.
const (
	Auto             Method = iota // whatever is sure, frame by frame
	CFIOnly                        // call frame information
	FramePointerOnly               // the frame pointer, whether or not the function has set it up
)

// Options adjust a [Walker].
type Options struct {
	Method Method // Auto unless it is set
	// Guess scans the rest of the stack for return addresses where a walk would
	// end short. Every frame from there on is marked [ViaGuess].
	Guess bool
}

// A Walker walks the stacks of one address space, one after another. It
// allocates only when it meets an address for the first time.
type Walker struct {
	cache    *Cache
	space    *symbols.Space
	options  Options
	steppers []Stepper
	arch     *regs.Arch
	abi      *abi
	cursor   Cursor
	sites    sites
	// generated outlives the sites, since each entry is checked against the code when it is reused.
	generated map[framePC]*generatedFrame

	regs    regs.Set
	memory  stackMemory
	frame   Frame
	site    *site // of frame
	depth   int   // frames returned so far
	done    bool
	end     End
	visited visited
	// looseSP says that the stack pointer is only a lower bound. A frame record
	// on arm64 does not tell where its frame ends.
	looseSP bool
	// uncopied is where each register was saved, if that was outside the frozen memory.
	uncopied uncopied
}

// NewWalker returns a walker for space, whose target must have an Arch.
// The steppers are used with [Auto] only.
func (c *Cache) NewWalker(space *symbols.Space, options Options, steppers ...Stepper) *Walker {
	arch := space.Target().Arch
	w := &Walker{cache: c, space: space, options: options, arch: arch, abi: abiOf(arch), done: true}
	if options.Method == Auto {
		w.steppers = steppers
	}
	w.cursor.w = w
	return w
}

// Start begins a walk, with the space's mappings as they are now. Of the registers,
// only the pc and the stack pointer must be known. The memory is a copy of the stack.
func (w *Walker) Start(registers *regs.Set, memory vmem.Frozen) {
	w.regs, w.depth, w.done, w.end = *registers, 0, false, End{}
	w.memory = stackMemory{frozen: memory, wordSize: w.arch.WordSize}
	w.memory.start = registers.SP()
	w.memory.window = memory.Bytes(w.memory.start)
	w.uncopied.mask, w.frame.Via = 0, ViaRegs
	w.visited.reset(registers.SP())
	w.sites.age(w.space.Map())
}

// Next moves to the next frame, innermost first, and reports whether there is one.
func (w *Walker) Next() bool {
	switch {
	case w.done:
	case w.depth == 0:
		w.leaveStub()
		w.enter(w.siteAt(w.regs.PC(), true), w.regs.SP(), ViaRegs)
	case w.depth == maxFrames:
		w.done, w.end = true, End{TooDeep, w.frame.PC}
	case w.step() != stepped:
		w.done = !w.options.Guess || !w.guess()
	}
	return !w.done
}

// Frame returns the current frame.
func (w *Walker) Frame() Frame { return w.frame }

// Regs returns the registers of the current frame, valid until the next call of Next.
func (w *Walker) Regs() *regs.Set { return &w.regs }

// End says why the walk ended, once Next has returned false.
func (w *Walker) End() End { return w.end }

func (w *Walker) step() Verdict {
	s := w.site
	if s.signal != nil {
		return w.leaveSignalFrame(s.signal)
	}
	for _, stepper := range w.steppers {
		if verdict := stepper.Step(&w.cursor); verdict != NotMine {
			return verdict
		}
	}
	if !s.resolved {
		w.resolve(s)
	}
	if s.cancellable {
		w.supplyLink(s)
	}
	switch {
	case s.bottom:
		return w.stopAtBottom(s)
	case w.isNewThread(s):
		return w.stop(Root, s.pc)
	case !s.executable:
		return w.leaveWildCall()
	case w.options.Method == FramePointerOnly:
		return w.followFramePointer(false)
	case s.throw == jumping:
		return w.leaveForCatcher(s.cfi)
	case s.cfi != nil:
		return w.followCFI(s)
	case w.options.Method == CFIOnly:
		return w.stop(s.noCFI, s.pc)
	}
	return w.followCode(s)
}

func (w *Walker) stop(reason Reason, addr uint64) Verdict {
	w.end = End{reason, addr}
	return ended
}

// enter makes s the current frame. The other registers are already the frame's.
func (w *Walker) enter(s *site, sp uint64, via Via) Verdict {
	w.regs.Put(w.arch.PC, s.pc)
	w.regs.Put(w.arch.SP, sp)
	f := &w.frame
	if f.Via != ViaGuess { // what follows from a guess is a guess
		f.Via = via
	}
	f.PC, f.SP, f.Exact, f.Image = s.pc, sp, s.exact || s.synthetic, s.image
	f.FP, _ = w.regs.Get(w.arch.FP)
	w.site, w.looseSP = s, false
	w.depth++
	return stepped
}

// jump steps to a frame that a runtime or the kernel vouches for.
func (w *Walker) jump(pc, sp uint64, exact bool, via Via) Verdict {
	var s *site
	if exact {
		s = w.siteAt(pc, true)
	} else {
		s = w.returnSite(pc, true)
	}
	if s == nil {
		return ended
	}
	if !w.visited.add(sp, true) {
		return w.stop(BadFrame, sp)
	}
	return w.enter(s, sp, via)
}

// returnSite checks a return address. If it is none, it sets the end and returns nil.
func (w *Walker) returnSite(pc uint64, trusted bool) *site {
	pc &= w.abi.addressMask
	if pc == 0 {
		w.stop(ZeroReturn, w.frame.PC)
		return nil
	}
	switch s := w.siteAt(pc, false); {
	case !s.executable:
		w.stop(NoCode, pc)
	case !s.afterCall && !s.synthetic && !trusted:
		w.stop(BadReturn, pc)
	default:
		return s
	}
	return nil
}

// sameMapping reports whether two addresses may be on one stack.
func (w *Walker) sameMapping(a, b uint64) bool {
	mappings := w.space.Map()
	first, second := mappings.Find(a), mappings.Find(b)
	// The main stack may have grown since the mappings were read.
	return first == nil || second == nil || first == second
}
