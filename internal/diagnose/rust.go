package diagnose

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/vars"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// maxGuardedStack bounds what is searched for guards of one thread's stack.
const maxGuardedStack = 1 << 20

// A rustLock is a Mutex or an RwLock of Rust's standard library that some thread waits for.
type rustLock struct {
	writers, readers []*snapshot.Thread // those that have a guard of it
}

// explainRustWaits gives a wait to each thread that is blocked in Rust's standard library.
func (t *target) explainRustWaits() {
	locks := map[uint64]*rustLock{}
	var waiters []*snapshot.Thread
	var awaited []uint64
	for i := range t.Threads {
		thread := &t.Threads[i]
		if thread.Wait != nil || thread.Call == nil {
			continue
		}
		thread.Wait = t.rustWait(thread)
		if w := thread.Wait; w != nil && w.Kind != stack.WaitFutex {
			waiters = append(waiters, thread)
			if locks[w.Address] == nil {
				locks[w.Address], awaited = &rustLock{}, append(awaited, w.Address)
			}
		}
	}
	if len(waiters) == 0 {
		return
	}
	switches := t.findGuards(awaited, locks)
	for _, thread := range waiters {
		holders := t.rustHolders(thread.Wait, locks[thread.Wait.Address])
		for _, holder := range holders {
			thread.Wait.Owners = append(thread.Wait.Owners, snapshot.ThreadNode(holder.TID))
		}
		// A thread has the guards that it had for as long as it has not run.
		thread.Wait.Recheck = func() bool {
			return !slices.ContainsFunc(holders, func(h *snapshot.Thread) bool { return t.countSwitches(h.TID) != switches[h] })
		}
	}
}

// rustWait returns nil unless a thread waits for one of Rust's locks or condition variables.
func (t *target) rustWait(thread *snapshot.Thread) *snapshot.Wait {
	const (
		maxDepth     = 6 // the calls between one of these and its system call
		writersFutex = 4 // follows an RwLock's state
	)
	for i := range thread.Frames[:min(len(thread.Frames), maxDepth)] {
		function := thread.Frames[i].Label()
		if !strings.HasPrefix(function, "std::sys::") {
			continue
		}
		name, args := t.call(thread.Call)
		w := &snapshot.Wait{Address: args[0], Timed: args[3] != 0}
		switch {
		case name != "futex":
			return nil
		case strings.HasSuffix(function, "::Mutex::lock_contended"):
			w.Kind, w.What = stack.WaitMutex, "mutex "
		case strings.HasSuffix(function, "::RwLock::write_contended"):
			w.Kind, w.What, w.Address = stack.WaitRWLock, "rwlock ", args[0]-writersFutex
		case strings.HasSuffix(function, "::RwLock::read_contended"):
			w.Kind, w.What = stack.WaitRWLock, "rwlock "
		case strings.Contains(function, "::Condvar::wait"):
			w.Kind, w.What = stack.WaitFutex, "waiting on condition variable "
		default:
			continue
		}
		w.What += t.objectName(w.Address)
		return w
	}
	return nil
}

// rustHolders returns the threads whose guards the lock's own state bears out.
func (t *target) rustHolders(w *snapshot.Wait, lock *rustLock) []*snapshot.Thread {
	const countMask, writeLocked = 1<<30 - 1, 1<<30 - 1
	state, _ := t.memory.Uint32(w.Address)
	count := int(state & countMask)
	switch {
	case count == 0:
	case w.Kind == stack.WaitMutex || count == writeLocked:
		if len(lock.writers) == 1 {
			return lock.writers
		}
	case len(lock.readers) <= count: // a reader waits for them too, behind a writer
		return lock.readers
	}
	return nil
}

// findGuards searches the blocked threads, and returns each one's count of context switches at the time.
func (t *target) findGuards(awaited []uint64, locks map[uint64]*rustLock) map[*snapshot.Thread]uint64 {
	reader := vars.Reader{Space: t.Space, Memory: t.Memory}
	walker := unwind.NewCache().NewWalker(t.Space, unwind.Options{})
	switches := map[*snapshot.Thread]uint64{}
	var copied vmem.Snapshot
	for i := range t.Threads {
		thread := &t.Threads[i]
		switches[thread] = t.countSwitches(thread.TID)
		set, ok := t.registersNow(thread)
		if !ok {
			continue
		}
		mapping := t.Space.Map().Find(set.SP())
		if mapping == nil {
			continue
		}
		size := int(min(mapping.End-set.SP(), maxGuardedStack))
		copied.Reset(size)
		copied.Copy(t.Memory, set.SP(), size)
		if _, still := t.registersNow(thread); !still || t.countSwitches(thread.TID) != switches[thread] {
			continue
		}
		walker.Start(&set, &copied)
		for _, guard := range reader.Thread(walker, &copied, nil).Guards(awaited) {
			list := &locks[guard.Lock].writers
			if guard.Shared {
				list = &locks[guard.Lock].readers
			}
			if !slices.Contains(*list, thread) {
				*list = append(*list, thread)
			}
		}
	}
	return switches
}

// registersNow returns those of a thread that is still where the dump found it.
func (t *target) registersNow(thread *snapshot.Thread) (regs.Set, bool) {
	set := thread.Regs
	if set.Arch == nil || !t.Live() {
		return set, set.Arch != nil
	}
	now, blocked := t.BlockedNow(thread.TID)
	set.Keep(1<<set.Arch.PC | 1<<set.Arch.SP) // it may have run, and come back with others
	return set, blocked && now.SP == set.SP() && now.PC == set.PC()
}
