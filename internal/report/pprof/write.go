package pprof

import (
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"io"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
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
	strings   map[string]uint64
	modules   map[*stack.Module]uint64
	functions map[function]uint64
	locations map[*stack.Location]uint64
}

type function struct{ name, systemName, file string }

func encode(p *stack.Profile) message {
	e := &encoder{strings: map[string]uint64{}, modules: map[*stack.Module]uint64{},
		functions: map[function]uint64{}, locations: map[*stack.Location]uint64{}}
	e.text("")
	for _, metric := range p.Metrics {
		e.add(profileSampleType, e.valueType(metric))
	}
	e.mainModule(p)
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
	if p.Waits != nil {
		head = head.bytes(profileWaits, encode(p.Waits))
	}
	return append(e.out, head...)
}

// mainModule puts the executable first, where pprof looks for it: it holds the entry point.
func (e *encoder) mainModule(p *stack.Profile) {
	for _, s := range p.Samples {
		for i := len(s.Stack) - 1; i >= 0; i-- {
			if m := s.Stack[i].Module; m != nil && !strings.Contains(path.Base(m.Path), ".so") && strings.HasPrefix(m.Path, "/") {
				e.module(m)
				return
			}
		}
	}
}

func (e *encoder) add(field int, data []byte) { e.out = e.out.bytes(field, data) }

// intern numbers key from first up, calling define the first time that it is seen.
func intern[K comparable](ids map[K]uint64, key K, first int, define func(id uint64)) uint64 {
	id, known := ids[key]
	if !known {
		id = uint64(first + len(ids))
		ids[key] = id
		define(id)
	}
	return id
}

// text gives the index of s. Strict readers refuse a string that is not UTF-8.
func (e *encoder) text(s string) uint64 {
	return intern(e.strings, s, 0, func(uint64) { e.add(profileString, []byte(strings.ToValidUTF8(s, "\ufffd"))) })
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
	return intern(e.modules, m, 1, func(id uint64) {
		// The flags keep pprof from naming the addresses again, from whatever file has this path by then.
		e.add(profileMapping, message{}.number(anyID, id).
			number(mappingStart, m.Start).number(mappingLimit, m.End).number(mappingOffset, m.Offset).
			number(mappingFile, e.text(m.Path)).number(mappingBuildID, e.text(m.BuildID)).
			number(mappingHasFunctions, 1).number(mappingHasFiles, 1).number(mappingHasLines, 1).number(mappingHasInlining, 1))
	})
}

func (e *encoder) location(l *stack.Location) uint64 {
	return intern(e.locations, l, 1, func(id uint64) {
		m := message{}.number(anyID, id).number(locationMapping, e.module(l.Module)).number(locationAddress, l.Address)
		for i := range l.Frames {
			m = m.bytes(locationLine, e.line(&l.Frames[i]))
		}
		e.add(profileLocation, m)
	})
}

func (e *encoder) line(f *stack.Frame) message {
	key := function{f.Label(), cmp.Or(f.Function, f.Label()), f.File} // with only one name, the format wants it in both
	id := intern(e.functions, key, 1, func(id uint64) {
		e.add(profileFunction, message{}.number(anyID, id).number(functionName, e.text(key.name)).
			number(functionSystemName, e.text(key.systemName)).number(functionFile, e.text(key.file)))
	})
	return message{}.number(lineFunction, id).number(lineNumber, uint64(f.Line)).
		number(lineLang, e.text(f.Lang)).number(lineModule, e.text(f.Module)).
		number(lineOffset, uint64(f.Offset)).number(lineStart, uint64(f.Start))
}
