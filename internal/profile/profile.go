// Package profile adds stacks up into a profile.
package profile

import (
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
	"github.com/fpstack/fpstack/internal/symbolize"
	"github.com/fpstack/fpstack/unwind"
)

// mostTasks bounds the threads that a profile keeps apart, since a program can
// start them without end. Later ones are known by their names alone.
const mostTasks = 20_000

// A Builder adds stacks up into a profile. Its memory follows the number of distinct stacks.
type Builder struct {
	Profile stack.Profile

	names *symbolize.Symbolizer

	tasks     map[stack.Task]*stack.Task
	stacks    intern.Stacks
	locations [][]*stack.Location // by the number of the stack
	samples   map[sampleKey]int
	ids       []int32

	// latest is each task's last entry in the timeline; nil if none is kept.
	latest map[*stack.Task]int
	// summed is the timeline's length after it was last coarsened.
	summed int
	// handed is the values of the samples, one after another, at the last call of Fresh.
	handed []int64
}

type sampleKey struct {
	stack      int32
	task       *stack.Task
	state, end string
}

// New starts from a profile that has no samples. timeline keeps their order too.
func New(names *symbolize.Symbolizer, profile stack.Profile, timeline bool) *Builder {
	names.Starts = true
	b := &Builder{
		Profile: profile, names: names,
		tasks: map[stack.Task]*stack.Task{}, samples: map[sampleKey]int{},
	}
	if timeline {
		b.latest = map[*stack.Task]int{}
	}
	return b
}

// task returns the one pointer that stands for a thread.
func (b *Builder) task(task stack.Task) *stack.Task {
	if b.tasks[task] == nil && len(b.tasks) >= mostTasks {
		task.PID, task.TID = 0, 0
	}
	if b.tasks[task] == nil {
		b.tasks[task] = new(task)
	}
	return b.tasks[task]
}

// Sample returns the index of the sample that a stack belongs to.
func (b *Builder) Sample(task stack.Task, state string, frames []lang.Frame, end unwind.Reason) int {
	b.ids = b.ids[:0]
	for i := range frames {
		b.ids = append(b.ids, b.names.Locate(&frames[i]).ID)
	}
	id := b.stacks.ID(b.ids)
	if int(id) == len(b.locations) {
		locations := make([]*stack.Location, len(frames))
		for i := range frames {
			locations[i] = &b.names.Locate(&frames[i]).Location
		}
		b.locations = append(b.locations, locations)
	}
	key := sampleKey{id, b.task(task), state, end.String()}
	index, known := b.samples[key]
	if !known {
		index = len(b.Profile.Samples)
		b.samples[key] = index
		b.Profile.Samples = append(b.Profile.Samples, stack.Sample{
			Stack: b.locations[id], Task: key.task, State: state, End: key.end, Values: make([]int64, len(b.Profile.Metrics)),
		})
	}
	return index
}

// Add gives a sample one value for each metric, at a time since the start.
func (b *Builder) Add(index int, at time.Duration, values ...int64) {
	p := &b.Profile
	sample := &p.Samples[index]
	for i, value := range values {
		sample.Values[i] += value
	}
	if b.latest == nil {
		return
	}
	// In wall-clock time a thread leaves no gaps, so a long wait is one entry.
	if last, ok := b.latest[sample.Task]; ok && p.Mode == "wall" && p.Timeline[last].Sample == index {
		p.Timeline[last].At = at
		p.Timeline[last].Weight += values[p.Shown]
		return
	}
	if len(p.Timeline) >= max(mostTicks, 2*b.summed) {
		coarsen(p, at)
		b.summed = len(p.Timeline)
		clear(b.latest)
	}
	b.latest[sample.Task] = len(p.Timeline)
	p.Timeline = append(p.Timeline, stack.Tick{At: at, Sample: index, Weight: values[p.Shown]})
}

// Fresh returns a profile of what was added since its last call, which shares nothing that will change.
func (b *Builder) Fresh() *stack.Profile {
	b.names.Resolve()
	p := b.Profile
	p.Samples, p.Timeline = nil, nil
	width := len(p.Metrics)
	b.handed = append(b.handed, make([]int64, width*len(b.Profile.Samples)-len(b.handed))...)
	for i, sample := range b.Profile.Samples {
		before := b.handed[i*width:][:width]
		if slices.Equal(before, sample.Values) {
			continue
		}
		sample.Values = slices.Clone(sample.Values)
		for j, total := range sample.Values {
			sample.Values[j], before[j] = total-before[j], total
		}
		p.Samples = append(p.Samples, sample)
	}
	return &p
}

// Finish names the profile. Its notes say how to get the symbols that it lacks the most.
func (b *Builder) Finish() *stack.Profile {
	b.names.Resolve()
	var total int64
	unnamed := map[*stack.Module]int64{}
	for _, sample := range b.Profile.Samples {
		total += sample.Values[0]
		// Self time is what a missing name hides; a nameless _start is under every stack.
		for _, l := range sample.Stack[:min(len(sample.Stack), 3)] {
			if l.Module != nil && l.Frames[0].Function == "" {
				unnamed[l.Module] += sample.Values[0]
				break
			}
		}
	}
	if hint := b.names.Hint(unnamed, total/10+1); hint != "" {
		b.Profile.Notes = append(b.Profile.Notes, hint)
	}
	return &b.Profile
}

// Whole returns the share of the first metric whose stacks reach their root with no call missing, and the commonest other ending.
func (b *Builder) Whole() (share float64, otherwise string) {
	var total int64
	byEnd := map[string]int64{}
	for _, sample := range b.Profile.Samples {
		total += sample.Values[0]
		end := sample.End
		if end == stack.Root && slices.ContainsFunc(sample.Stack, isUnproved) {
			end = "calls that could not be proved"
		}
		byEnd[end] += sample.Values[0]
		if end != stack.Root && (otherwise == "" || byEnd[end] > byEnd[otherwise]) {
			otherwise = end
		}
	}
	return float64(byEnd[stack.Root]) / float64(max(total, 1)), otherwise
}

func isUnproved(l *stack.Location) bool {
	return len(l.Frames) > 0 && l.Frames[0].Function == stack.Unknown
}
