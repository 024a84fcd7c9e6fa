package pprof

import (
	"path"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

func (p *parser) mapping(m message) {
	r := p.record(m)
	define(p, p.modules, r[anyID], "mapping", &stack.Module{Path: p.text(r[mappingFile]), BuildID: p.text(r[mappingBuildID]),
		Start: r[mappingStart], End: r[mappingLimit], Offset: r[mappingOffset]})
}

func (p *parser) function(m message) {
	r := p.record(m)
	define(p, p.functions, r[anyID], "function",
		function{p.text(r[functionName]), p.text(r[functionSystemName]), p.text(r[functionFile]), int(r[functionStartLine])})
}

func (p *parser) location(m message) {
	r := p.record(m)
	l := &stack.Location{Module: p.modules[r[locationMapping]], Address: r[locationAddress]}
	for f := range p.fields(m) {
		if f.id == locationLine {
			l.Frames = append(l.Frames, p.line(f.data, l))
		}
	}
	if len(l.Frames) == 0 {
		l.Frames = append(l.Frames, p.unnamed(l))
	}
	for i := range len(l.Frames) - 1 {
		l.Frames[i].Inlined = true
	}
	define(p, p.locations, r[anyID], "location", l)
}

// unnamed is the frame that the standard fields of a location imply.
func (p *parser) unnamed(l *stack.Location) (f stack.Frame) {
	if m := l.Module; m != nil {
		p.countText(len(m.Path) + len(m.BuildID))
		f.Module, f.BuildID, f.Offset = m.Path, m.BuildID, stack.Hex(l.Address-m.Start+m.Offset)
	}
	return f
}

func (p *parser) line(m message, l *stack.Location) stack.Frame {
	var frame stack.Frame
	var fn function
	ours := false
	for f := range p.fields(m) {
		ours = ours || f.id >= lineLang
		switch f.id {
		case lineFunction:
			fn = find(p, p.functions, f.number, "function")
		case lineNumber:
			frame.Line = int(f.number)
		case lineLang:
			frame.Lang = p.text(f.number)
		case lineModule:
			frame.Module = p.text(f.number)
		case lineOffset:
			frame.Offset = stack.Hex(f.number)
		case lineStart:
			frame.Start = stack.Hex(f.number)
		}
	}
	if !ours {
		line := frame.Line
		frame = p.unnamed(l)
		frame.Line = line
		// Another tool may have rewritten our file, which leaves only the label of an unnamed function.
		if hex, ok := strings.CutPrefix(fn.name, path.Base(frame.Module)+"+0x"); ok {
			start, _ := strconv.ParseUint(hex, 16, 64)
			frame.Start = stack.Hex(start)
		}
	} else if l.Module != nil && l.Module.Path == frame.Module {
		frame.BuildID = l.Module.BuildID
		p.countText(len(frame.BuildID))
	}
	frame.File, frame.StartLine = fn.file, fn.startLine
	p.countText(len(fn.name) + len(fn.systemName) + len(fn.file))
	frame.Function, frame.Short = fn.names(frame.Label(), ours)
	return frame
}

// names undoes the choice of name and system name. Other tools keep the mangled name in the latter.
func (f function) names(unnamedLabel string, ours bool) (full, short string) {
	switch mangled := !ours && (strings.HasPrefix(f.systemName, "_Z") || strings.HasPrefix(f.systemName, "_R")); {
	case f.name == unnamedLabel && (f.systemName == "" || f.systemName == f.name):
		return "", ""
	case f.name == "":
		return f.systemName, ""
	case f.systemName == "" || f.systemName == f.name || mangled:
		return f.name, ""
	}
	return f.systemName, f.name
}
