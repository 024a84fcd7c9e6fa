package unwind

import (
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Stepper finds callers from a language runtime's own tables. It is offered
// every frame but signal trampolines, before the built-in methods.
type Stepper interface {
	// Step returns NotMine, having changed nothing, or the result of one of the
	// cursor's Return, Resume, FollowFramePointer and End.
	Step(*Cursor) Verdict
}

// A Verdict is a [Stepper]'s answer.
type Verdict uint8

// NotMine leaves a frame to the next method. The other verdicts come from a [Cursor].
const NotMine Verdict = 0

const (
	stepped Verdict = 1 + iota
	ended
)

// A Cursor is a [Stepper]'s view of a walk. It is valid during one Step.
type Cursor struct{ w *Walker }

// Frame returns the frame whose caller is wanted.
func (c *Cursor) Frame() Frame { return c.w.frame }

// Depth returns the number of frames that came before this one.
func (c *Cursor) Depth() int { return c.w.depth - 1 }

// Regs returns the frame's registers. Before it steps, a Stepper turns them into
// the caller's: it puts those that it can restore, and forgets those that the
// frame may have changed. Return and Resume set the pc and the stack pointer.
func (c *Cursor) Regs() *regs.Set { return &c.w.regs }

// Memory returns the memory that the walk reads.
func (c *Cursor) Memory() vmem.Frozen { return c.w.memory.frozen }

// Word reads a pointer-sized word of that memory.
func (c *Cursor) Word(addr uint64) (uint64, bool) { return c.w.memory.word(addr) }

// Return steps to a caller, which may be on another stack. The walk ends instead
// if pc is not in code, or if it has been at sp before; pc need not follow a call.
func (c *Cursor) Return(pc, sp uint64) Verdict { return c.w.jump(pc, sp, false, ViaRuntime) }

// Resume is Return for a frame that was interrupted at pc.
func (c *Cursor) Resume(pc, sp uint64) Verdict { return c.w.jump(pc, sp, true, ViaRuntime) }

// FollowFramePointer steps through the frame record of a function that is known
// to have set one up. The record must be aligned and further up the same stack;
// its return address need not follow a call.
func (c *Cursor) FollowFramePointer() Verdict { return c.w.followFramePointer(true) }

// End ends the walk; with [Root], at the bottom of the stack.
func (c *Cursor) End(end End) Verdict { return c.w.stop(end.Reason, end.Addr) }
