package pprof

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
)

// Parse decodes a profile that is no longer compressed.
func Parse(data []byte) (*stack.Profile, error) {
	var c census
	c.profile(data, true)
	if c.err != nil {
		return nil, c.err
	}
	return parse(data, true)
}

type parser struct {
	decoder
	profile   stack.Profile
	strings   []string
	modules   map[uint64]*stack.Module
	functions map[uint64]function
	locations map[uint64]*stack.Location
	tasks     map[stack.Task]*stack.Task

	// These are counted as reports will go through them, which the census cannot tell.
	frames, textBytes int
	processes         map[string]bool
	detailBytes       int // of full names and paths, at every use
}

func parse(data message, outermost bool) (*stack.Profile, error) {
	p := &parser{modules: map[uint64]*stack.Module{}, functions: map[uint64]function{},
		locations: map[uint64]*stack.Location{}, tasks: map[stack.Task]*stack.Task{}, processes: map[string]bool{}}
	// Fields come in any order, so each kind gets a pass, after the kinds that it refers to.
	for _, pass := range []struct {
		id   uint64
		read func(message)
	}{
		{profileString, func(m message) { p.strings = append(p.strings, string(m)) }},
		{profileSampleType, func(m message) { p.profile.Metrics = append(p.profile.Metrics, p.valueType(m)) }},
		{profileMapping, p.mapping}, {profileFunction, p.function}, {profileLocation, p.location}, {profileSample, p.sample},
	} {
		for f := range p.fields(data) {
			if f.id == pass.id {
				pass.read(f.data)
			}
		}
	}
	p.countDetails()
	if len(p.strings) == 0 || p.strings[0] != "" || len(p.profile.Metrics) == 0 {
		p.fail(errors.New("it has no string table or no sample type"))
	}
	if waits := p.header(data); waits != nil && outermost && p.err == nil {
		p.profile.Waits, p.err = parse(waits, false)
	}
	if p.err != nil {
		return nil, p.err
	}
	return &p.profile, nil
}

func (p *parser) text(index uint64) string {
	if index >= uint64(len(p.strings)) {
		p.fail(fmt.Errorf("it refers to string %d of %d", index, len(p.strings)))
		return ""
	}
	p.countText(len(p.strings[index]))
	return p.strings[index]
}

func (p *parser) header(data message) (waits message) {
	out := &p.profile
	var periodType stack.Metric
	var shown, drop, keep string
	for f := range p.fields(data) {
		switch f.id {
		case profileDropFrames:
			drop = p.text(f.number)
		case profileKeepFrames:
			keep = p.text(f.number)
		case profileTime:
			out.Start = time.Unix(0, int64(f.number))
		case profileDuration:
			out.Duration = time.Duration(f.number)
		case profilePeriodType:
			periodType = p.valueType(f.data)
		case profilePeriod:
			out.Period = time.Duration(f.number)
		case profileDefaultType:
			shown = p.text(f.number)
		case profileTitle:
			out.Title = p.text(f.number)
		case profileMode:
			out.Mode = p.text(f.number)
		case profileWaits:
			waits = f.data
		case profileComment:
			for index := range p.numbers(f) {
				p.comment(p.text(index))
			}
		}
	}
	if drop != "" && p.err == nil {
		p.prune(drop, keep)
	}
	if periodType.Unit != nanoseconds {
		out.Period = 0
	}
	out.Shown = slices.IndexFunc(out.Metrics, func(m stack.Metric) bool { return m.Name == shown })
	if out.Shown < 0 {
		out.Shown = len(out.Metrics) - 1 // the format's default
	}
	return waits
}

func (p *parser) comment(text string) {
	var incident stack.Incident
	if encoded, marked := strings.CutPrefix(text, incidentMark); marked && json.Unmarshal([]byte(encoded), &incident) == nil {
		p.profile.Incidents = append(p.profile.Incidents, incident)
	} else {
		p.profile.Notes = append(p.profile.Notes, text)
	}
}

// A record holds the numeric fields of a message, none of whose numbers is above 7.
type record [8]uint64

func (p *parser) record(m message) (r record) {
	for f := range p.fields(m) {
		if f.id < uint64(len(r)) {
			r[f.id] = f.number
		}
	}
	return r
}

func (p *parser) valueType(m message) stack.Metric {
	r := p.record(m)
	return stack.Metric{Name: p.text(r[typeName]), Unit: p.text(r[typeUnit])}
}

func (p *parser) sample(m message) {
	var s stack.Sample
	var task stack.Task
	for f := range p.fields(m) {
		switch f.id {
		case sampleLocation:
			s.Stack = slices.Grow(s.Stack, f.count())
			for id := range p.numbers(f) {
				if l := find(p, p.locations, id, "location"); l != nil {
					s.Stack = append(s.Stack, l)
					p.countUse(l)
				}
			}
		case sampleValue:
			for value := range p.numbers(f) {
				s.Values = append(s.Values, int64(value))
			}
		case sampleLabel:
			p.label(p.record(f.data), &s, &task)
		}
	}
	if len(s.Values) != len(p.profile.Metrics) {
		p.fail(fmt.Errorf("a sample has %d values for %d sample types", len(s.Values), len(p.profile.Metrics)))
	}
	p.processes[task.Command] = true
	if task != (stack.Task{}) {
		if p.tasks[task] == nil {
			p.tasks[task] = new(task)
		}
		s.Task = p.tasks[task]
	}
	p.profile.Samples = append(p.profile.Samples, s)
}

func (p *parser) label(r record, s *stack.Sample, task *stack.Task) {
	text := p.text(r[labelString])
	switch p.text(r[labelKey]) {
	case keyProcess:
		task.Command = text
	case keyTitle:
		task.Title = text
	case keyThread:
		task.Thread = text
	case keyPID:
		task.PID = int(r[labelNumber])
	case keyTID:
		task.TID = int(r[labelNumber])
	case keyState:
		s.State = text
	case keyEnd:
		s.End = text
	}
}

func find[T any](p *parser, defined map[uint64]T, id uint64, kind string) T {
	value, ok := defined[id]
	if !ok {
		p.fail(fmt.Errorf("it refers to %s %d, which it does not define", kind, id))
	}
	return value
}

// define refuses an ID that is taken, since nothing tells which of the two a sample means.
func define[T any](p *parser, defined map[uint64]T, id uint64, kind string, value T) {
	if _, taken := defined[id]; taken || id == 0 {
		p.fail(fmt.Errorf("it has a %s whose ID, %d, is zero or not unique", kind, id))
	}
	defined[id] = value
}
