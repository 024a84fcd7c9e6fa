package lang

import (
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
	"github.com/fpstack/fpstack/unwind"
)

// maxTaskFrames bounds the frames of all the distinct stacks together.
const maxTaskFrames = 1 << 21

// TaskFrames gives suspended tasks their frames. Thousands may wait in one place, so equal stacks share a slice.
type TaskFrames struct {
	sites  intern.Table[*Site]
	stacks intern.Stacks
	frames [][]stack.Frame // by the number of the stack
	ids    []int32
	total  int
}

// Of returns the frames of a chain of calls. It does not keep chain.
// It reports false, with no frames, once the stacks so far have used up the bound.
func (t *TaskFrames) Of(chain []*Site) ([]stack.Frame, bool) {
	if t.total > maxTaskFrames {
		return nil, false
	}
	t.ids = t.ids[:0]
	for _, site := range chain {
		t.ids = append(t.ids, t.sites.ID(site))
	}
	id := t.stacks.ID(t.ids)
	if int(id) == len(t.frames) {
		frames := make([]stack.Frame, len(chain))
		for i, site := range chain {
			frames[i] = site.Calls[0]
			frames[i].Via = unwind.ViaRuntime.String()
		}
		t.frames, t.total = append(t.frames, frames), t.total+len(frames)
	}
	return t.frames[id], true
}
