package pprof

import (
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// Write writes all of p but its timeline, compressed with gzip.
func Write(w io.Writer, p *stack.Profile) error {
	zipper := gzip.NewWriter(w)
	_, err := zipper.Write(encode(p))
	return cmp.Or(err, zipper.Close())
}

// An encoder gives each string, module, function and location its number, and writes it out on first sight.
type encoder struct {
	out       message
	strings   intern.Table[string]
	modules   intern.Table[*stack.Module]
	functions intern.Table[function]
	locations intern.Table[*stack.Location]
}

type function struct {
	name, systemName, file string
	startLine              int
}

func encode(p *stack.Profile) message {
	e := &encoder{}
	e.text("")
	for _, metric := range p.Metrics {
		e.add(profileSampleType, e.valueType(metric))
	}
	e.module(mainModule(p))
	for i := range p.Samples {
		e.add(profileSample, e.sample(&p.Samples[i], p.Shown))
	}
	head := message{}.number(profileDuration, uint64(p.Duration)).
		number(profileTitle, e.text(p.Title)).number(profileMode, e.text(p.Mode))
	if !p.Start.IsZero() {
		head = head.number(profileTime, uint64(p.Start.UnixNano()))
	}
	if p.Period != 0 {
		head = head.bytes(profilePeriodType, e.valueType(stack.Metric{Name: cmp.Or(p.Mode, "cpu"), Unit: nanoseconds})).
			number(profilePeriod, uint64(p.Period))
	}
	if p.Shown < len(p.Metrics) {
		head = head.number(profileDefaultType, e.text(p.Metrics[p.Shown].Name))
	}
	for _, note := range p.Notes {
		head = head.number(profileComment, e.text(note))
	}
	for _, incident := range p.Incidents {
		encoded, _ := json.Marshal(incident) // it fails only for a year past 9999
		head = head.number(profileComment, e.text(incidentMark+string(encoded)))
	}
	if p.Waits != nil {
		head = head.bytes(profileWaits, encode(p.Waits))
	}
	return append(e.out, head...)
}

// mainModule returns the executable of the command that has the most stacks. pprof takes the first mapping for
// that. An interpreter's own frames may all be hidden, and then only the command's name is known.
func mainModule(p *stack.Profile) *stack.Module {
	command := func(s *stack.Sample) string { return cmp.Or(s.Task, &stack.Task{}).Command }
	counts, commonest := map[string]int{}, ""
	for i := range p.Samples {
		name := command(&p.Samples[i])
		counts[name]++
		if counts[name] > counts[commonest] {
			commonest = name
		}
	}
	program := commonest
	for i := range p.Samples {
		if command(&p.Samples[i]) != commonest {
			continue
		}
		for _, l := range slices.Backward(p.Samples[i].Stack) {
			if l.Module != nil && stack.IsExecutable(l.Module.Path) {
				return l.Module
			}
			if module := l.Frames[0].Module; stack.IsExecutable(module) {
				program = module
			}
		}
	}
	if program == "" {
		return nil
	}
	return &stack.Module{Path: program}
}

func (e *encoder) add(field int, data []byte) { e.out = e.out.bytes(field, data) }

// number gives key its ID, from 1 up, calling define the first time that it is seen.
func number[K comparable](ids *intern.Table[K], key K, define func(id uint64)) uint64 {
	index, added := ids.Add(key)
	id := uint64(index) + 1
	if added {
		define(id)
	}
	return id
}

// text gives the index of s. Strict readers refuse a string that is not UTF-8.
func (e *encoder) text(s string) uint64 {
	return number(&e.strings, s, func(uint64) { e.add(profileString, []byte(strings.ToValidUTF8(s, "\ufffd"))) }) - 1
}

func (e *encoder) valueType(m stack.Metric) message {
	return message{}.number(typeName, e.text(m.Name)).number(typeUnit, e.text(m.Unit))
}

func (e *encoder) sample(s *stack.Sample, shown int) message {
	var ids, values []byte
	for _, location := range s.Stack {
		ids = binary.AppendUvarint(ids, e.location(location))
	}
	for _, value := range s.Values {
		values = binary.AppendUvarint(values, uint64(value))
	}
	m := message{}.bytes(sampleLocation, ids).bytes(sampleValue, values)
	label := func(key string, field int, value uint64) {
		if value != 0 {
			m = m.bytes(sampleLabel, message{}.number(labelKey, e.text(key)).number(field, value))
		}
	}
	if s.Task != nil {
		label(keyProcess, labelString, e.text(s.Task.Command))
		if s.Task.Title != "" {
			label(keyTitle, labelString, e.text(s.Task.Title))
		}
		label(keyThread, labelString, e.text(s.Task.Thread))
		label(keyPID, labelNumber, uint64(s.Task.PID))
		label(keyTID, labelNumber, uint64(s.Task.TID))
	}
	label(keyState, labelString, e.text(s.State))
	label(keyEnd, labelString, e.text(s.End))
	if s.Values[shown] < 0 {
		label(keyBase, labelString, e.text("true"))
	}
	return m
}

func (e *encoder) module(m *stack.Module) uint64 {
	if m == nil {
		return 0
	}
	return number(&e.modules, m, func(id uint64) {
		// The flags keep pprof from naming the addresses again, from whatever file has this path by then.
		e.add(profileMapping, message{}.number(anyID, id).
			number(mappingStart, m.Start).number(mappingLimit, m.End).number(mappingOffset, m.Offset).
			number(mappingFile, e.text(m.Path)).number(mappingBuildID, e.text(m.BuildID)).
			number(mappingHasFunctions, 1).number(mappingHasFiles, 1).number(mappingHasLines, 1).number(mappingHasInlining, 1))
	})
}

func (e *encoder) location(l *stack.Location) uint64 {
	return number(&e.locations, l, func(id uint64) {
		m := message{}.number(anyID, id).number(locationMapping, e.module(l.Module)).number(locationAddress, l.Address)
		for i := range l.Frames {
			m = m.bytes(locationLine, e.line(&l.Frames[i]))
		}
		e.add(profileLocation, m)
	})
}

func (e *encoder) line(f *stack.Frame) message {
	key := function{f.Label(), cmp.Or(f.Function, f.Label()), f.File, f.StartLine}
	// If the two are equal, pprof takes a name with these marks for C++, and cuts what is in brackets: "<module>" becomes nothing.
	if key.systemName == key.name && strings.ContainsAny(key.name, "<>[]:") {
		key.systemName = ""
	}
	id := number(&e.functions, key, func(id uint64) {
		e.add(profileFunction, message{}.number(anyID, id).number(functionName, e.text(key.name)).
			number(functionSystemName, e.text(key.systemName)).number(functionFile, e.text(key.file)).
			number(functionStartLine, uint64(key.startLine)))
	})
	return message{}.number(lineFunction, id).number(lineNumber, uint64(f.Line)).
		number(lineLang, e.text(f.Lang)).number(lineModule, e.text(f.Module)).
		number(lineOffset, uint64(f.Offset)).number(lineStart, uint64(f.Start))
}
