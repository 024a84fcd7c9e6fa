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
		if len(f.Args)+len(f.Locals) > 0 || f.Repeats > 0 { // negative, to differ from every frame
			ids = append(ids, ^c.values.ID(fmt.Sprintf("%q%q%d %d", f.Args, f.Locals, f.Cycle, f.Repeats)))
		}
	}
	id := c.stacks.ID(ids)
	c.bySlice[identify(frames)] = id
	return id
}

func hasValues(frames []stack.Frame) bool {
	return slices.ContainsFunc(frames, func(f stack.Frame) bool { return len(f.Args)+len(f.Locals) > 0 })
}

// threadKey is what the threads of a group have in common. What they wait for may
// differ: a thousand readers of a thousand sockets are one group.
type threadKey struct {
	frames, kernel             int32
	rank                       rank
	state, end, holds, channel string
	runtimeState               string
	alone                      int // the TID of a thread whose registers are shown
}

type threadGroup struct {
	threadKey
	order   rank // its rank, raised if it has the main thread
	threads []*stack.Thread
}

func (v *view) groupThreads(p *stack.Process) []*threadGroup {
	var groups []*threadGroup
	byKey := map[threadKey]*threadGroup{}
	for i := range p.Threads {
		t := &p.Threads[i]
		key := threadKey{frames: v.stack(t.Frames), kernel: v.stack(t.Kernel), rank: rankOfThread(t, v.ranks), state: t.State, end: t.End, channel: t.WaitChannel}
		key.runtimeState = t.RuntimeState
		if len(t.Holds) > 0 {
			key.holds = join(t.Holds)
		}
		if len(t.Registers) > 0 {
			key.alone = t.TID
		}
		if byKey[key] == nil {
			byKey[key] = &threadGroup{threadKey: key, order: key.rank}
			if t.TID == p.PID {
				byKey[key].order = min(key.rank, rankMain)
			}
			groups = append(groups, byKey[key])
		}
		byKey[key].threads = append(byKey[key].threads, t)
	}
	slices.SortStableFunc(groups, func(a, b *threadGroup) int {
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(len(a.threads), len(b.threads)))
	})
	return groups
}

// A family is processes that run the same program and are at the same places in it.
type family struct {
	processes []*stack.Process
	groups    []*threadGroup
}

func (f *family) rank() rank {
	first := f.processes[0]
	if first.Crash == nil && len(first.Findings) > 0 {
		return rankInFinding
	}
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
		key := fmt.Appendf(nil, "%q%q%q%q", p.Name, p.Exe, p.Core, p.Notes)
		if p.Crash != nil || len(p.Goroutines)+len(p.Tasks) > 0 {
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
