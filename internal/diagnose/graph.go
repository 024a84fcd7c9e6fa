package diagnose

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// A graph is the threads and tasks whose waits only their owners can end.
type graph struct {
	waiters []*waiter
	byKey   map[nodeKey]*waiter
}

// A nodeKey names a node among all the processes of a dump.
type nodeKey struct {
	target *target // nil for a thread, since TIDs are unique among them
	snapshot.Node
}

func (t *target) key(n snapshot.Node) nodeKey {
	if n.IsThread() {
		return nodeKey{nil, n}
	}
	return nodeKey{t, n}
}

type waiter struct {
	target *target
	node   snapshot.Node
	thread *snapshot.Thread // nil for a task
	wait   *snapshot.Wait

	owners, waitedForBy []*waiter
	switches            uint64 // the thread's count when a proof began
}

// A lockKey names a lock among all the processes of a dump.
type lockKey struct {
	target *target
	addr   uint64
	what   string // if its address is not known
}

func (w *waiter) lock() lockKey {
	if w.wait.Address == 0 {
		return lockKey{target: w.target, what: w.wait.What}
	}
	return lockKey{target: w.target, addr: w.wait.Address}
}

// add adds the waiters of a process.
func (g *graph) add(t *target) {
	put := func(w waiter) bool {
		if w.wait == nil || w.wait.Recheck == nil || w.wait.Timed {
			return false
		}
		if g.byKey == nil {
			g.byKey = map[nodeKey]*waiter{}
		}
		g.byKey[t.key(w.node)] = new(w)
		g.waiters = append(g.waiters, g.byKey[t.key(w.node)])
		return true
	}
	for i := range t.Threads {
		thread := &t.Threads[i]
		put(waiter{target: t, node: snapshot.ThreadNode(thread.TID), thread: thread, wait: thread.Wait})
	}
	for i := range t.Tasks {
		task := &t.Tasks[i]
		if put(waiter{target: t, node: task.Node(), wait: task.Wait}) {
			continue
		}
		// A task that is on a thread waits for whatever that thread does.
		if carrier := g.byKey[t.key(snapshot.ThreadNode(task.TID))]; carrier != nil {
			g.byKey[t.key(task.Node())] = carrier
		}
	}
}

func byNode(a, b *waiter) int {
	return cmp.Or(cmp.Compare(a.node.Kind, b.node.Kind), cmp.Compare(a.node.ID, b.node.ID))
}

// link joins each waiter to those of its owners that wait too.
func (g *graph) link() {
	slices.SortStableFunc(g.waiters, byNode)
	for _, w := range g.waiters {
		if w.wait.OwnerGone != "" {
			continue
		}
		for _, node := range w.wait.Owners {
			if owner := g.byKey[w.target.key(node)]; owner != nil {
				w.owners = append(w.owners, owner)
				owner.waitedForBy = append(owner.waitedForBy, w)
			}
		}
	}
}

// A suspect is a hang that a second look has yet to confirm: a cycle, or the waiters of a lock that they cannot get.
type suspect struct {
	kind    stack.FindingKind
	waiters []*waiter
}

func (g *graph) suspects() []suspect {
	found := g.cycles()
	abandoned := map[lockKey]int{} // indexes of found
	for _, w := range g.waiters {
		switch {
		case w.wait.OwnerGone != "":
			lock := w.lock()
			if _, ok := abandoned[lock]; !ok {
				abandoned[lock] = len(found)
				found = append(found, suspect{kind: stack.Abandoned})
			}
			found[abandoned[lock]].waiters = append(found[abandoned[lock]].waiters, w)
		case w.wait.Refused:
			found = append(found, suspect{stack.Refused, []*waiter{w}})
		case w.target.BlockedByStop != nil: // nothing shows whether it has had the lock in between
		case len(w.wait.Owners) == 0 && w.target.Signal == nil: // a crash stops threads that would have gone on
			found = append(found, suspect{stack.Stuck, []*waiter{w}})
		}
	}
	return found
}

// cycles returns cycles that share no member, each from its lowest one.
func (g *graph) cycles() (found []suspect) {
	const finished = -1
	var path []*waiter
	depth := map[*waiter]int{} // on the path, from 1
	claimed := 0               // the path up to here has a member of a cycle
	var visit func(w *waiter)
	visit = func(w *waiter) {
		path = append(path, w)
		depth[w] = len(path)
		for _, owner := range w.owners {
			switch at := depth[owner]; {
			case at == 0:
				visit(owner)
			case at > claimed:
				cycle := path[at-1:]
				first := slices.Index(cycle, slices.MinFunc(cycle, byNode))
				found = append(found, suspect{stack.Deadlock, slices.Concat(cycle[first:], cycle[:first])})
				claimed = len(path)
			}
		}
		depth[w] = finished
		path = path[:len(path)-1]
		claimed = min(claimed, len(path))
	}
	for _, w := range g.waiters {
		if depth[w] == 0 {
			visit(w)
		}
	}
	return found
}

// behind returns those that wait, directly or not, for a suspect's members.
func (s suspect) behind() []*waiter {
	seen := map[*waiter]bool{}
	for _, w := range s.waiters {
		seen[w] = true
	}
	all := slices.Clone(s.waiters)
	for i := 0; i < len(all); i++ {
		for _, w := range all[i].waitedForBy {
			if !seen[w] {
				seen[w] = true
				all = append(all, w)
			}
		}
	}
	return slices.SortedFunc(slices.Values(all[len(s.waiters):]), byNode)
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
