// Package calls boils a profile down to numbered functions, and adds them up
// into rankings and trees. All the text that it returns is printable.
//
// A sample with a negative value belongs to the older of two profiles that are
// being compared, as in pprof.
package calls

import (
	"fmt"
	"path"
	"slices"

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

// A Function is what a report has a row or a box for.
type Function struct {
	Name, Full   string
	Module, File string // paths
	Lang         string
	Command      string // with Options.Commands
	Kind         Kind
	Inlined      bool // wherever it was seen
}

// Origin is the short name of where the function lives: its module, or a script's source file.
func (f *Function) Origin() string {
	switch {
	case f.File != "" && scripted(f.Lang):
		dir, name := path.Split(f.File)
		if dir != "" && (name == "__init__.py" || name == "index.js") { // every package has one
			return path.Join(path.Base(dir), name)
		}
		return name
	case f.Module != "":
		return path.Base(f.Module)
	}
	return ""
}

func scripted(lang string) bool { return lang == stack.Python || lang == stack.JavaScript }

// A Site is a place in a function.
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

// Flatten builds the table of p's shown metric.
func Flatten(p *stack.Profile, o Options) *Table {
	t := &Table{Stacks: make([]Stack, len(p.Samples)), Metric: stack.Metric{Name: "samples", Unit: "count"}}
	if p.Shown < len(p.Metrics) {
		t.Metric = stack.Metric{Name: printable.Text(p.Metrics[p.Shown].Name), Unit: printable.Text(p.Metrics[p.Shown].Unit)}
	}
	for i := range p.Samples {
		value := p.Samples[i].Values[p.Shown]
		t.Stacks[i] = Stack{Task: p.Samples[i].Task, Weight: Weight{max(value, 0), max(-value, 0)}}
		t.Total.Add(t.Stacks[i].Weight)
	}
	t.Compared = t.Total.Base != 0
	n := numberer{Table: t, Options: o, functions: map[Function]int32{}, sites: map[Site]int32{}, locations: map[owned][]int32{}}
	var sites []int32
	for i := range p.Samples {
		sites = n.appendSample(sites[:0], &p.Samples[i])
		t.Stacks[i].Sites = slices.Clone(sites)
	}
	return t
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
		return "[unknown]"
	case id == 0:
		return printable.Text(name)
	case name == "":
		return fmt.Sprintf("%s %d", kind, id)
	}
	return fmt.Sprintf("%s (%s %d)", printable.Text(name), kind, id)
}

type owned struct {
	location *stack.Location
	command  string
}

type numberer struct {
	*Table
	Options
	functions map[Function]int32
	sites     map[Site]int32
	locations map[owned][]int32
}

func (n *numberer) appendSample(sites []int32, s *stack.Sample) []int32 {
	var task stack.Task
	if s.Task != nil {
		task = *s.Task
	}
	command := ""
	if n.Commands {
		command = task.Command
	}
	label := func(kind Kind, name string) {
		sites = append(sites, n.site(Function{Name: name, Kind: kind, Command: command}, "", 0))
	}
	if n.Processes {
		label(Owner, n.withID(task.Command, "pid", task.PID))
	}
	if n.Threads {
		label(Owner, n.ThreadName(s.Task))
	}
	if s.End != "" && s.End != stack.Root || len(s.Stack) == 0 {
		label(Missing, Incomplete)
	}
	for _, location := range slices.Backward(s.Stack) {
		sites = append(sites, n.location(owned{location, command})...)
	}
	if n.States && s.State != "" {
		label(State, "["+s.State+"]")
	}
	return sites
}

func (n *numberer) location(key owned) []int32 {
	sites, known := n.locations[key]
	if known {
		return sites
	}
	for _, frame := range slices.Backward(key.location.Frames) {
		f := Function{Name: frame.Label(), Full: frame.Function, Module: frame.Module, File: frame.File,
			Lang: frame.Lang, Command: key.command, Inlined: frame.Inlined}
		if f.Module == "" && key.location.Module != nil {
			f.Module = key.location.Module.Path
		}
		if n.FullNames && f.Full != "" {
			f.Name = f.Full
		}
		if n.Lines && frame.Line > 0 {
			f.Name = fmt.Sprintf("%s (%s:%d)", f.Name, path.Base(frame.File), frame.Line)
		}
		sites = append(sites, n.site(f, frame.File, frame.Line))
	}
	n.locations[key] = sites
	return sites
}

func (n *numberer) site(f Function, file string, line int) int32 {
	site := Site{n.function(f), line, printable.Text(file)}
	id, known := n.sites[site]
	if !known {
		id = int32(len(n.Sites))
		n.sites[site], n.Sites = id, append(n.Sites, site)
	}
	return id
}

func (n *numberer) function(f Function) int32 {
	for _, text := range []*string{&f.Name, &f.Full, &f.Module, &f.File, &f.Lang, &f.Command} {
		*text = printable.Text(*text)
	}
	key := Function{Name: f.Name, Kind: f.Kind}
	// Two runs that are compared may differ in their paths, or one may have none.
	if !n.Compared {
		key.Module, key.Command = f.Module, f.Command
		if scripted(f.Lang) {
			key.File = f.File
		}
	}
	id, known := n.functions[key]
	if !known {
		id = int32(len(n.Functions))
		n.functions[key], n.Functions = id, append(n.Functions, f)
	}
	first := &n.Functions[id]
	first.Inlined = first.Inlined && f.Inlined
	if first.Command != f.Command {
		first.Command = ""
	}
	if first.Full != f.Full { // overloads share a short name
		first.Full = first.Name
	}
	return id
}
