package dumpview

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// goProcess prints a Go program. Its goroutines are the story, unless a thread has
// crashed or is deadlocked; threads that would only repeat a goroutine are left out.
func (v *view) goProcess(goroutines []stack.Coroutine, threads []*threadGroup) {
	for ; len(threads) > 0 && threads[0].rank <= rankInFinding; threads = threads[1:] {
		v.threadGroup(threads[0])
	}
	groups, hiddenGoroutines := v.groupGoroutines(goroutines)
	repeated := map[int]bool{}
	for _, group := range groups {
		v.goroutineGroup(group)
		for _, g := range group {
			if g.TID != 0 && len(g.Frames) > 0 {
				repeated[g.TID] = true
			}
		}
	}
	hiddenThreads := 0
	for _, g := range threads {
		g.threads = slices.DeleteFunc(g.threads, func(t *stack.Thread) bool {
			if v.Internals || len(t.Registers) > 0 || hasValues(t.Frames) || g.rank == rankHolder {
				return false
			}
			if t.System && !repeated[t.TID] {
				hiddenThreads++
			}
			return t.System || repeated[t.TID]
		})
		if len(g.threads) > 0 {
			v.threadGroup(g)
		}
	}
	if hiddenGoroutines+hiddenThreads > 0 {
		v.line()
		v.note("%s and %s of the runtime's own (--internals shows them)", plural(hiddenGoroutines, "goroutine"), plural(hiddenThreads, "thread"))
	}
}

func (v *view) goroutineGroup(group []*stack.Coroutine) {
	first := group[0]
	var threads []*stack.Thread
	ids := make([]string, len(group))
	for i, g := range group {
		ids[i] = strconv.FormatUint(g.ID, 10)
		if g.TID != 0 && v.thread(g.TID) != nil && v.thread(g.TID).Syscall != nil {
			threads = append(threads, v.thread(g.TID))
		}
	}
	who, what := "goroutine "+ids[0], printable.Text(first.State)
	if len(ids) > 1 {
		who = typeset.Count(len(ids)) + " goroutines (" + v.span(ids) + ")"
	} else if first.TID != 0 {
		what += " on thread " + strconv.Itoa(first.TID)
	}
	common, each := v.activities(threads)
	what += prefixed(": ", common)
	if first.Moved {
		what += v.paint(notice, "; moved while being read")
	}
	v.line()
	v.line(v.paint(title, who), " ", what)
	for _, line := range each {
		v.line("  ", line)
	}
	v.frames(first.Frames)
	v.end(first.Frames, first.End, "")
	if first.Creator != nil {
		v.line("  ", v.paint(faint, "created by "), v.name(first.Creator), "  ", v.paint(source, v.location(first.Creator)))
	}
}

// groupGoroutines puts the running first, then the main one, then the most numerous: a leak.
func (v *view) groupGoroutines(goroutines []stack.Coroutine) (groups [][]*stack.Coroutine, hidden int) {
	type goroutineKey struct {
		frames        int32
		creator       int32 // zero for none
		state, end    string
		system, moved bool
	}
	index := map[goroutineKey]int{}
	for i := range goroutines {
		g := &goroutines[i]
		if g.System && !v.Internals {
			hidden++
			continue
		}
		key := goroutineKey{frames: v.stack(g.Frames), state: g.State, end: g.End, system: g.System, moved: g.Moved}
		if g.Creator != nil {
			key.creator = 1 + v.frameID(g.Creator)
		}
		at, ok := index[key]
		if !ok {
			at, index[key] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], g)
	}
	order := func(g *stack.Coroutine) int {
		return slices.Index([]bool{!g.System && g.State == "running", g.ID == 1, !g.System, true}, true)
	}
	slices.SortStableFunc(groups, func(a, b []*stack.Coroutine) int {
		return cmp.Or(cmp.Compare(order(a[0]), order(b[0])), cmp.Compare(len(b), len(a)))
	})
	return groups, hidden
}
