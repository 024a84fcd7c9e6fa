package target

import (
	"io"
	"slices"

	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// largestCopy bounds the copy of one stack.
	largestCopy = 1 << 30
	// firstCopy is the size at which the copy of a stack starts out.
	firstCopy = 64 << 10
)

// reach is how much of a thread's memory a capture copies. It grows when a walk
// runs off the copy, and shrinks to the live part of the stack when one ends well.
type reach struct {
	limit int    // bytes above sp; zero for the default
	end   uint64 // where the stack's last frame was found to end
	// others are further stacks that the thread's frames lie on, as under an alternate signal stack.
	others []span
	age    int // walks since others last grew
}

type span struct{ start, end uint64 }

func (r *reach) copyOthers(memory io.ReaderAt, into *vmem.Snapshot) {
	for _, s := range r.others {
		into.Copy(memory, s.start, int(s.end-s.start))
	}
}

// extend makes the next capture hold the address that a walk lacked. It reports false if none can.
func (r *reach) extend(l *Live, from *Reading) bool {
	const mostOthers, nearby = 8, 1 << 20
	addr, sp := from.End.Addr, from.Regs.SP()
	m := l.Program.Process.Space.Map().Find(addr)
	if m == nil || m.Perm&vmem.Read == 0 || addr-sp < firstCopy && r.end == 0 {
		// The stack is new, or has grown beyond its mapping as we knew it.
		if l.Remap() {
			return true
		}
		if m == nil || m.Perm&vmem.Read == 0 {
			return false
		}
	}
	limit := uint64(max(r.limit, firstCopy))
	if sameStack := sp >= m.Start && sp <= addr; sameStack && addr-sp < limit+nearby || sameStack && m.Path == "[stack]" {
		if r.end > sp && addr-sp < limit {
			r.end = 0
			return true
		}
		grown := min(max(8*limit, addr-sp+firstCopy), m.End-sp, largestCopy)
		r.limit, r.end = int(max(grown, limit)), 0
		return grown > limit
	}
	r.age = 0
	for i := range r.others {
		if s := &r.others[i]; addr >= s.start && addr < s.end+nearby && s.start >= m.Start {
			before := s.end
			s.end = min(max(s.start+8*(s.end-s.start), addr+firstCopy), m.End, s.start+largestCopy)
			return s.end > before
		}
	}
	// Start lower, since by the next capture that stack may be deeper.
	start := addr - min(addr-m.Start, firstCopy/4)
	r.others = append(r.others, span{start, min(addr+firstCopy, m.End)})
	if len(r.others) > mostOthers {
		r.others = slices.Delete(r.others, 0, 1)
	}
	return true
}

// settle learns from a walk that needs no other capture.
func (r *reach) settle(from *Reading) {
	const lastFrame, othersLast = 512, 100
	if from.End.Reason == unwind.Root && from.Stack.Bytes(from.rootSP) != nil && len(r.others) == 0 {
		r.end = from.rootSP + lastFrame
	}
	r.age++
	if r.age > othersLast {
		r.others = r.others[:0]
	}
}
