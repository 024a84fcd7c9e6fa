package golang

import (
	"fmt"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// maxOtherStack bounds the copy of a stack that the thread is not on.
	maxOtherStack = 1 << 20
	// maxUnknownStack is what is copied from the top of a stack whose sp is not known.
	maxUnknownStack = 64 << 10
)

// A threadList is the runtime's threads, as last read. A blocked thread shows
// neither its g register nor its thread pointer, so its m is found by TID.
type threadList struct {
	head     uint64 // the address of runtime.allm; zero until it is found
	all      []uint64
	byTID    map[uint64]uint64       // with TIDs as the target sees them
	local    lang.Cache[int, uint64] // those, by TIDs as we see them
	nextRead time.Time
}

// of returns the address of a prepared thread's m, or zero.
func (l *threadList) of(tid int) uint64 {
	if local := l.local[tid]; local != 0 {
		return l.byTID[local]
	}
	return 0
}

// readThreads rereads the list, but spends at most a tenth of the time on that: a
// thread that only runs C is never on it, and would have it read at every sample.
func (r *Runtime) readThreads() {
	list, start := &r.threads, time.Now()
	if start.Before(list.nextRead) {
		return
	}
	defer func() { list.nextRead = start.Add(10 * time.Since(start)) }()
	if list.head == 0 {
		r.readFile(func() { list.head = r.findThreadList() })
	}
	list.all, list.byTID = list.all[:0], map[uint64]uint64{}
	reader, seen := remote.Batch{Memory: r.target.Memory}, map[uint64]bool{}
	for at, _ := r.memory.Word(list.head); at != 0 && len(seen) < maxThreads && !seen[at]; {
		thread, ok := r.decodeM(reader.Read(remote.Range{Start: at, End: at + r.layout.m.size}))
		if !ok {
			break
		}
		if thread.tid == 0 && thread.next == 0 { // the first m learns its TID only after the runtime is set up
			thread.tid = uint64(r.target.LocalID(r.target.PID))
		}
		list.all, list.byTID[thread.tid], seen[at] = append(list.all, at), at, true
		at = thread.next
	}
	if len(seen) == maxThreads {
		r.target.Warn(fmt.Sprintf("only the first %d threads of %s are known to be Go's, so the stacks of others may end early", maxThreads, r.image.Path))
	}
}

// Prepare finds the m of a thread that is about to be captured.
func (r *Runtime) Prepare(tid int) {
	if !r.load() {
		return
	}
	list := &r.threads
	if list.of(tid) != 0 {
		return
	}
	list.local.Put(tid, uint64(r.target.LocalID(tid)))
	if list.of(tid) == 0 {
		r.readThreads()
	}
}

// Capture adds the stacks that the walk may cross to. A thread has three: its
// goroutine's, the system's and the signal handler's.
func (r *Runtime) Capture(tid int, set *regs.Set, into *vmem.Snapshot) {
	at := r.threads.of(tid)
	if at == 0 {
		return
	}
	thread, ok := r.decodeM(into.Copy(r.target.Memory, at, int(r.layout.m.size)))
	if local := r.threads.local[tid]; !ok || thread.tid != local && (thread.tid != 0 || thread.next != 0) {
		delete(r.threads.byTID, local)
		return
	}
	copyG := func(addr uint64) (copied g) {
		if addr != 0 {
			copied, _ = r.decodeG(into.Copy(r.target.Memory, addr, int(r.layout.g.size)))
		}
		return copied
	}
	sp, current := set.SP(), copyG(thread.current)
	r.completeStack(into, current.stack, sp)
	if current.stack.holds(sp) && !thread.mayHaveC {
		return
	}
	system := copyG(thread.system)
	r.completeStack(into, system.stack, sp)
	switch {
	case current.stack.holds(sp): // called back from C
		r.copyStack(into, span{system.sp, max(system.stack.hi, system.sp+maxUnknownStack)}, system.sp)
	case !system.stack.holds(sp) && copyG(thread.signal).stack.holds(sp): // the signal came on either
		r.copyStack(into, current.stack, 0)
		r.copyStack(into, system.stack, 0)
	case thread.vdsoSP != 0:
		r.copyStack(into, current.stack, thread.vdsoSP)
	default:
		r.copyStack(into, current.stack, current.sp)
	}
}

// completeStack copies a stack that sp is on, if what was copied of it stops short.
// A second capture would do too, but would favour the samples that need none.
func (r *Runtime) completeStack(into *vmem.Snapshot, stack span, sp uint64) {
	if copied := sp + uint64(len(into.Bytes(sp))); stack.holds(sp) && copied < stack.hi {
		r.copyStack(into, span{sp, stack.hi}, sp)
	}
}

// copyStack copies the part in use of a stack, given an sp that was saved for it.
func (r *Runtime) copyStack(into *vmem.Snapshot, stack span, sp uint64) {
	const switchFrame = 128 // the function that switched may have its own frame below the saved sp
	if stack.hi <= stack.lo {
		return
	}
	lo := stack.hi - min(stack.hi-stack.lo, maxUnknownStack)
	if stack.holds(sp) {
		lo = sp - min(sp-stack.lo, switchFrame)
	}
	into.Copy(r.target.Memory, lo, int(min(stack.hi-lo, maxOtherStack)))
}

// A thread is an m and its stacks, as they were captured. What was not captured is zero.
type thread struct {
	m
	current, system, signal g
}

func (r *Runtime) frozenThread(frozen vmem.Frozen, addr uint64) (t thread, ok bool) {
	t.m, ok = r.decodeM(frozen.Bytes(addr))
	if ok {
		t.current, _ = r.decodeG(frozen.Bytes(t.m.current))
		t.system, _ = r.decodeG(frozen.Bytes(t.m.system))
		t.signal, _ = r.decodeG(frozen.Bytes(t.m.signal))
	}
	return t, ok
}

// threadAt finds the thread that has sp on one of its stacks.
func (r *Runtime) threadAt(frozen vmem.Frozen, sp uint64) (thread, bool) {
	if len(r.threads.all) == 0 {
		r.readThreads()
	}
	for _, addr := range r.threads.all {
		if frozen.Bytes(addr) == nil {
			continue
		}
		t, ok := r.frozenThread(frozen, addr)
		// The bounds of a system stack that C made can be a guess.
		if ok && (t.current.stack.holds(sp) || t.system.stack.holds(sp) || t.signal.stack.holds(sp) || t.justSwitched(sp)) {
			return t, true
		}
	}
	return thread{}, false
}

// justSwitched reports whether sp is that of a function that has moved to the system
// stack. One that was called there lies deeper, under the frames of its callers.
func (t *thread) justSwitched(sp uint64) bool {
	const scratch = 48 // the most that such a function takes for itself, with alignment
	return t.system.sp != 0 && t.system.sp-sp <= scratch
}
