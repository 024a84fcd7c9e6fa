package dumpview

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/stack"
)

// Profile counts a dump's threads and tasks by their stacks. As in the text, a thread that only
// repeats its task is not counted, nor, without internals, is what is a runtime's own.
func Profile(dump *stack.Dump, internals bool) *stack.Profile {
	c := counter{
		view:      view{Options: Options{Internals: internals}, catalog: newCatalog(), dump: dump},
		profile:   &stack.Profile{Metrics: []stack.Metric{{Name: "stacks", Unit: "count"}}, Start: dump.Time},
		locations: map[int32]*stack.Location{}, modules: map[stack.Module]*stack.Module{},
	}
	for i := range dump.Processes {
		c.add(&dump.Processes[i])
	}
	first := &dump.Processes[0]
	c.profile.Title = fmt.Sprintf("dump of %s (pid %d)", cmp.Or(first.Name, first.Exe), first.PID)
	return c.profile
}

type counter struct {
	view
	profile   *stack.Profile
	locations map[int32]*stack.Location // by the number of the frame
	modules   map[stack.Module]*stack.Module
}

func (c *counter) add(p *stack.Process) {
	groups := c.groupTasks(p, &tally{})
	for _, g := range groups {
		owner := &stack.Task{PID: p.PID, Command: p.Name, Thread: g.kind.Noun() + "s"}
		c.count(g.tasks[0].Frames, stack.Sample{Task: owner, State: g.state, End: g.end}, len(g.tasks))
	}
	repeated := c.repeatedThreads(groups)
	for i := range p.Threads {
		t := &p.Threads[i]
		if repeated[t.TID] || t.System && !c.Internals {
			continue
		}
		owner, state := &stack.Task{PID: p.PID, TID: t.TID, Command: p.Name, Thread: cmp.Or(t.RuntimeName, t.Name)}, t.State
		if t.Syscall != nil {
			state += " in " + t.Syscall.Name
		}
		c.count(t.Frames, stack.Sample{Task: owner, State: state, End: t.End}, 1)
	}
	for _, f := range p.Findings {
		c.remark(f.Summary)
	}
	for _, line := range slices.Concat(p.Notes, p.Warnings) {
		c.remark(line)
	}
}

func (c *counter) remark(line string) {
	if !slices.Contains(c.profile.Notes, line) {
		c.profile.Notes = append(c.profile.Notes, line)
	}
}

// count gives each call a location of its own, inlined or not.
func (c *counter) count(frames []stack.Frame, sample stack.Sample, n int) {
	if sample.State == "running" {
		sample.State = stack.Running
	}
	for i := range frames {
		id := c.frameID(&frames[i])
		if c.locations[id] == nil {
			frame := frames[i]
			frame.Inlined, frame.Args, frame.Locals = false, nil, nil
			c.locations[id] = &stack.Location{Address: uint64(frame.Offset), Module: c.module(&frame), Frames: []stack.Frame{frame}}
		}
		sample.Stack = append(sample.Stack, c.locations[id])
	}
	sample.Values = []int64{int64(n)}
	c.profile.Samples = append(c.profile.Samples, sample)
}

// module returns a frame's file, grown to hold its address.
func (c *counter) module(f *stack.Frame) *stack.Module {
	if f.Module == "" {
		return nil
	}
	key := stack.Module{Path: f.Module, BuildID: f.BuildID}
	if c.modules[key] == nil {
		c.modules[key] = new(key)
	}
	m := c.modules[key]
	m.End = max(m.End, uint64(f.Offset)+1)
	return m
}
