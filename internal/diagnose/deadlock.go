package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/stack"
)

// A graph holds, by TID, the threads that only their Wait.Owner can release.
type graph map[int]*waiter

type waiter struct {
	target    *target
	thread    *stack.Thread
	byRuntime bool // a runtime reported the wait
}

// A suspect is a hang that a second look has yet to confirm: a cycle, or the waiters of a lock that they cannot get.
type suspect struct {
	kind    stack.FindingKind
	waiters []*waiter
}

func (g graph) next(w *waiter) *waiter {
	if w.thread.Wait.OwnerGone != "" {
		return nil
	}
	return g[w.thread.Wait.Owner]
}

func (g graph) suspects() []suspect {
	type lockID struct {
		target *target
		addr   stack.Hex
	}
	var found []suspect
	abandoned := map[lockID]int{}
	reachedFrom := map[*waiter]int{}
	for _, tid := range slices.Sorted(maps.Keys(g)) {
		w := g[tid]
		if wait := w.thread.Wait; wait.OwnerGone != "" {
			id := lockID{w.target, wait.Address}
			if _, ok := abandoned[id]; !ok {
				abandoned[id] = len(found)
				found = append(found, suspect{kind: stack.Abandoned})
			}
			found[abandoned[id]].waiters = append(found[abandoned[id]].waiters, w)
		}
		if w.thread.Wait.What == refusedMutex {
			found = append(found, suspect{stack.Refused, []*waiter{w}})
		}
		var path []*waiter
		for ; w != nil && reachedFrom[w] == 0; w = g.next(w) {
			reachedFrom[w] = tid
			path = append(path, w)
		}
		if at := slices.Index(path, w); at >= 0 {
			cycle := path[at:]
			first := slices.Index(tids(cycle), slices.Min(tids(cycle)))
			found = append(found, suspect{stack.Deadlock, slices.Concat(cycle[first:], cycle[:first])})
		}
	}
	return found
}

func tids(waiters []*waiter) []int {
	ids := make([]int, len(waiters))
	for i, w := range waiters {
		ids[i] = w.thread.TID
	}
	return ids
}

// report adds a finding for each hang that is confirmed.
func (g graph) report() {
	suspects := g.suspects()
	if len(suspects) == 0 {
		return
	}
	waitersOf := map[*waiter][]*waiter{}
	for _, w := range g {
		waitersOf[g.next(w)] = append(waitersOf[g.next(w)], w)
	}
	for _, s := range confirm(suspects) {
		stuck := slices.Clone(s.waiters)
		for i := 0; i < len(stuck); i++ {
			for _, w := range waitersOf[stuck[i]] {
				// In a cycle, each member is waited for by the one before it.
				if s.kind != stack.Deadlock || i >= len(s.waiters) || w != s.waiters[(i+len(s.waiters)-1)%len(s.waiters)] {
					stuck = append(stuck, w)
				}
			}
		}
		first := s.waiters[0]
		dump := first.target.Dump
		// The thread that forks lives on under the child's number, and may still release what it held.
		if first.thread.Wait.OwnerGone == stack.Forked && !slices.Contains(tids(stuck), dump.PID) {
			continue
		}
		finding := stack.Finding{Kind: s.kind, Threads: tids(s.waiters), Behind: tids(stuck[len(s.waiters):])}
		slices.Sort(finding.Behind)
		finding.Summary = summarize(&finding, first.thread.Wait, len(s.targets()))
		dump.Findings = append(dump.Findings, finding)
		if s.kind == stack.Deadlock {
			for _, t := range s.targets() {
				t.Dump.Deadlocks = append(t.Dump.Deadlocks, finding.Threads)
			}
		}
	}
}

func (s suspect) targets() []*target {
	var targets []*target
	for _, w := range s.waiters {
		if !slices.Contains(targets, w.target) {
			targets = append(targets, w.target)
		}
	}
	return targets
}

func summarize(f *stack.Finding, first *stack.Wait, processes int) string {
	var text string
	switch {
	case first.OwnerGone == stack.Forked:
		text = fmt.Sprintf("ABANDONED LOCK: %s was held by thread %d when this process was forked", first.What, first.Owner)
	case first.OwnerGone == stack.Exited && first.Owner == 0:
		text = "ABANDONED LOCK: a thread has exited without releasing " + first.What
	case first.OwnerGone == stack.Exited:
		text = fmt.Sprintf("ABANDONED LOCK: thread %d has exited without releasing %s", first.Owner, first.What)
	case f.Kind == stack.Refused:
		text = fmt.Sprintf("REFUSED LOCK: the kernel found that thread %d would deadlock, or that the owner has exited", f.Threads[0])
	case processes > 1:
		text = fmt.Sprintf("DEADLOCK of %d threads in %d processes", len(f.Threads), processes)
	case len(f.Threads) == 1:
		text = fmt.Sprintf("DEADLOCK: thread %d waits for itself", f.Threads[0])
	default:
		text = fmt.Sprintf("DEADLOCK of %d threads", len(f.Threads))
	}
	switch len(f.Behind) {
	case 0:
		return text
	case 1:
		return text + "; 1 more waits behind it"
	}
	return fmt.Sprintf("%s; %d more wait behind it", text, len(f.Behind))
}
