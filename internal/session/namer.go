package session

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// A namer gives each place in the code one location, and names them late, in one batch per module.
type namer struct {
	rules     *unwind.Cache
	locations map[place]*location
	modules   map[*symbols.Module]*stack.Module
	unnamed   map[*symbols.Module][]*location
	warnings  lines // of the modules, when they were last used for names
}

// A place is the same in every process that has its module.
type place struct {
	module  *symbols.Module
	address uint64
	site    *lang.Site
}

type location struct {
	stack.Location
	id uint32
}

func newNamer(rules *unwind.Cache) *namer {
	return &namer{
		rules: rules, locations: map[place]*location{},
		modules: map[*symbols.Module]*stack.Module{}, unnamed: map[*symbols.Module][]*location{},
	}
}

// locate returns the location of a frame. A native one has no frames until resolve has run.
func (n *namer) locate(frame *lang.Frame) *location {
	key := place{site: frame.Site}
	if frame.Site == nil && frame.Image != nil {
		key.module, key.address = frame.Image.Module, frame.Address()-frame.Image.Bias
	}
	if l := n.locations[key]; l != nil {
		return l
	}
	l := &location{Location: stack.Location{Address: key.address}, id: uint32(len(n.locations))}
	n.locations[key] = l
	switch {
	case frame.Site != nil:
		// Go's sites are instructions of a file, as native ones are.
		if l.Frames = frame.Site.Calls; frame.Image != nil && l.Frames[0].Lang == stack.Go {
			l.Module, l.Address = n.module(frame.Image), frame.Address()-frame.Image.Bias
		}
	case frame.Image == nil:
		l.Frames = []stack.Frame{{Lang: stack.Native}}
	default:
		l.Module = n.module(frame.Image)
		n.unnamed[key.module] = append(n.unnamed[key.module], l)
	}
	return l
}

func (n *namer) module(image *symbols.Image) *stack.Module {
	m := n.modules[image.Module]
	if m == nil {
		m = &stack.Module{Path: image.Path, BuildID: image.BuildID()}
		m.Start, m.End, m.Offset = image.Text()
		n.modules[image.Module] = m
	}
	return m
}

// resolve names the locations that have come since it last ran.
func (n *namer) resolve() {
	for module, locations := range n.unnamed {
		addresses := make([]uint64, len(locations))
		for i, l := range locations {
			addresses[i] = l.Address
		}
		for i, calls := range module.Name(addresses) {
			locations[i].Frames = n.describe(module, &locations[i].Location, calls)
		}
		n.warnings.add(module.Warnings()...)
	}
	clear(n.unnamed)
}

func (n *namer) describe(module *symbols.Module, l *stack.Location, calls []symbols.Call) []stack.Frame {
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
			start, _ := n.rules.FunctionStart(module, l.Address)
			frames[i].Start = stack.Hex(start)
		}
	}
	return frames
}

// frames names a stack for a dump, in which each frame has its process's own address.
func (n *namer) frames(physical []lang.Frame) []stack.Frame {
	locations := make([]*location, len(physical))
	for i := range physical {
		locations[i] = n.locate(&physical[i])
	}
	n.resolve()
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
	}
	return frames
}

// hint says how to get the symbols of the module that the most unnamed frames are in, if any is.
func (n *namer) hint(weights map[*stack.Module]int64, atLeast int64) string {
	var hint string
	for module, plain := range n.modules {
		if weight := weights[plain]; weight >= atLeast {
			if line := module.Hint(); line != "" && (weight > atLeast || line > hint) {
				hint, atLeast = line, weight
			}
		}
	}
	return hint
}
