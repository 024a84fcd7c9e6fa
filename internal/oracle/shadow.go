package oracle

import "github.com/fpstack/fpstack/regs"

// A caller is a frame that waits for its callee, or for a signal handler.
type caller struct {
	position
	interrupted bool
	outer       *caller
}

type position struct{ pc, sp uint64 }

func positionOf(r *regs.Set) position { return position{r.PC(), r.SP()} }

// A shadow is the true stack, kept from the calls and returns that were made.
type shadow struct {
	top *caller
	// returned is the stack at the last return to each position. A longjmp brings back that of its setjmp.
	returned map[position]*caller
}

// largestFrame tells a jump within a frame from a jump to another stack.
const largestFrame = 1 << 20

func (s *shadow) push(at position, interrupted bool) { s.top = &caller{at, interrupted, s.top} }

// match returns how many of callers, innermost first, are on the stack, and whether they are all of it.
func (s *shadow) match(callers []uint64) (n int, whole bool) {
	c := s.top
	for ; n < len(callers) && c != nil && c.pc == callers[n]; c = c.outer {
		n++
	}
	return n, c == nil
}

// resume pops an interrupted frame if the thread is back in it.
func (s *shadow) resume(now *regs.Set) {
	if s.top != nil && s.top.interrupted && s.top.position == positionOf(now) {
		s.top = s.top.outer
	}
}

// staysInFrame reports whether a jump to a computed address was a switch or a tail call.
func (s *shadow) staysInFrame(now *regs.Set) bool {
	switch {
	case s.top == nil:
		return true
	case s.top.sp == now.SP(): // where a call pushes nothing, a frame can be empty
		_, isReturn := s.returned[positionOf(now)]
		return now.Arch.Link != regs.None && !isReturn && s.top.pc != now.PC()
	}
	return s.top.sp-now.SP() < largestFrame
}

// isReturn reports whether the thread has come back to the innermost caller.
func (s *shadow) isReturn(now *regs.Set) bool {
	return s.top != nil && s.top.pc == now.PC() && now.SP()-s.top.sp < largestFrame
}

func (s *shadow) pop(now *regs.Set) {
	s.top = s.top.outer
	s.returned[positionOf(now)] = s.top
}

// land follows a longjmp, a throw or a switch of stacks, and reports whether it led to a frame that we know.
func (s *shadow) land(now position) bool {
	if stack, ok := s.returned[now]; ok {
		s.top = stack
		return true
	}
	// The frame's sp may differ from that at its call by the arguments that it had pushed.
	var found *caller
	for c := s.top; c != nil; c = c.outer {
		if now.sp-c.sp < largestFrame && (found == nil || c.sp > found.sp) {
			found = c
		}
	}
	// Go returns to a caller whose whole stack it has moved.
	for c := s.top; c != nil && (found == nil || found.sp != now.sp); c = c.outer {
		if c.pc == now.pc {
			for moved, distance := c, now.sp-c.sp; moved != nil; moved = moved.outer {
				moved.sp += distance
			}
			found = c
		}
	}
	s.top = nil
	if found != nil {
		s.top = found.outer
	}
	return found != nil
}
