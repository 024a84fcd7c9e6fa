package php

import (
	"encoding/binary"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// A code is a position, named.
type code struct {
	site     *lang.Site // its function has no name if it is a file's own code; nil for the bottom of a fiber
	handler  uint64
	includes uint32
	shared   bool // it is in OPcache's memory
}

var unknownSite = &lang.Site{Calls: []stack.Frame{{Lang: stack.PHP}}}

// includeNames is by the operand of the instruction.
var includeNames = map[uint32]string{1: "eval", 2: "include", 4: "include_once", 8: "require", 16: "require_once"}

// name appends an activation for each frame that was read. It reports false if any is unknown.
func (r *reader) name(into []interp.Activation) (_ []interp.Activation, known bool) {
	for i := range r.frames {
		if f := &r.frames[i]; f.known == nil {
			f.known = r.learn(f)
		} else if f.known.shared && !r.unchanged(f) {
			f.known = &code{site: unknownSite}
		}
	}
	known = true
	elsewhere := false
	for i := range r.frames {
		f := &r.frames[i]
		if f.known.site == nil {
			elsewhere = true
			continue
		}
		site := f.known.site
		known = known && site != unknownSite
		if site != unknownSite && site.Calls[0].Function == "" {
			if f.known.handler != 0 {
				continue // the stand-in for a constructor that a class does not have
			}
			site = r.renamed(site, r.nameOfFile(i), site.Calls[0].Line)
		}
		into = append(into, interp.Activation{
			Call: interp.Call{Site: site, Record: f.addr}, EntersLoop: f.top() && f.known.handler == 0, Builtin: f.known.handler, Elsewhere: elsewhere,
		})
	}
	return into, known
}

// nameOfFile names a file's own code as debug_backtrace does: by what included it.
func (r *reader) nameOfFile(i int) string {
	if i+1 == len(r.frames) {
		return "{main}"
	}
	if name := includeNames[r.frames[i+1].known.includes]; name != "" {
		return name
	}
	return "include"
}

// learn names a frame that was described, and keeps that if its function lasts.
func (r *reader) learn(f *frame) *code {
	if f.kind == internalFunction && f.handler == 0 {
		return &code{}
	}
	c := &code{site: r.intern(&f.described), handler: f.handler, includes: f.includes}
	if f.flags&(accClosure|accTrampoline) != 0 || len(f.name) == 0 {
		return c
	}
	if f.kind == internalFunction {
		// A class of the script's has copies of the built-in methods that it inherits, which go with the request.
		if r.oneRequest || !strings.Contains(c.site.Calls[0].Function, "::") {
			r.lasting.Put(position{f.function, 0}, c)
		}
		return c
	}
	m := r.process.Space.Map().Find(f.function)
	c.shared = m != nil && m.Perm&vmem.Shared != 0
	if c.shared || r.oneRequest {
		r.lasting.Put(f.position, c)
	}
	return c
}

// unchanged reports whether a function in OPcache's memory is what it was before the capture, and forgets all if not.
func (r *reader) unchanged(f *frame) bool {
	text, full := r.text, r.full

	r.text = r.spare[:0]
	var now described
	same := r.describe(f.position, &now) && r.intern(&now) == f.known.site
	r.text, r.full = text, full
	if !same {
		r.lasting = nil
	}
	return same
}

// intern gives all the instructions of a line one Site, under which their samples add up.
func (r *reader) intern(d *described) *lang.Site {
	r.key = binary.LittleEndian.AppendUint64(r.key[:0], uint64(d.line)<<32|uint64(d.startLine))
	r.key = append(append(append(r.key, d.name...), 0), d.file...)
	if site := r.sites[string(r.key)]; site != nil {
		return site
	}
	return r.sites.Put(string(r.key), &lang.Site{Calls: []stack.Frame{{
		Function: printable.Cut(string(d.name), maxText), File: printable.Cut(string(d.file), maxText),
		Line: int(d.line), StartLine: int(d.startLine), Lang: stack.PHP,
	}}})
}

func (r *reader) renamed(site *lang.Site, name string, line int) *lang.Site {
	call := &site.Calls[0]
	return r.intern(&described{name: []byte(name), file: []byte(call.File), line: uint32(line), startLine: uint32(call.StartLine)})
}
