package dumpview

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// A shownFrame is what a reader sees of a frame. It leaves out the pc, so that the
// same stack is the same in every process.
type shownFrame struct {
	function, file, module, lang string
	line                         int
	offset                       stack.Hex // only where there is no line
	guessed                      bool
}

// A catalog numbers frames and stacks, so that they compare as integers.
type catalog struct {
	shown   intern.Table[shownFrame]
	values  intern.Table[string]
	stacks  intern.Stacks
	bySlice map[sliceID]int32
	// recent spares the frames of a deep recursion the hashing of their names.
	recent [64]int32
}

func newCatalog() *catalog { return &catalog{bySlice: map[sliceID]int32{}} }

func (c *catalog) frameID(f *stack.Frame) int32 {
	key := shownFrame{function: f.Function, file: f.File, module: f.Module, lang: f.Lang, line: f.Line, guessed: guessed(f)}
	switch {
	case f.Line != 0:
	case f.Module != "":
		key.offset = f.Offset
	case f.Function == "":
		key.offset = f.PC
	}
	recent := &c.recent[(f.PC+stack.Hex(f.Line))%stack.Hex(len(c.recent))]
	if len(c.shown.Values) == 0 || c.shown.Values[*recent] != key {
		*recent = c.shown.ID(key)
	}
	return *recent
}

func (c *catalog) stack(frames []stack.Frame) int32 {
	if id, known := c.bySlice[identify(frames)]; known {
		return id
	}
	ids := make([]int32, 0, len(frames))
	for i := range frames {
		f := &frames[i]
		ids = append(ids, c.frameID(f))
		if len(f.Args)+len(f.Locals) > 0 { // negative, to differ from every frame
			ids = append(ids, ^c.values.ID(fmt.Sprintf("%q%q", f.Args, f.Locals)))
		}
	}
	id := c.stacks.ID(ids)
	c.bySlice[identify(frames)] = id
	return id
}

func hasValues(frames []stack.Frame) bool {
	return slices.ContainsFunc(frames, func(f stack.Frame) bool { return len(f.Args)+len(f.Locals) > 0 })
}

// A rank says how likely a thread is to be what the reader came for; lower comes first.
type rank int

const (
	rankCrashed rank = iota
	rankInFinding
	rankHolder
	rankUninterruptible
	rankRunning
	rankLockWaiter
	rankMain
	rankIdle
)

// ranks returns the ranks that threads owe to the findings and to other threads.
func ranks(dump *stack.Dump) map[int]rank {
	given := map[int]rank{}
	give := func(tid int, r rank) {
		if old, ok := given[tid]; !ok || r < old {
			given[tid] = r
		}
	}
	for _, p := range dump.Processes {
		if p.Crash != nil {
			give(p.Crash.TID, rankCrashed)
		}
		for _, finding := range p.Findings {
			for _, tid := range finding.Threads {
				give(tid, rankInFinding)
			}
		}
		for i := range p.Threads {
			if w := p.Threads[i].Wait; waitsForLock(w) && w.OwnerGone == "" {
				give(w.Owner, rankHolder)
			}
		}
	}
	return given
}

func waitsForLock(w *stack.Wait) bool {
	return w != nil && w.Owner != 0 && w.Kind != stack.WaitJoin && w.Kind != stack.WaitChild
}

func (v *view) rank(t *stack.Thread) rank {
	if r, ok := v.ranks[t.TID]; ok {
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

// threadKey is what the threads of a group have in common. What they wait for may
// differ: a thousand readers of a thousand sockets are one group.
type threadKey struct {
	frames, kernel             int32
	rank                       rank
	state, end, holds, channel string
	alone                      int // the TID of a thread whose registers are shown
}

type threadGroup struct {
	threadKey
	threads []*stack.Thread
}

func (v *view) groupThreads(p *stack.Process) []*threadGroup {
	var groups []*threadGroup
	byKey := map[threadKey]*threadGroup{}
	for i := range p.Threads {
		t := &p.Threads[i]
		key := threadKey{frames: v.stack(t.Frames), kernel: v.stack(t.Kernel), rank: v.rank(t), state: t.State, end: t.End, channel: t.WaitChannel}
		if len(t.Holds) > 0 {
			key.holds = join(t.Holds)
		}
		if len(t.Registers) > 0 {
			key.alone = t.TID
		}
		if byKey[key] == nil {
			byKey[key] = &threadGroup{threadKey: key}
			groups = append(groups, byKey[key])
		}
		byKey[key].threads = append(byKey[key].threads, t)
	}
	order := func(g *threadGroup) rank {
		if g.threads[0].TID == p.PID {
			return min(g.rank, rankMain)
		}
		return g.rank
	}
	slices.SortStableFunc(groups, func(a, b *threadGroup) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(len(a.threads), len(b.threads)))
	})
	return groups
}

// A family is processes that run the same program and are at the same places in it.
type family struct {
	processes []*stack.Process
	groups    []*threadGroup
}

func (f *family) rank() rank {
	if len(f.groups) == 0 || f.groups[0].rank > rankInFinding {
		return rankIdle // keep the order of the process tree
	}
	return f.groups[0].rank
}

func (v *view) groupProcesses(dump *stack.Dump) []*family {
	var families []*family
	byKey := map[string]*family{}
	for i := range dump.Processes {
		p := &dump.Processes[i]
		groups := v.groupThreads(p)
		key := fmt.Appendf(nil, "%q%q%q", p.Name, p.Exe, p.Core)
		if p.Crash != nil || len(p.Goroutines) > 0 {
			key = fmt.Append(key, i)
		}
		for _, g := range groups {
			key = fmt.Append(key, g.threadKey)
		}
		f := byKey[string(key)]
		if f == nil {
			f = &family{groups: groups}
			byKey[string(key)] = f
			families = append(families, f)
		} else {
			for i, g := range groups {
				f.groups[i].threads = append(f.groups[i].threads, g.threads...)
			}
		}
		f.processes = append(f.processes, p)
	}
	slices.SortStableFunc(families, func(a, b *family) int { return cmp.Compare(a.rank(), b.rank()) })
	return families
}
