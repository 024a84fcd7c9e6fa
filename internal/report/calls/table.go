// Package calls boils a profile down to numbered functions, and adds them up
// into rankings and trees. All the text that it returns is printable.
//
// A sample with a negative value belongs to the older of two profiles that are
// being compared, as in pprof.
package calls

import (
	"fmt"
	"path"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// Incomplete stands at the root of a stack whose outer frames are missing.
const Incomplete = "[incomplete]"

// Options say what keeps two stacks apart, beyond their functions.
type Options struct {
	Lines     bool // each source line counts as a function
	Processes bool // the process is the outermost frame
	Threads   bool // the thread is the next
	States    bool // a waiting thread's state is the innermost frame
	Commands  bool // a function counts once for each command that ran it
	FullNames bool // names keep their parameters and template arguments
}

// A Kind tells code from the frames that only label a stack.
type Kind uint8

// The kinds.
const (
	Code    Kind = iota
	Owner        // a process or a thread
	State        // what a thread waited in
	Missing      // the unknown outer frames
)

// An ID tells a function from the others, and is the same in every table of one run.
type ID struct {
	identity
	line string // with Options.Lines
}

// A Function is what a report has a row or a box for.
type Function struct {
	ID ID
	// Name is Bare, and in brackets a Qualifier if another function has the same name: "get (orders/views.py)".
	Name, Bare, Qualifier string
	Full                  string // with parameters and template arguments
	Module, File          string // paths
	Lang                  string
	Command               string // with Options.Commands
	Kind                  Kind
	Activity              Activity // of a State
	Inlined               bool     // wherever it was seen
	Library               bool     // it is a runtime's or a library's

	script string // the short name of its source file, if it has no module
}

// Own reports whether it is the program's own code.
func (f *Function) Own() bool { return f.Kind == Code && !f.Library }

// Origin is the short name of where the function lives: its module, or a script's source file.
func (f *Function) Origin() string {
	if f.Module != "" {
		return path.Base(f.Module)
	}
	return f.script
}

// A Site is a source line of a function.
type Site struct {
	Function int32
	Line     int
	File     string
}

// A Weight is an amount of the shown metric, and the same in the base profile.
type Weight struct{ Value, Base int64 }

// Add adds other to w.
func (w *Weight) Add(other Weight) {
	w.Value += other.Value
	w.Base += other.Base
}

// Change is how much the weight grew since the base profile.
func (w Weight) Change() int64 { return w.Value - w.Base }

// Size ranks weights: it is the value, or in a comparison the larger side.
func (w Weight) Size() int64 { return max(w.Value, w.Base) }

// A Stack is one sample.
type Stack struct {
	Sites []int32 // outermost first, at least one
	Task  *stack.Task
	Weight
	cut bool // its innermost frames were taken off
}

// A Table is a profile in which frames are small numbers.
type Table struct {
	Functions []Function
	Sites     []Site
	Stacks    []Stack // one for each of the profile's samples, in order
	Metric    stack.Metric
	Total     Weight
	Compared  bool // some weight is a base profile's
}

// Function returns the function that a site is in.
func (t *Table) Function(site int32) *Function { return &t.Functions[t.Sites[site].Function] }

// AppendFunctions appends the functions of s to ids, outermost first.
func (t *Table) AppendFunctions(ids []int32, s Stack) []int32 {
	for _, site := range s.Sites {
		ids = append(ids, t.Sites[site].Function)
	}
	return ids
}

// ThreadName is how reports name a thread.
func (t *Table) ThreadName(task *stack.Task) string {
	if task == nil {
		return "[unknown thread]"
	}
	return t.withID(task.Thread, "tid", task.TID)
}

func (t *Table) withID(name, kind string, id int) string {
	if t.Compared { // IDs differ between two runs
		id = 0
	}
	switch {
	case id == 0 && name == "":
		return stack.Unknown
	case id == 0:
		return printable.Text(name)
	case name == "":
		return fmt.Sprintf("%s %d", kind, id)
	}
	return fmt.Sprintf("%s (%s %d)", printable.Text(name), kind, id)
}
