// Package symbolize turns frames into names.
package symbolize

import (
	"iter"
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// A Symbolizer gives each address or site one location, and names them late, in one batch per module.
type Symbolizer struct {
	rules     *unwind.Cache
	locations map[locationKey]*Location
	modules   map[*symbols.Module]*stack.Module
	unnamed   map[*symbols.Module][]*Location
	sites     map[*Location]*lang.Site // the other locations that have no frames yet
	noHint    map[*symbols.Module]bool

	// Starts asks where each function starts that has a symbol and no source, since nothing else tells two of one name apart.
	Starts bool

	Warnings notes.Lines // of the modules, when they were last used for names
}

// A locationKey is the same in every process that has its module.
type locationKey struct {
	module  *symbols.Module
	address uint64
	site    *lang.Site
}

// A Location is a frame that many stacks share.
type Location struct {
	stack.Location
	ID int32
}

// New returns a symbolizer that knows no location yet.
func New(rules *unwind.Cache) *Symbolizer {
	return &Symbolizer{
		rules: rules, noHint: map[*symbols.Module]bool{}, locations: map[locationKey]*Location{},
		modules: map[*symbols.Module]*stack.Module{}, unnamed: map[*symbols.Module][]*Location{}, sites: map[*Location]*lang.Site{},
	}
}

// Locate returns the location of a frame. It has no frames until Resolve has run.
func (s *Symbolizer) Locate(frame *lang.Frame) *Location {
	key := locationKey{site: frame.Site}
	if frame.Site == nil && frame.Image != nil {
		key.module, key.address = frame.Image.Module, frame.Address()-frame.Image.Bias
	}
	if l := s.locations[key]; l != nil {
		return l
	}
	l := &Location{Location: stack.Location{Address: key.address}, ID: int32(len(s.locations))}
	s.locations[key] = l
	switch {
	case frame.Site != nil:
		s.sites[l] = frame.Site
		if frame.Site.InFile && frame.Image != nil {
			l.Module, l.Address = s.module(frame.Image), frame.Address()-frame.Image.Bias
		}
	case frame.Image == nil:
		l.Frames = []stack.Frame{{Lang: stack.Native}}
	default:
		l.Module = s.module(frame.Image)
		s.unnamed[key.module] = append(s.unnamed[key.module], l)
	}
	return l
}

func (s *Symbolizer) module(image *symbols.Image) *stack.Module {
	m := s.modules[image.Module]
	if m == nil {
		m = &stack.Module{Path: image.Path, BuildID: image.BuildID()}
		m.Start, m.End, m.Offset = image.Text()
		s.modules[image.Module] = m
	}
	return m
}

// Modules yields the files that locations are in.
func (s *Symbolizer) Modules() iter.Seq[*symbols.Module] { return maps.Keys(s.modules) }

// Resolve names the locations that have come since it last ran.
func (s *Symbolizer) Resolve() {
	for module, locations := range s.unnamed {
		addresses := make([]uint64, len(locations))
		for i, l := range locations {
			addresses[i] = l.Address
		}
		for i, calls := range module.Name(addresses) {
			locations[i].Frames = s.describe(module, &locations[i].Location, calls)
		}
		if s.Starts {
			findStarts(module, locations)
		}
		s.Warnings.Add(module.Warnings()...)
	}
	clear(s.unnamed)
	// A copy, since a runtime may name a site later, while another goroutine shows these frames.
	for l, site := range s.sites {
		l.Frames = slices.Clone(site.Calls)
	}
	clear(s.sites)
}

func findStarts(module *symbols.Module, locations []*Location) {
	var frames []*stack.Frame
	var addresses []uint64
	for _, l := range locations {
		if f := &l.Frames[0]; f.Function != "" && f.File == "" && !f.Inlined {
			frames, addresses = append(frames, f), append(addresses, l.Address)
		}
	}
	for i, symbol := range module.SymbolsAt(addresses) {
		if symbol.Name == frames[i].Function {
			frames[i].Start = stack.Hex(symbol.Addr)
		}
	}
}

func (s *Symbolizer) describe(module *symbols.Module, l *stack.Location, calls []symbols.Call) []stack.Frame {
	if len(calls) == 0 {
		calls = []symbols.Call{{}}
	}
	frames := make([]stack.Frame, len(calls))
	for i, call := range calls {
		frames[i] = stack.Frame{
			Module: l.Module.Path, BuildID: l.Module.BuildID, Offset: stack.Hex(l.Address), Lang: stack.Native,
			Function: call.Function, Short: call.Short, File: call.File, Line: call.Line, Inlined: i < len(calls)-1,
		}
		if call.Function == "" {
			start, _ := s.rules.FunctionStart(module, l.Address)
			frames[i].Start = stack.Hex(start)
		}
	}
	return frames
}

// Frames names a stack for a dump, in which each frame has its process's own address.
func (s *Symbolizer) Frames(physical []lang.Frame) []stack.Frame {
	locations := make([]*Location, len(physical))
	for i := range physical {
		locations[i] = s.Locate(&physical[i])
	}
	s.Resolve()
	total := 0
	for _, l := range locations {
		total += len(l.Frames)
	}
	frames := make([]stack.Frame, 0, total)
	for i, l := range locations {
		from := &physical[i]
		for _, frame := range l.Frames {
			frame.PC, frame.Via = stack.Hex(from.PC), from.Via.String()
			if image := from.Image; image != nil && (from.Site == nil || frame.Module == "" || frame.Module == image.Path) {
				frame.Module, frame.BuildID, frame.Offset = image.Path, image.BuildID(), stack.Hex(from.PC-image.Bias)
			}
			frames = append(frames, frame)
		}
		if from.Repeats > 0 {
			last := &frames[len(frames)-1]
			last.Repeats = int32(from.Repeats)
			for _, l := range locations[i+1-int(from.Cycle) : i+1] {
				last.Cycle += int32(len(l.Frames))
			}
		}
	}
	return frames
}

// NoHint keeps a module out of [Symbolizer.Hint].
func (s *Symbolizer) NoHint(module *symbols.Module) { s.noHint[module] = true }

// Hint says how to get the symbols of the module that the most unnamed frames are in, if any is.
func (s *Symbolizer) Hint(weights map[*stack.Module]int64, atLeast int64) string {
	var hint string
	for module, plain := range s.modules {
		if weight := weights[plain]; weight >= atLeast && !s.noHint[module] {
			if line := module.Hint(); line != "" && (weight > atLeast || line > hint) {
				hint, atLeast = line, weight
			}
		}
	}
	return hint
}
