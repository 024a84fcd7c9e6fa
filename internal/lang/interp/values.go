package interp

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// These bound what is shown of a value.
const (
	ShownText  = 80 // bytes of a string
	ShownItems = 8  // of an array, whose own arrays show only their size
	// ShownValues bounds the values that are read for one thread, which is kept waiting meanwhile.
	ShownValues = 1 << 12
)

// A Scope is the variables of one call, the arguments first.
type Scope struct{ Args, Locals []stack.Variable }

// Add appends a variable.
func (s *Scope) Add(v stack.Variable, argument bool) {
	if argument {
		s.Args = append(s.Args, v)
	} else {
		s.Locals = append(s.Locals, v)
	}
}

// Compiled says of each variable that a JIT's code may have it in a register.
func (s *Scope) Compiled() {
	for _, list := range [][]stack.Variable{s.Args, s.Locals} {
		for i := range list {
			list[i] = stack.Variable{Name: list[i].Name, Missing: "in compiled code"}
		}
	}
}

// Fill gives a call the variables that are wanted.
func (s *Scope) Fill(call *stack.Frame, want lang.Wanted) {
	if want.Args {
		call.Args = s.Args
	}
	if want.Locals {
		call.Locals = s.Locals
	}
}

// TooMany stands for the variables beyond [ShownValues].
var TooMany = stack.Variable{Name: printable.Ellipsis, Missing: "too many to read"}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// Quote writes the start of a string.
func Quote(text string) string {
	return `"` + printable.Text(escapes.Replace(printable.Cut(text, ShownText))) + `"`
}
