package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// A Merger adds profiles up. Its memory follows the number of distinct stacks. The zero value is ready.
type Merger struct {
	profile *stack.Profile
	count   int
	end     time.Time
	ticks   []periodTick
	undated bool
	mixed   bool // their sampling rates differ
	waits   *Merger

	modules   map[stack.Module]*stack.Module
	tasks     map[stack.Task]*stack.Task
	keys      intern.Table[locationKey]
	locations []*stack.Location // by the number of the key
	stacks    intern.Stacks
	frames    [][]*stack.Location // by the number of the stack
	samples   intern.Table[sampleKey]
}

type locationKey struct {
	module  *stack.Module
	address uint64
	calls   string
}

type sampleKey struct {
	stack      int32
	task       *stack.Task
	state, end string
	base       bool // of a difference, which must not cancel the other side's
}

// A periodTick is what one of the profiles gave a sample.
type periodTick struct {
	end time.Time
	stack.Tick
}

// Add adds a profile. It fails, having added nothing, if that measures something else than the first.
func (m *Merger) Add(p *stack.Profile) error {
	if m.profile == nil {
		m.profile = &stack.Profile{Title: p.Title, Mode: p.Mode, Metrics: p.Metrics, Shown: p.Shown, Period: p.Period, Start: p.Start, Notes: p.Notes}
		m.modules, m.tasks = map[stack.Module]*stack.Module{}, map[stack.Task]*stack.Task{}
	}
	sum := m.profile
	if len(p.Metrics) == 1 && len(sum.Metrics) == 1 {
		p = inPartsOf(p, sum)
		m.countInPartsOf(p)
	}
	if !slices.Equal(p.Metrics, sum.Metrics) {
		return fmt.Errorf("it measures %s, and the first %s", metricNames(p), metricNames(sum))
	}
	if p.Period != sum.Period { // counts of samples no longer add up to anything, but times do
		sum.Period, m.mixed = 0, true
		sum.Shown = max(slices.IndexFunc(sum.Metrics, func(m stack.Metric) bool { return m.Unit == "nanoseconds" }), 0)
	}
	if sum.Title == "" {
		sum.Title = p.Title
	}
	m.addTime(p)
	ids := map[*stack.Location]int32{}
	for i := range p.Samples {
		m.addSample(p, &p.Samples[i], ids)
	}
	sum.Incidents = append(sum.Incidents, p.Incidents...)
	if p.Waits != nil {
		m.waits = cmp.Or(m.waits, &Merger{})
		return m.waits.Add(p.Waits)
	}
	return nil
}

// countInPartsOf has the sum so far counted in p's fractions of a sample, if those are finer.
func (m *Merger) countInPartsOf(p *stack.Profile) {
	finer := inPartsOf(m.profile, p)
	factor := calls.Parts(finer.Metrics[0]) / calls.Parts(m.profile.Metrics[0])
	if factor == 1 {
		return
	}
	*m.profile = *finer
	for i := range m.ticks {
		m.ticks[i].Weight *= factor
	}
}

func (m *Merger) addTime(p *stack.Profile) {
	m.count++
	m.undated = m.undated || p.Start.IsZero()
	m.profile.Duration += p.Duration
	if p.Start.Before(m.profile.Start) {
		m.profile.Start = p.Start
	}
	if end := p.Start.Add(p.Duration); end.After(m.end) {
		m.end = end
	}
}

func (m *Merger) addSample(p *stack.Profile, s *stack.Sample, ids map[*stack.Location]int32) {
	frames := make([]int32, len(s.Stack))
	for i, l := range s.Stack {
		id, known := ids[l]
		if !known {
			id = m.location(l)
			ids[l] = id
		}
		frames[i] = id
	}
	key := sampleKey{m.stacks.ID(frames), shared(m.tasks, s.Task), s.State, s.End, s.Values[p.Shown] < 0}
	if int(key.stack) == len(m.frames) {
		locations := make([]*stack.Location, len(frames))
		for i, id := range frames {
			locations[i] = m.locations[id]
		}
		m.frames = append(m.frames, locations)
	}
	index, added := m.samples.Add(key)
	if added {
		m.profile.Samples = append(m.profile.Samples, stack.Sample{
			Stack: m.frames[key.stack], Task: key.task, State: s.State, End: s.End, Values: make([]int64, len(s.Values)),
		})
	}
	for i, value := range s.Values {
		m.profile.Samples[index].Values[i] += value
	}
	m.ticks = append(m.ticks, periodTick{p.Start.Add(p.Duration), stack.Tick{Sample: int(index), Weight: s.Values[p.Shown], Length: p.Duration}})
}

func (m *Merger) location(l *stack.Location) int32 {
	var calls []byte
	for i := range l.Frames {
		f := &l.Frames[i]
		calls = fmt.Appendf(calls, "%s\x00%s\x00%d\x00%d\x00", f.Function, f.File, f.Line, f.StartLine)
	}
	module := shared(m.modules, l.Module)
	id, added := m.keys.Add(locationKey{module, l.Address, string(calls)})
	if added {
		m.locations = append(m.locations, &stack.Location{Module: module, Address: l.Address, Frames: l.Frames})
	}
	return id
}

// shared returns the one pointer that stands for a value.
func shared[T comparable](all map[T]*T, value *T) *T {
	if value == nil {
		return nil
	}
	if all[*value] == nil {
		all[*value] = value
	}
	return all[*value]
}

// Profile returns the sum, or nil if nothing was added. Each profile is one step of its timeline.
func (m *Merger) Profile() *stack.Profile {
	p := m.profile
	if p == nil {
		return nil
	}
	if m.waits != nil {
		p.Waits = m.waits.Profile()
	}
	if m.count == 1 {
		return p
	}
	p.Notes = []string{fmt.Sprintf("%d profiles", m.count)}
	if m.undated {
		return p
	}
	p.Notes[0] += fmt.Sprintf(", from %s to %s, covering %v", p.Start.Local().Format(time.DateTime), m.end.Local().Format(time.DateTime+" MST"), p.Duration.Round(time.Second))
	p.Duration = m.end.Sub(p.Start)
	if m.mixed {
		return p
	}
	for _, tick := range m.ticks {
		tick.At = tick.end.Sub(p.Start)
		p.Timeline = append(p.Timeline, tick.Tick)
	}
	slices.SortStableFunc(p.Timeline, func(a, b stack.Tick) int { return cmp.Compare(a.At, b.At) })
	return p
}
