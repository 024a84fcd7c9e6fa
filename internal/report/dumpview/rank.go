package dumpview

import "github.com/fpstack/fpstack/internal/stack"

// A rank says how likely a thread or a task is to be what the reader came for; lower comes first.
type rank int

const (
	rankCrashed rank = iota
	rankInFinding
	rankHolder
	rankUninterruptible
	rankRunning
	rankLockWaiter
	rankTask
	rankMain
	rankIdle
)

// ranks holds what threads and tasks owe to the findings and to those that wait for them.
type ranks map[stack.Owner]rank

func threadNode(tid int) stack.Owner { return stack.Owner{ID: uint64(tid)} }

func (given ranks) give(r rank, nodes ...stack.Owner) {
	for _, node := range nodes {
		if old, ok := given[node]; !ok || r < old {
			given[node] = r
		}
	}
}

func (given ranks) add(p *stack.Process) {
	holders := func(w *stack.Wait) {
		if waitsForLock(w) && w.OwnerGone == "" {
			given.give(rankHolder, threadNode(w.Owner))
			given.give(rankHolder, w.Owners...)
		}
	}
	if p.Crash != nil {
		given.give(rankCrashed, threadNode(p.Crash.TID))
	}
	for i := range p.Findings {
		given.give(rankInFinding, members(&p.Findings[i])...)
	}
	for i := range p.Threads {
		holders(p.Threads[i].Wait)
	}
	for t := range tasks(p) {
		holders(t.Wait)
	}
}

// threadRanks covers a whole dump, since a thread may wait for one of another process.
func threadRanks(dump *stack.Dump) ranks {
	given := ranks{}
	for i := range dump.Processes {
		given.add(&dump.Processes[i])
	}
	return given
}

// taskRanks covers one process, since the IDs of tasks are its own.
func taskRanks(p *stack.Process) ranks {
	given := ranks{}
	given.add(p)
	return given
}

func members(f *stack.Finding) []stack.Owner {
	if len(f.Members) > 0 {
		return f.Members
	}
	nodes := make([]stack.Owner, len(f.Threads))
	for i, tid := range f.Threads {
		nodes[i] = threadNode(tid)
	}
	return nodes
}

// waitsForLock reports whether a wait is for a lock whose holder is known.
func waitsForLock(w *stack.Wait) bool {
	return isLock(w) && (w.Owner != 0 || len(w.Owners) > 0)
}

func rankOfThread(t *stack.Thread, given ranks) rank {
	if r, ok := given[threadNode(t.TID)]; ok {
		return r
	}
	switch {
	case len(t.Holds) > 0:
		return rankHolder
	case t.State == "disk sleep":
		return rankUninterruptible
	case t.State == "running":
		return rankRunning
	case waitsForLock(t.Wait):
		return rankLockWaiter
	}
	return rankIdle
}

func rankOfTask(t *stack.Coroutine, given ranks) rank {
	if r, ok := given[nodeOf(t)]; ok {
		return r
	}
	switch {
	case t.System:
		return rankTask
	case t.State == "running":
		return rankRunning
	case waitsForLock(t.Wait):
		return rankLockWaiter
	}
	return rankTask
}
