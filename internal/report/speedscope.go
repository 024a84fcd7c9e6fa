package report

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

type speedscopeFile struct {
	Schema   string `json:"$schema"`
	Name     string `json:"name"`
	Exporter string `json:"exporter"`
	Shared   struct {
		Frames []speedscopeFrame `json:"frames"`
	} `json:"shared"`
	Profiles []*speedscopeThread `json:"profiles"`
}

type speedscopeFrame struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
}

// A speedscopeThread is a "sampled" profile: its stacks are drawn side by side, in order.
type speedscopeThread struct {
	Type    string    `json:"type"`
	Name    string    `json:"name"`
	Unit    string    `json:"unit"`
	Start   float64   `json:"startValue"`
	End     float64   `json:"endValue"`
	Samples [][]int32 `json:"samples"`
	Weights []float64 `json:"weights"`

	busy float64
}

func newSpeedscopeThread(name, unit string) *speedscopeThread {
	return &speedscopeThread{Type: "sampled", Name: name, Unit: unit, Samples: [][]int32{}, Weights: []float64{}}
}

// add appends a stack, or lengthens the last one if it is the same.
func (t *speedscopeThread) add(frames []int32, weight float64) {
	t.End += weight
	if last := len(t.Samples) - 1; last >= 0 && slices.Equal(t.Samples[last], frames) {
		t.Weights[last] += weight
		return
	}
	t.Samples, t.Weights = append(t.Samples, frames), append(t.Weights, weight)
}

func writeSpeedscope(w io.Writer, p *stack.Profile, o Options) error {
	split := o.split()
	split.States = true
	t := calls.Flatten(p, split)
	if t.Compared {
		return errors.New("speedscope cannot show a difference: use html, svg, text, json, folded or pprof")
	}
	file := speedscopeFile{Schema: "https://www.speedscope.app/file-format-schema.json", Name: printable.Text(p.Title), Exporter: "fpstack"}
	file.Shared.Frames = make([]speedscopeFrame, len(t.Functions))
	for i, f := range t.Functions {
		file.Shared.Frames[i] = speedscopeFrame{f.Name, cmp.Or(f.File, f.Module)}
	}
	file.Profiles = speedscopeThreads(p, t)
	return printable.WriteJSON(w, file)
}

// speedscopeThreads returns a timeline for each thread, the busiest first.
func speedscopeThreads(p *stack.Profile, t *calls.Table) []*speedscopeThread {
	unit, worth := "none", 1/float64(calls.Parts(t.Metric))
	switch {
	case slices.Contains([]string{"nanoseconds", "microseconds", "milliseconds", "seconds", "bytes"}, t.Metric.Unit):
		unit = t.Metric.Unit
	case t.Metric.Name == "samples" && p.Period > 0:
		unit, worth = "nanoseconds", float64(p.Period)
	}
	frames := make([][]int32, len(t.Stacks))
	ticks := p.Timeline
	for i, s := range t.Stacks {
		frames[i] = t.AppendFunctions(nil, s)
		if len(p.Timeline) == 0 {
			ticks = append(ticks, stack.Tick{Sample: i, Weight: s.Value})
		}
	}
	var threads []*speedscopeThread
	byTask := map[*stack.Task]*speedscopeThread{}
	for _, tick := range ticks {
		weight, task := float64(tick.Weight)*worth, t.Stacks[tick.Sample].Task
		if weight <= 0 {
			continue
		}
		thread := byTask[task]
		if thread == nil {
			thread = newSpeedscopeThread(t.ThreadName(task), unit)
			byTask[task], threads = thread, append(threads, thread)
		}
		// An empty stack fills the time that the thread was not running. Less than a period is the timer's jitter.
		if idle := float64(tick.At) - weight - thread.End; unit == "nanoseconds" && idle > float64(p.Period) {
			thread.add([]int32{}, idle)
		}
		thread.add(frames[tick.Sample], weight)
		thread.busy += weight
	}
	if len(threads) == 0 { // speedscope opens the first, and fails if there is none
		threads = append(threads, newSpeedscopeThread("no samples", unit))
	}
	slices.SortStableFunc(threads, func(a, b *speedscopeThread) int { return cmp.Compare(b.busy, a.busy) })
	return threads
}
