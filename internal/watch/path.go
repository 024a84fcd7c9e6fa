package watch

import (
	"hash/maphash"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/target"
)

// A step is one frame of a stack, in a form that outlives the session's caches.
type step struct{ place, sp uint64 }

// A path is a stack, outermost frame first.
type path []step

var seed = maphash.MakeSeed()

func pathOf(frames []lang.Frame) path {
	p := make(path, len(frames))
	for i := range frames {
		f := &frames[i]
		place := f.PC
		if f.Site != nil && !f.Site.InFile {
			call := &f.Site.Calls[len(f.Site.Calls)-1]
			place = maphash.String(seed, call.Function) + uint64(call.Line)
		}
		p[len(p)-1-i] = step{place, f.SP}
	}
	return p
}

// id is the same for equal stacks of different threads.
func (p path) id() (id uint64) {
	for _, s := range p {
		id = maphash.Comparable(seed, [2]uint64{id, s.place})
	}
	return id
}

// An errand is what a thread has left its idle wait to do. While it stays the same, the thread has not been back.
type errand struct {
	// loop is the frame in which the stack parts from that of the idle wait, with the call that it is making.
	loop step
	// state is a hash of that frame's bytes. A saturated server is never seen idle, but its loop moves on to the next request.
	state uint64
}

// errandOf compares a stack with the thread's idle wait. It returns the zero errand if the thread is
// in the loop's own code, and false if the two stacks share no root, as those of two goroutines do not.
func errandOf(r *target.Reading, now, idle path) (errand, bool) {
	const mostBytes = 32 << 10
	depth := 0
	for depth < min(len(now), len(idle)) && now[depth] == idle[depth] {
		depth++
	}
	if depth == len(now) || depth == len(idle) || now[0].sp != idle[0].sp {
		return errand{}, false
	}
	if depth == len(now)-1 {
		return errand{}, true
	}
	e := errand{loop: now[depth]}
	// The C library may be filling in the loop's own variables, and an interpreter's frame is also its callee's.
	callee := &r.Frames[len(now)-2-depth]
	ownCallee := callee.SP != e.loop.sp && (callee.Image == nil || !target.IsCLibrary(callee.Image.Path) && callee.Image.Path != "[vdso]")
	if outer := slices.IndexFunc(now, func(s step) bool { return s.sp == e.loop.sp }) - 1; ownCallee && outer >= 0 {
		bytes := r.Stack.Bytes(e.loop.sp)
		e.state = maphash.Bytes(seed, bytes[:min(uint64(len(bytes)), now[outer].sp-e.loop.sp, mostBytes)])
	}
	return e, true
}
