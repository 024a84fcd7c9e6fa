package dump

import (
	"slices"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
)

// mentionChildren tells of the descendants that a dump leaves out, if their parent seems only to look after them.
func mentionChildren(p *snapshot.Process, dumped []*snapshot.Process) {
	const fewThreads = 4 // of a supervisor; each thread's children are a file to read
	anyThread := func(test func(*snapshot.Thread) bool) bool {
		return slices.ContainsFunc(p.Threads, func(t snapshot.Thread) bool { return test(&t) })
	}
	idle := len(p.Threads) <= fewThreads && !anyThread(func(t *snapshot.Thread) bool { return t.State == snapshot.Running })
	if !idle && !anyThread(func(t *snapshot.Thread) bool { return t.Wait != nil && t.Wait.Kind == stack.WaitChild }) {
		return
	}
	others := slices.DeleteFunc(target.Descendants([]int{p.PID}), func(pid int) bool {
		return slices.ContainsFunc(dumped, func(d *snapshot.Process) bool { return d.PID == pid })
	})
	if len(others) > 0 {
		p.Notes = append(p.Notes, "the work may be in its "+notes.Count(len(others), "descendant")+", which -f dumps too")
	}
}
