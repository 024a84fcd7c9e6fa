package top

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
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
		if span += kept.Duration; span >= window-kept.Duration/2 {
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
	locations map[*stack.Location]uint64
	samples   map[sampleKey]int
}

type sampleKey struct {
	task              stack.Task
	state, end, stack string
}

func (s *sum) add(p *stack.Profile) {
	if s.samples == nil {
		s.locations, s.samples = map[*stack.Location]uint64{}, map[sampleKey]int{}
	}
	s.Title, s.Mode, s.Metrics, s.Shown, s.Period = p.Title, p.Mode, p.Metrics, p.Shown, p.Period
	s.Notes = p.Notes
	s.Duration += p.Duration
	var ids []byte
	for _, sample := range p.Samples {
		ids = ids[:0]
		for _, l := range sample.Stack {
			if s.locations[l] == 0 {
				s.locations[l] = uint64(len(s.locations) + 1)
			}
			ids = binary.AppendUvarint(ids, s.locations[l])
		}
		key := sampleKey{taskOf(&sample), sample.State, sample.End, string(ids)}
		if i, known := s.samples[key]; known {
			for m, value := range sample.Values {
				s.Samples[i].Values[m] += value
			}
			continue
		}
		sample.Values = slices.Clone(sample.Values)
		s.samples[key], s.Samples = len(s.Samples), append(s.Samples, sample)
	}
}

func taskOf(s *stack.Sample) stack.Task {
	if s.Task == nil {
		return stack.Task{}
	}
	return *s.Task
}
