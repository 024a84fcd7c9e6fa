// Package vars reads the arguments and locals of a frame, by its DWARF.
//
// A value is shown only if everything that it depends on is known. Otherwise
// the variable says why it has none.
package vars

import (
	"debug/dwarf"
	"io"
	"runtime/debug"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
)

const (
	maxVariables = 256     // of each kind in one call
	endFrames    = 500     // that get values at each end of a stack
	maxChildren  = 1 << 16 // of one entry
	maxSteps     = 10_000  // operations and parts for one variable
)

// A Reader reads the variables of one process.
type Reader struct {
	Space        *symbols.Space
	Memory       io.ReaderAt
	Args, Locals bool // which to read

	sites map[siteKey]*site
	pool  pool
}

func (s *scope) fill(call *stack.Frame, l *level) {
	if s.reader.Args {
		for _, e := range l.args {
			call.Args = append(call.Args, s.variable(e, nil))
		}
	}
	if s.reader.Locals {
		for _, e := range l.locals {
			var missing error
			if line, _ := e.number(dwarf.AttrDeclLine); call.Line != 0 && line > uint64(call.Line) && hasStackSlot(e) {
				missing = errUndeclared // the slot holds what an earlier call left there
			}
			call.Locals = append(call.Locals, s.variable(e, missing))
		}
	}
}

func (s *scope) variable(e *entry, missing error) stack.Variable {
	v := stack.Variable{Name: e.name()}
	err := guard(func() (err error) {
		if v.Type = typeName(e); missing != nil {
			return missing
		}
		s.steps = maxSteps
		v.Value, err = s.describe(value{kind: e.underlying(), where: s.placeOf(e)})
		return err
	})
	if err != nil {
		v.Value, v.Missing = "", err.Error()
	}
	return v
}

// guard turns into an error a fault on a file that was cut short, or any other panic that damaged input causes.
func guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
	}()
	return read()
}
