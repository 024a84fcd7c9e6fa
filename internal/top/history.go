package top

import (
	"slices"
	"sync"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// window is how far back the recent view looks. One second alone has too few samples to rank by.
const window = 5 * time.Second

// A history keeps the last few profiles as they came, and the sum of all.
type history struct {
	mutex  sync.Mutex // the sampler adds while the view reads
	recent []*stack.Profile
	all    sum
}

func (h *history) add(p *stack.Profile) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.all.add(p)
	h.recent = append(h.recent, p)
	var span time.Duration
	for i, kept := range slices.Backward(h.recent) {
		span += kept.Duration
		if span >= window-kept.Duration/2 {
			h.recent = slices.Delete(h.recent, 0, i)
			return
		}
	}
}

// profile returns a copy that later additions leave alone, or nil before the first.
func (h *history) profile(sinceStart bool) *stack.Profile {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	parts := h.recent
	if len(parts) == 0 {
		return nil
	}
	if sinceStart {
		parts = []*stack.Profile{&h.all.Profile}
	}
	var s sum
	for _, p := range parts {
		s.add(p)
	}
	return &s.Profile
}

// A sum merges profiles of one run, which share their locations. Its size follows the number of distinct stacks.
type sum struct {
	stack.Profile
	locations intern.Table[*stack.Location]
	stacks    intern.Stacks
	samples   intern.Table[sampleKey]
}

type sampleKey struct {
	task       stack.Task
	state, end string
	stack      int32
}

func (s *sum) add(p *stack.Profile) {
	s.Title, s.Mode, s.Metrics, s.Shown, s.Period = p.Title, p.Mode, p.Metrics, p.Shown, p.Period
	s.Notes = p.Notes
	s.Duration += p.Duration
	var ids []int32
	for _, sample := range p.Samples {
		ids = ids[:0]
		for _, l := range sample.Stack {
			ids = append(ids, s.locations.ID(l))
		}
		index, added := s.samples.Add(sampleKey{taskOf(&sample), sample.State, sample.End, s.stacks.ID(ids)})
		if added {
			sample.Values = slices.Clone(sample.Values)
			s.Samples = append(s.Samples, sample)
			continue
		}
		for m, value := range sample.Values {
			s.Samples[index].Values[m] += value
		}
	}
}

func taskOf(s *stack.Sample) stack.Task {
	if s.Task == nil {
		return stack.Task{}
	}
	return *s.Task
}
