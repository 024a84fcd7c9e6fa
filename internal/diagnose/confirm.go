package diagnose

import (
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

// A dump reads threads one after another while they run, so its waits never all held
// at once, and a healthy program can show a cycle. A hang is proven like this: count
// each member's context switches, read the locks anew, and see that every member is
// still in the same call with the same count. None of them ran in between, so what
// the locks said was true of all at one instant; and such a state is final.
//
// A task has no such count, and a thread that polls for its lock runs without getting
// anywhere. A hang with such a member must pass the proof twice, some time apart. So
// must every hang on a kernel where we have to wake a thread to see its call.

const (
	// settle separates two proofs of a hang that may yet pass.
	settle = 100 * time.Millisecond
	// attempts allows for members that a signal wakes in vain.
	attempts = 3
)

// confirm returns the suspects that are hangs.
func confirm(suspects []suspect) []suspect {
	proven := prove(suspects, true)
	if slices.ContainsFunc(proven, suspect.mayPass) {
		time.Sleep(settle)
		proven = prove(proven, false)
	}
	still := map[*waiter]bool{}
	for _, s := range proven {
		still[s.waiters[0]] = true
	}
	// An owner that seemed to be gone may only have been new, and a thread that seemed to wait for itself has just got the lock.
	for _, s := range suspects {
		if (s.kind == stack.Abandoned || len(s.waiters) == 1) && !still[s.waiters[0]] {
			for _, w := range s.waiters {
				w.wait.Owners, w.wait.OwnerGone = nil, ""
			}
		}
	}
	// A long queue that moves has waiters that do not.
	moving := map[lockKey]bool{}
	for _, s := range suspects {
		if w := s.waiters[0]; s.kind == stack.Stuck && !still[w] {
			moving[w.lock()] = true
		}
	}
	return slices.DeleteFunc(proven, func(s suspect) bool { return s.kind == stack.Stuck && moving[s.waiters[0].lock()] })
}

func (s suspect) live() bool { return s.waiters[0].target.Live() }

// mayPass reports whether one proof is too little. A program that uses a mutex as a semaphore
// has threads that wait for themselves or for one that has exited, until a third unlocks it.
func (s suspect) mayPass() bool {
	return s.live() && (s.kind == stack.Abandoned || len(s.waiters) == 1 ||
		slices.ContainsFunc(s.waiters, func(w *waiter) bool { return !w.standsStill() }))
}

// standsStill reports whether the kernel can show that a waiter has not run.
func (w *waiter) standsStill() bool { return w.staysInCall() && w.target.BlockedByStop == nil }

func (w *waiter) staysInCall() bool { return w.thread != nil && !w.wait.Polls }

// prove looks at all suspects in one go, so that what they share is read once.
func prove(suspects []suspect, first bool) (proven []suspect) {
	held := make([]bool, len(suspects))
	for range attempts {
		targets := map[*target]bool{}
		for i, s := range suspects {
			held[i] = held[i] || !s.live() // nothing moves in a core
			if held[i] {
				continue
			}
			for _, w := range s.waiters {
				targets[w.target] = true
				// All that is known of a stuck thread is that it has not run since the first proof.
				if w.standsStill() && (first || s.kind != stack.Stuck) {
					w.switches = w.target.countSwitches(w.thread.TID)
				}
			}
		}
		for t := range targets {
			t.forget()
		}
		for i, s := range suspects {
			held[i] = held[i] || s.holds()
		}
	}
	for i, s := range suspects {
		if held[i] {
			proven = append(proven, s)
		}
	}
	return proven
}

func (s suspect) holds() bool {
	all := func(test func(*waiter) bool) bool {
		return !slices.ContainsFunc(s.waiters, func(w *waiter) bool { return !test(w) })
	}
	inCall := func(w *waiter) bool { return !w.staysInCall() || w.target.StillInCall(w.thread) }
	return all(inCall) &&
		all(func(w *waiter) bool { return w.wait.Recheck() }) &&
		all(func(w *waiter) bool {
			return inCall(w) && (!w.standsStill() || w.target.countSwitches(w.thread.TID) == w.switches)
		})
}

func (t *target) countSwitches(tid int) uint64 {
	return procfs.Status(t.threadFile(tid, "status")).TurnsEnded()
}
