package diagnose

// A dump reads threads one after another while they run, so its waits never all held
// at once, and a healthy program can show a cycle. A hang is proven like this: count
// each member's context switches, read the locks anew, and see that every member is
// still in the same call with the same count. None of them ran in between, so what
// the locks said was true of all at one instant; and such a state is final.

import (
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	// settle separates two proofs of a hang that may yet pass.
	settle = 100 * time.Millisecond
	// attempts allows for members that a signal wakes in vain.
	attempts = 3
)

// confirm returns the suspects that are hangs.
func confirm(suspects []suspect) []suspect {
	proven := prove(suspects)
	if slices.ContainsFunc(proven, suspect.mayPass) {
		time.Sleep(settle)
		proven = prove(proven)
	}
	still := map[*waiter]bool{}
	for _, s := range proven {
		still[s.waiters[0]] = true
	}
	// An owner that seemed to be gone may only have been new, and a thread that seemed to wait for itself has just got the lock.
	for _, s := range suspects {
		if (s.kind == stack.Abandoned || len(s.waiters) == 1) && !still[s.waiters[0]] {
			for _, w := range s.waiters {
				w.thread.Wait.Owner, w.thread.Wait.OwnerGone = 0, ""
			}
		}
	}
	return proven
}

func (s suspect) live() bool { return s.waiters[0].target.live() }

// mayPass reports whether one proof is too little. A program that uses a mutex as a semaphore
// has threads that wait for themselves or for one that has exited, until a third unlocks it.
// And a runtime's word on its own lock is less sure than the kernel's.
func (s suspect) mayPass() bool {
	return s.live() && (s.kind == stack.Abandoned || len(s.waiters) == 1 ||
		slices.ContainsFunc(s.waiters, func(w *waiter) bool { return w.byRuntime }))
}

// prove looks at all suspects in one go, so that what they share is read once.
func prove(suspects []suspect) []suspect {
	proven := make([]bool, len(suspects))
	for range attempts {
		look := secondLook{switches: map[*waiter]int{}, again: map[*target]map[int]*stack.Wait{}}
		for i, s := range suspects {
			if proven[i] = proven[i] || !s.live(); !proven[i] { // nothing moves in a core
				look.begin(s)
			}
		}
		for i, s := range suspects {
			proven[i] = proven[i] || look.holds(s)
		}
	}
	var kept []suspect
	for i, s := range suspects {
		if proven[i] {
			kept = append(kept, s)
		}
	}
	return kept
}

type secondLook struct {
	switches map[*waiter]int
	again    map[*target]map[int]*stack.Wait // what runtimes report in a new dump, by TID
}

func (l secondLook) begin(s suspect) {
	for _, w := range s.waiters {
		l.switches[w] = w.switches()
	}
	for _, t := range s.targets() {
		t.forget()
	}
}

func (l secondLook) holds(s suspect) bool {
	all := func(byRuntime bool, test func(*waiter) bool) bool {
		return !slices.ContainsFunc(s.waiters, func(w *waiter) bool { return w.byRuntime == byRuntime && !test(w) })
	}
	// A thread that wants the GIL wakes every few milliseconds, so it cannot be shown
	// to stand still. It is enough that the GIL's holder does.
	return all(false, (*waiter).inSameCall) && all(true, l.reportedAgain) &&
		all(false, func(w *waiter) bool { return w.target.wait(w.thread) == verdict{*w.thread.Wait, true} }) &&
		all(false, func(w *waiter) bool { return w.inSameCall() && w.switches() == l.switches[w] })
}

func (l secondLook) reportedAgain(w *waiter) bool {
	if l.again[w.target] == nil {
		l.again[w.target] = map[int]*stack.Wait{}
		if dump := w.target.Again(); dump != nil {
			for _, thread := range dump.Threads {
				l.again[w.target][thread.TID] = thread.Wait
			}
		}
	}
	now := l.again[w.target][w.thread.TID]
	return now != nil && *now == *w.thread.Wait
}

func (w *waiter) switches() int {
	status := procfs.Status(w.target.threadFile(w.thread.TID, "status"))
	return status.Int("voluntary_ctxt_switches") + status.Int("nonvoluntary_ctxt_switches")
}

func (w *waiter) inSameCall() bool { return w.target.inSameCall(w.thread) }

// inSameCall reports whether a thread is blocked in the system call that the dump found it in.
func (t *target) inSameCall(thread *stack.Thread) bool {
	now, blocked := procfs.ParseSyscall(t.threadFile(thread.TID, "syscall"))
	if thread.Syscall == nil {
		return blocked && now.Number < 0
	}
	for i, arg := range thread.Syscall.Args {
		blocked = blocked && (now.Args[i]^uint64(arg))<<(64-8*t.arch.WordSize) == 0
	}
	return blocked && now.Number == thread.Syscall.Number
}
