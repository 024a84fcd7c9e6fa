package diagnose

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// report adds a finding for each hang that is confirmed.
func (g *graph) report() {
	g.link()
	for _, s := range mergeStuck(confirm(g.suspects())) {
		behind, first := s.behind(), s.waiters[0]
		// The thread that forks lives on under the child's number, and may still release what it held.
		isMain := func(w *waiter) bool { return w.node == snapshot.ThreadNode(first.target.PID) }
		if first.wait.OwnerGone == stack.Forked && !slices.ContainsFunc(slices.Concat(s.waiters, behind), isMain) {
			continue
		}
		finding := snapshot.Finding{Kind: s.kind, Members: nodes(s.waiters), Behind: nodes(behind)}
		finding.Summary = s.summary() + behindIt(len(behind))
		for _, t := range s.targets() {
			finding.Elsewhere = t != first.target
			t.Findings = append(t.Findings, finding)
		}
	}
}

// mergeStuck makes one suspect of each process's stuck waiters, which were proven one by one.
func mergeStuck(suspects []suspect) []suspect {
	var others, stuck []suspect
	index := map[*target]int{}
	for _, s := range suspects {
		t := s.waiters[0].target
		switch at, known := index[t]; {
		case s.kind != stack.Stuck:
			others = append(others, s)
		case known:
			stuck[at].waiters = append(stuck[at].waiters, s.waiters...)
		default:
			index[t] = len(stuck)
			stuck = append(stuck, s)
		}
	}
	return append(others, stuck...)
}

func nodes(waiters []*waiter) []snapshot.Node {
	all := make([]snapshot.Node, len(waiters))
	for i, w := range waiters {
		all[i] = w.node
	}
	return all
}

func (s suspect) summary() string {
	first, processes := s.waiters[0], len(s.targets())
	wait := first.wait
	switch {
	case s.kind == stack.Stuck:
		return s.stuckSummary()
	case wait.OwnerGone != "" && len(wait.Owners) == 0:
		return "ABANDONED LOCK: a thread has exited without releasing " + wait.What
	case wait.OwnerGone == stack.Forked:
		return fmt.Sprintf("ABANDONED LOCK: %s was held by %s when this process was forked", wait.What, named(wait.Owners[0]))
	case wait.OwnerGone == stack.Exited:
		return fmt.Sprintf("ABANDONED LOCK: %s has exited without releasing %s", named(wait.Owners[0]), wait.What)
	case s.kind == stack.Refused:
		return fmt.Sprintf("REFUSED LOCK: the kernel found that %s would deadlock, or that the owner has exited", named(first.node))
	case processes > 1:
		return fmt.Sprintf("DEADLOCK of %s in %d processes", counted(s.waiters), processes)
	case len(s.waiters) == 1:
		return fmt.Sprintf("DEADLOCK: %s waits for itself", named(first.node))
	}
	return "DEADLOCK of " + counted(s.waiters)
}

func (s suspect) stuckSummary() string {
	locks := map[lockKey]bool{}
	for _, w := range s.waiters {
		locks[w.lock()] = true
	}
	what := s.waiters[0].wait.What + ", whose owner is not known"
	if len(locks) > 1 {
		what = fmt.Sprintf("%d locks whose owners are not known", len(locks))
	}
	evidence := fmt.Sprintf("no change in %v", settle)
	if !s.live() {
		evidence = "a core cannot show for how long"
	}
	return fmt.Sprintf("STUCK: %s waiting for %s (%s)", counted(s.waiters), what, evidence)
}

func named(n snapshot.Node) string { return fmt.Sprint(n.Kind.Noun(), " ", n.ID) }

// counted gives "2 threads", or "1 thread and 3 goroutines".
func counted(waiters []*waiter) (text string) {
	var kinds []stack.TaskKind
	counts := map[stack.TaskKind]int{}
	for _, w := range waiters {
		if counts[w.node.Kind] == 0 {
			kinds = append(kinds, w.node.Kind)
		}
		counts[w.node.Kind]++
	}
	for i, kind := range kinds {
		if i > 0 {
			text += " and "
		}
		text += notes.Count(counts[kind], kind.Noun())
	}
	return text
}

func behindIt(n int) string {
	switch n {
	case 0:
		return ""
	case 1:
		return "; 1 more waits behind it"
	}
	return fmt.Sprintf("; %d more wait behind it", n)
}
