// Package vars reads the arguments and locals of a frame, by its DWARF.
//
// A value is shown only if everything that it depends on is known. Otherwise
// the variable says why it has none.
package vars

import (
	"debug/dwarf"
	"errors"
	"io"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
)

const (
	maxVariables   = 256       // of each kind in one call
	endFrames      = 500       // that get values at each end of a stack
	maxBlocks      = 128       // in one another
	maxChildren    = 1 << 16   // of one entry
	maxSteps       = 10_000    // operations and parts for one variable
	maxThreadSteps = 5_000_000 // and for all those of one stack
)

// A Reader reads the variables of one process.
type Reader struct {
	Space        *symbols.Space
	Memory       io.ReaderAt
	Args, Locals bool // which to read

	sites     map[siteKey]*site
	pool      pool
	reentrant map[*entry]bool // see mayReenter
	goTypes   map[*symbols.Module]*goTypes
	goSteps   int // taken so far
}

// fill adds the variables of one call, and reports false if the thread's allowance has run out.
func (t *Thread) fill(s *scope, call *stack.Frame, l *level) bool {
	for _, e := range l.args {
		if t.reader.Args && t.steps > 0 {
			call.Args = append(call.Args, t.variable(s, e, s.locationOf))
		}
	}
	for _, e := range l.locals {
		find := s.locationOf
		if line, _ := e.number(dwarf.AttrDeclLine); call.Line != 0 && line > uint64(call.Line) && hasStackSlot(e) {
			find = func(*entry) location { return nowhere(errUndeclared) } // the slot holds what an earlier call left there
		}
		if t.reader.Locals && t.steps > 0 {
			call.Locals = append(call.Locals, t.variable(s, e, find))
		}
	}
	return t.steps > 0
}

func (t *Thread) variable(s *scope, e *entry, find func(*entry) location) stack.Variable {
	s.steps = maxSteps
	text, err := s.describe(value{kind: e.underlying(), where: find(e)})
	t.steps -= maxSteps - s.steps
	v := stack.Variable{Name: e.name(), Type: typeName(e), Value: text}
	if err != nil {
		v.Value, v.Missing = "", err.Error()
		t.WantedRegister = t.WantedRegister || errors.Is(err, errNotCaptured)
	}
	return v
}
