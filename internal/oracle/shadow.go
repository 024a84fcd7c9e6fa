package oracle

import (
	"slices"

	"github.com/fpstack/fpstack/regs"
)

// A caller is a frame that waits for its callee, or for a signal handler.
type caller struct {
	pc, sp      uint64
	regs        regs.Set // as it left them
	interrupted bool
}

// A shadow is the true stack, outermost first, kept from the calls and returns that were made.
type shadow struct {
	callers  []caller
	returned map[uint64]bool // every address that a call has returned to, as setjmp does
}

// largestFrame tells a jump within a frame from a jump to another stack.
const largestFrame = 1 << 20

func (s *shadow) push(c caller) { s.callers = append(s.callers, c) }

// top returns the innermost caller, or nil.
func (s *shadow) top() *caller {
	if len(s.callers) == 0 {
		return nil
	}
	return &s.callers[len(s.callers)-1]
}

// resume pops an interrupted frame if the thread is back in it.
func (s *shadow) resume(now *regs.Set) {
	if top := s.top(); top != nil && top.interrupted && top.sp == now.SP() && top.pc == now.PC() {
		s.callers = s.callers[:len(s.callers)-1]
	}
}

// staysInFrame reports whether a computed jump was a switch or a tail call.
func (s *shadow) staysInFrame(now *regs.Set) bool {
	top := s.top()
	if top == nil {
		return true
	}
	if top.sp == now.SP() { // where a call pushes nothing, a frame can be empty
		return now.Arch.Link != regs.None && !s.returned[now.PC()] && top.pc != now.PC()
	}
	return top.sp-now.SP() < largestFrame
}

// land follows a return, a longjmp, a throw or a switch of stacks, and reports
// whether it led to a frame that is on the shadow stack.
func (s *shadow) land(now *regs.Set) bool {
	pc, sp := now.PC(), now.SP()
	s.returned[pc] = true
	if top := s.top(); top != nil && top.pc == pc && sp-top.sp < largestFrame {
		s.callers = s.callers[:len(s.callers)-1]
		return true
	}
	// The frame's sp may differ from that at its call by the arguments that it had pushed.
	found := -1
	for i, c := range slices.Backward(s.callers) {
		if sp-c.sp < largestFrame && (found < 0 || c.sp > s.callers[found].sp) {
			found = i
		}
	}
	// Go returns to a caller whose whole stack it has moved.
	for i, c := range slices.Backward(s.callers) {
		if c.pc == pc && (found < 0 || s.callers[found].sp != sp) {
			for j := range s.callers[:i] {
				s.callers[j].sp += sp - c.sp
			}
			found = i
			break
		}
	}
	s.callers = s.callers[:max(found, 0)]
	return found >= 0
}
