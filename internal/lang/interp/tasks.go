package interp

import (
	"fmt"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
)

// maxTaskFrames bounds the frames of all the tasks of a process together.
const maxTaskFrames = 1 << 21

// Tasks adds to a dump the tasks whose stacks are activations alone.
type Tasks struct {
	dump   *snapshot.Process
	stacks map[string][]stack.Frame // by their sites
	frames int
}

// NewTasks returns the means to add to a dump.
func NewTasks(dump *snapshot.Process) *Tasks {
	return &Tasks{dump: dump, stacks: map[string][]stack.Frame{}}
}

// Add numbers a task and gives it its stack. With no activations, it is one that would not stand still to be read.
func (ts *Tasks) Add(task snapshot.Task, activations []Activation) snapshot.Node {
	task.ID = uint64(len(ts.dump.Tasks) + 1)
	task.Frames, task.End = ts.share(activations)
	if len(activations) == 0 {
		task.End, task.Moved = "it ran while it was read", true
	}
	ts.dump.Tasks = append(ts.dump.Tasks, task)
	return task.Node()
}

// share returns one array for all the tasks with the same stack.
func (ts *Tasks) share(activations []Activation) (frames []stack.Frame, end string) {
	var key []byte
	for _, a := range activations {
		key = fmt.Appendf(key, "%p", a.Site)
	}
	if frames := ts.stacks[string(key)]; frames != nil {
		return frames, stack.Root
	}
	if ts.frames+len(activations) > maxTaskFrames {
		return nil, unwind.TooDeep.String()
	}
	ts.frames += len(activations)
	for _, a := range activations {
		frame := a.Site.Calls[0]
		frame.Via = unwind.ViaRuntime.String()
		frames = append(frames, frame)
	}
	ts.stacks[string(key)] = frames
	return frames, stack.Root
}
