package report

import (
	"io"
	"time"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

type jsonProfile struct {
	Schema    int              `json:"schema"`
	Title     string           `json:"title"`
	Mode      string           `json:"mode"`
	Start     time.Time        `json:"start,omitzero"`
	Duration  time.Duration    `json:"duration_ns"`
	Period    time.Duration    `json:"period_ns"`
	Metrics   []jsonMetric     `json:"metrics"`
	Shown     int              `json:"shown"`
	Total     int64            `json:"total"`
	BaseTotal int64            `json:"base_total,omitempty"`
	Notes     []string         `json:"notes"`
	Incidents []stack.Incident `json:"incidents,omitempty"`
	Functions []jsonFunction   `json:"functions"`
	Frames    []jsonFrame      `json:"frames"`
	Samples   []jsonSample     `json:"samples"`
	Waits     *jsonProfile     `json:"waits,omitempty"`
}

type jsonMetric struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
}

type jsonFunction struct {
	Name         string `json:"name"`
	Module       string `json:"module"`
	File         string `json:"file"`
	Lang         string `json:"lang"`
	Self         int64  `json:"self"`
	Children     int64  `json:"children"`
	BaseSelf     int64  `json:"base_self,omitempty"`
	BaseChildren int64  `json:"base_children,omitempty"`
}

// A jsonFrame has what holds for every process and sample that passes through it, which a pc does not.
type jsonFrame struct {
	Name     string    `json:"name"`
	Function string    `json:"function"`
	Module   string    `json:"module"`
	BuildID  string    `json:"build_id,omitempty"`
	Offset   stack.Hex `json:"offset,omitempty"`
	File     string    `json:"file"`
	Line     int       `json:"line"`
	Inlined  bool      `json:"inlined"`
	Lang     string    `json:"lang"`
}

type jsonSample struct {
	Stack   []int   `json:"stack"` // indexes into Frames, innermost first
	Values  []int64 `json:"values"`
	PID     int     `json:"pid,omitempty"`
	TID     int     `json:"tid,omitempty"`
	Process string  `json:"process,omitempty"`
	Thread  string  `json:"thread,omitempty"`
	State   string  `json:"state,omitempty"`
	End     string  `json:"end,omitempty"`
}

func writeJSON(w io.Writer, p *stack.Profile, o Options) error {
	return printable.WriteJSON(w, newJSONProfile(p, o))
}

func newJSONProfile(p *stack.Profile, o Options) *jsonProfile {
	if p == nil {
		return nil
	}
	t := calls.Flatten(p, o.split())
	out := &jsonProfile{Schema: stack.Schema, Title: p.Title, Mode: p.Mode, Start: p.Start.UTC(), Duration: p.Duration, Period: p.Period,
		Shown: p.Shown, Total: t.Total.Value, BaseTotal: t.Total.Base, Notes: append([]string{}, p.Notes...),
		Metrics: []jsonMetric{}, Functions: []jsonFunction{}, Frames: []jsonFrame{}, Samples: []jsonSample{},
		Incidents: p.Incidents, Waits: newJSONProfile(p.Waits, o)}
	for _, m := range p.Metrics {
		out.Metrics = append(out.Metrics, jsonMetric(m))
	}
	for _, c := range t.Rank() {
		f := &t.Functions[c.Function]
		out.Functions = append(out.Functions,
			jsonFunction{f.Bare, f.Module, f.File, f.Lang, c.Self.Value, c.Children.Value, c.Self.Base, c.Children.Base})
	}
	firstFrame := map[*stack.Location]int{}
	for _, s := range p.Samples {
		sample := jsonSample{Stack: make([]int, 0, len(s.Stack)), Values: s.Values, State: s.State, End: s.End}
		if task := s.Task; task != nil {
			sample.PID, sample.TID, sample.Process, sample.Thread = task.PID, task.TID, task.Command, task.Thread
		}
		for _, location := range s.Stack {
			first, known := firstFrame[location]
			if !known {
				first = len(out.Frames)
				firstFrame[location], out.Frames = first, appendFrames(out.Frames, location)
			}
			for i := range location.Frames {
				sample.Stack = append(sample.Stack, first+i)
			}
		}
		out.Samples = append(out.Samples, sample)
	}
	return out
}

func appendFrames(frames []jsonFrame, l *stack.Location) []jsonFrame {
	for _, f := range l.Frames {
		out := jsonFrame{f.Label(), f.Function, f.Module, f.BuildID, f.Offset, f.File, f.Line, f.Inlined, f.Lang}
		if f.Module == "" && l.Module != nil { // a runtime named it
			out.Module, out.BuildID, out.Offset = l.Module.Path, l.Module.BuildID, stack.Hex(l.Address)
		}
		frames = append(frames, out)
	}
	return frames
}
