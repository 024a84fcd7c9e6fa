package dumpview

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// tasks yields the goroutines and the other tasks of a process.
func tasks(p *stack.Process) func(func(*stack.Coroutine) bool) {
	return func(yield func(*stack.Coroutine) bool) {
		for _, list := range [][]stack.Coroutine{p.Goroutines, p.Tasks} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func kindOf(t *stack.Coroutine) stack.TaskKind { return cmp.Or(t.Kind, stack.KindGoroutine) }

func nodeOf(t *stack.Coroutine) stack.Owner { return stack.Owner{Kind: kindOf(t), ID: t.ID} }

func taskTitle(t *stack.Coroutine) string {
	return nodeOf(t).String() + enclosed(" (", printable.Text(t.Name), ")")
}

// A tally counts tasks by their kind, in the order in which the kinds came.
type tally struct {
	kinds  []stack.TaskKind
	counts map[stack.TaskKind]int
}

func (t *tally) add(kind stack.TaskKind) {
	if t.counts == nil {
		t.counts = map[stack.TaskKind]int{}
	}
	if t.counts[kind] == 0 {
		t.kinds = append(t.kinds, kind)
	}
	t.counts[kind]++
}

func (t *tally) phrases() (phrases []string) {
	for _, kind := range t.kinds {
		phrases = append(phrases, plural(t.counts[kind], printable.Text(kind.Noun())))
	}
	return phrases
}

type taskKey struct {
	kind          stack.TaskKind
	frames        int32
	creator       int32 // zero for none
	rank          rank
	state, end    string
	system, moved bool
}

type taskGroup struct {
	taskKey
	tasks []*stack.Coroutine
}

// groupTasks sorts groups by rank, and within one the most numerous first: a leak.
func (v *view) groupTasks(p *stack.Process, hidden *tally) (groups []*taskGroup) {
	given := taskRanks(p)
	byKey := map[taskKey]*taskGroup{}
	for t := range tasks(p) {
		r := rankOfTask(t, given)
		if t.System && !v.Internals && r > rankHolder {
			hidden.add(kindOf(t))
			continue
		}
		key := taskKey{kind: kindOf(t), frames: v.stack(t.Frames), rank: r, state: t.State, end: t.End, system: t.System, moved: t.Moved}
		if t.Creator != nil {
			key.creator = 1 + v.frameID(t.Creator)
		}
		if byKey[key] == nil {
			byKey[key] = &taskGroup{taskKey: key}
			groups = append(groups, byKey[key])
		}
		byKey[key].tasks = append(byKey[key].tasks, t)
	}
	order := func(g *taskGroup) int {
		isMain := g.kind == stack.KindGoroutine && g.tasks[0].ID == 1
		return slices.Index([]bool{isMain, !g.system, true}, true)
	}
	slices.SortStableFunc(groups, func(a, b *taskGroup) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(order(a), order(b)), cmp.Compare(len(b.tasks), len(a.tasks)))
	})
	return groups
}

func (v *view) taskGroup(g *taskGroup) {
	first := g.tasks[0]
	who, state := taskTitle(first), printable.Text(g.state)
	var names []string
	var waits, labels phrases
	var awaiters []stack.Owner
	ids := make([]string, len(g.tasks))
	for i, t := range g.tasks {
		ids[i] = strconv.FormatUint(t.ID, 10)
		if t.Name != "" {
			names = append(names, printable.Text(t.Name))
		}
		if what, wait := v.taskActivity(t); what != "" {
			waits.add(ids[i], what, wait)
		}
		awaiters = append(awaiters, t.AwaitedBy...)
		if len(t.Labels) > 0 {
			labels.add(ids[i], labelText(t.Labels), nil)
		}
	}
	if len(ids) > 1 {
		who = plural(len(ids), printable.Text(g.kind.Noun())) + " (" + enclosed("", v.span(slices.Compact(names)), "; ") + v.span(ids) + ")"
	} else if first.TID != 0 {
		state += " on thread " + strconv.Itoa(first.TID)
	}
	common, each := v.summarise(&waits, len(ids))
	what := state + prefixed(": ", common)
	if strings.HasPrefix(common, state) {
		what = common
	}
	what += prefixed(", for ", waited(g.tasks))
	if g.rank <= rankHolder {
		what = v.paint(styleOf(g.rank), what)
	}
	if g.moved {
		what += v.paint(notice, "; moved while being read")
	}
	v.line()
	v.line(v.paint(title, who), " ", what)
	for _, line := range slices.Concat(each, v.remarks(&labels, len(ids), "labels")) {
		v.line("  ", line)
	}
	v.awaitedBy(awaiters)
	v.frames(first.Frames)
	v.end(first.Frames, first.End, "")
	if first.Creator != nil {
		v.line("  ", v.paint(faint, "created by "), v.name(first.Creator), "  ", v.paint(source, v.location(first.Creator)))
	}
}

func (v *view) awaitedBy(awaiters []stack.Owner) {
	slices.SortFunc(awaiters, func(a, b stack.Owner) int { return cmp.Compare(a.ID, b.ID) })
	var ids []string
	for _, o := range slices.Compact(awaiters) {
		ids = append(ids, strconv.FormatUint(o.ID, 10))
	}
	switch {
	case len(ids) == 1:
		v.line("  ", v.paint(faint, "awaited by "), printable.Text(awaiters[0].String()))
	case len(ids) > 1:
		v.line("  ", v.paint(faint, "awaited by "), plural(len(ids), printable.Text(awaiters[0].Kind.Noun())), " (", v.span(ids), ")")
	}
}

// taskActivity says what a task waits for, by itself or in a system call of its thread; or nothing.
func (v *view) taskActivity(t *stack.Coroutine) (string, *stack.Wait) {
	if t.Wait != nil {
		return printable.Text(t.Wait.String()), t.Wait
	}
	if thread := v.thread(t.TID); thread != nil && thread.Syscall != nil {
		return activity(thread), thread.Wait
	}
	return "", nil
}

func labelText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return printable.Text(strings.Join(pairs, " "))
}

// waited gives the time for which tasks have waited, or "" if that is unknown.
func waited(tasks []*stack.Coroutine) string {
	shortest, longest := tasks[0].Waited, tasks[0].Waited
	for _, t := range tasks {
		shortest, longest = min(shortest, t.Waited), max(longest, t.Waited)
	}
	unit := time.Second
	if kindOf(tasks[0]) == stack.KindGoroutine { // its runtime looks at the clock only when it collects garbage
		unit = time.Minute
	}
	from, to := shortest.Truncate(unit), longest.Truncate(unit)
	switch {
	case to == 0:
		return ""
	case from == to:
		return to.String()
	case from == 0:
		return "up to " + to.String()
	}
	return from.String() + " to " + to.String()
}
