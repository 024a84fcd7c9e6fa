package interp

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
)

// Tasks adds to a dump the tasks whose stacks are activations alone.
type Tasks struct {
	dump   *snapshot.Process
	frames lang.TaskFrames
}

// NewTasks returns the means to add to a dump.
func NewTasks(dump *snapshot.Process) *Tasks {
	return &Tasks{dump: dump}
}

// Add numbers a task and gives it its stack. With no activations, it is one that would not stand still to be read.
func (ts *Tasks) Add(task snapshot.Task, activations []Activation) snapshot.Node {
	task.ID = uint64(len(ts.dump.Tasks) + 1)
	chain := make([]*lang.Site, len(activations))
	for i, a := range activations {
		chain[i] = a.Site
	}
	frames, fit := ts.frames.Of(chain)
	task.Frames, task.End = frames, stack.Root
	switch {
	case !fit:
		task.End = unwind.TooDeep.String()
	case len(activations) == 0:
		task.End, task.Moved = "it ran while it was read", true
	}
	ts.dump.Tasks = append(ts.dump.Tasks, task)
	return task.Node()
}
