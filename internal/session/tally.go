package session

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
)

// mostTasks bounds the threads that a profile keeps apart, since a program can
// start them without end. Later ones are known by their names alone.
const mostTasks = 20_000

// A tally adds readings up into a profile. Its memory follows the number of distinct stacks.
type tally struct {
	profile stack.Profile
	names   *namer

	tasks   map[stack.Task]*stack.Task
	stacks  map[string]*tallied
	samples map[sampleKey]int
	key     []byte
	scratch []*stack.Location

	// latest is each task's last entry in the timeline; nil if none is kept.
	latest map[*stack.Task]int
	// handed is the values of the samples, one after another, at the last call of fresh.
	handed []int64
}

type tallied struct{ locations []*stack.Location }

type sampleKey struct {
	stack      *tallied
	task       *stack.Task
	state, end string
}

// newTally starts from a profile that has no samples. timeline keeps their order too.
func newTally(names *namer, profile stack.Profile, timeline bool) *tally {
	t := &tally{
		profile: profile, names: names,
		tasks: map[stack.Task]*stack.Task{}, stacks: map[string]*tallied{}, samples: map[sampleKey]int{},
	}
	if timeline {
		t.latest = map[*stack.Task]int{}
	}
	return t
}

// task returns the one pointer that stands for a thread.
func (t *tally) task(task stack.Task) *stack.Task {
	if t.tasks[task] == nil && len(t.tasks) >= mostTasks {
		task.PID, task.TID = 0, 0
	}
	if t.tasks[task] == nil {
		t.tasks[task] = new(task)
	}
	return t.tasks[task]
}

// sample returns the index of the sample that a reading belongs to.
func (t *tally) sample(task stack.Task, state string, r *reading) int {
	t.key, t.scratch = t.key[:0], t.scratch[:0]
	for i := range r.frames {
		l := t.names.locate(&r.frames[i])
		t.key, t.scratch = binary.LittleEndian.AppendUint32(t.key, l.id), append(t.scratch, &l.Location)
	}
	s := t.stacks[string(t.key)]
	if s == nil {
		s = &tallied{slices.Clone(t.scratch)}
		t.stacks[string(t.key)] = s
	}
	key := sampleKey{s, t.task(task), state, r.end.Reason.String()}
	index, known := t.samples[key]
	if !known {
		index = len(t.profile.Samples)
		t.samples[key] = index
		t.profile.Samples = append(t.profile.Samples, stack.Sample{
			Stack: s.locations, Task: key.task, State: state, End: key.end, Values: make([]int64, len(t.profile.Metrics)),
		})
	}
	return index
}

// add gives a sample one value for each metric, at a time since the start.
func (t *tally) add(index int, at time.Duration, values ...int64) {
	p := &t.profile
	sample := &p.Samples[index]
	for i, value := range values {
		sample.Values[i] += value
	}
	if t.latest == nil {
		return
	}
	// In wall-clock time a thread leaves no gaps, so a long wait is one entry.
	if last, ok := t.latest[sample.Task]; ok && p.Mode == "wall" && p.Timeline[last].Sample == index {
		p.Timeline[last].At = at
		p.Timeline[last].Weight += values[p.Shown]
		return
	}
	t.latest[sample.Task] = len(p.Timeline)
	p.Timeline = append(p.Timeline, stack.Tick{At: at, Sample: index, Weight: values[p.Shown]})
}

// fresh returns a profile of what was added since its last call, which shares nothing that will change.
func (t *tally) fresh() *stack.Profile {
	t.names.resolve()
	p := t.profile
	p.Samples, p.Timeline = nil, nil
	width := len(p.Metrics)
	t.handed = append(t.handed, make([]int64, width*len(t.profile.Samples)-len(t.handed))...)
	for i, sample := range t.profile.Samples {
		before := t.handed[i*width:][:width]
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

// finish names the profile. Its notes say how to get the symbols that it lacks the most.
func (t *tally) finish() *stack.Profile {
	t.names.resolve()
	var total int64
	unnamed := map[*stack.Module]int64{}
	for _, sample := range t.profile.Samples {
		total += sample.Values[0]
		// Self time is what a missing name hides; a nameless _start is under every stack.
		for _, l := range sample.Stack[:min(len(sample.Stack), 3)] {
			if l.Module != nil && l.Frames[0].Function == "" {
				unnamed[l.Module] += sample.Values[0]
				break
			}
		}
	}
	if hint := t.names.hint(unnamed, total/10+1); hint != "" {
		t.profile.Notes = append(t.profile.Notes, hint)
	}
	return &t.profile
}

// whole returns the share of the first metric whose stacks reach their root, and the commonest other ending.
func (t *tally) whole() (share float64, otherwise string) {
	var total int64
	byEnd := map[string]int64{}
	for _, sample := range t.profile.Samples {
		total += sample.Values[0]
		byEnd[sample.End] += sample.Values[0]
		if sample.End != stack.Root && (otherwise == "" || byEnd[sample.End] > byEnd[otherwise]) {
			otherwise = sample.End
		}
	}
	return float64(byEnd[stack.Root]) / float64(max(total, 1)), otherwise
}
