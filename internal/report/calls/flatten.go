package calls

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// Flatten builds the table of p's shown metric.
func Flatten(p *stack.Profile, o Options) *Table {
	t := &Table{Stacks: make([]Stack, len(p.Samples)), Metric: SampleMetrics[0]}
	if p.Shown < len(p.Metrics) {
		t.Metric = stack.Metric{Name: printable.Text(p.Metrics[p.Shown].Name), Unit: printable.Text(p.Metrics[p.Shown].Unit)}
	}
	renamed, titled := retitledTasks(p), lastTitles(p)
	for i := range p.Samples {
		value, task := p.Samples[i].Values[p.Shown], p.Samples[i].Task
		if renamed[task] != nil {
			task = renamed[task]
		}
		t.Stacks[i] = Stack{Task: titled(task), Weight: Weight{max(value, 0), max(-value, 0)}}
		t.Total.Add(t.Stacks[i].Weight)
	}
	nameThreadsFromTheStart(t.Stacks)
	t.Compared = t.Total.Base != 0
	f := flattener{Table: t, Options: o, known: map[use][]int32{}}
	f.identify(p)
	var sites []int32
	for i := range p.Samples {
		sites = f.appendSample(sites[:0], &p.Samples[i], &t.Stacks[i])
		t.Stacks[i].Sites = slices.Clone(sites)
	}
	t.Sites = f.sites.Values
	return t
}

// lastTitles returns a function that gives a task the last title of its process, so that a process has one.
func lastTitles(p *stack.Profile) func(*stack.Task) *stack.Task {
	last, tasks := map[stack.Task]string{}, map[stack.Task]*stack.Task{}
	process := func(t *stack.Task) stack.Task { return stack.Task{PID: t.PID, Command: t.Command} }
	for i := range p.Samples {
		if t := p.Samples[i].Task; t != nil && t.Title != "" {
			last[process(t)] = t.Title
		}
	}
	return func(t *stack.Task) *stack.Task {
		if t == nil || last[process(t)] == "" {
			return t
		}
		titled := *t
		titled.Title = last[process(t)]
		if tasks[titled] == nil {
			tasks[titled] = &titled
		}
		return tasks[titled]
	}
}

// The sides of a comparison. Without one, all is on the first.
const nowSide, baseSide = 0, 1

func (s *Stack) side() int {
	if s.Base != 0 {
		return baseSide
	}
	return nowSide
}

// A use is a location on one side, under one command.
type use struct {
	location *stack.Location
	side     int
	command  string
}

type functionKey struct {
	ID
	kind    Kind
	command string
}

type flattener struct {
	*Table
	Options
	functions intern.Table[functionKey]
	sites     intern.Table[Site]
	known     map[use][]int32

	// For each side: the frames of its locations, where each location's begin, and their functions.
	frames     [2][]*stack.Frame
	firstFrame [2]map[*stack.Location]int
	numbers    [2][]int32
	identities [2][]identity

	qualifiers map[identity]qualifier
	scripts    map[string]string // the short name of each
}

// identify decides which frames are of one function, which takes seeing them all.
func (f *flattener) identify(p *stack.Profile) {
	f.firstFrame = [2]map[*stack.Location]int{{}, {}}
	for i := range p.Samples {
		side := f.Stacks[i].side()
		for _, l := range p.Samples[i].Stack {
			if _, seen := f.firstFrame[side][l]; !seen {
				f.firstFrame[side][l] = len(f.frames[side])
				f.frames[side] = appendFrames(f.frames[side], l)
			}
		}
	}
	for side, frames := range f.frames {
		f.identities[side], f.numbers[side] = identify(frames, f.name)
	}
	distinct := f.identities[nowSide]
	if f.Compared {
		f.identities[nowSide], f.identities[baseSide] = match(f.identities[nowSide], f.identities[baseSide])
		distinct = slices.Collect(maps.Keys(setOf(slices.Concat(f.identities[:]...))))
	}
	f.qualifiers, f.scripts = qualify(distinct), map[string]string{}
	for _, id := range distinct {
		if id.script() {
			f.scripts[id.file] = ""
		}
	}
	shorten(f.scripts)
}

func appendFrames(frames []*stack.Frame, l *stack.Location) []*stack.Frame {
	for i := range l.Frames {
		frame := &l.Frames[i]
		if frame.Module == "" && l.Module != nil && frame.Function != "" { // a runtime named it
			frame = new(*frame)
			frame.Module = l.Module.Path
		}
		frames = append(frames, frame)
	}
	return frames
}

func (f *flattener) name(frame *stack.Frame) string {
	if f.FullNames && frame.Function != "" {
		return frame.Function + frame.Signature
	}
	return frame.Label()
}

func (f *flattener) appendSample(sites []int32, sample *stack.Sample, s *Stack) []int32 {
	var task stack.Task
	if s.Task != nil {
		task = *s.Task
	}
	command := ""
	if f.Commands {
		command = task.Command
	}
	label := func(kind Kind, name string) {
		function := Function{ID: ID{identity: identity{name: name}}, Name: name, Bare: name, Kind: kind, Command: command}
		if kind == State {
			function.Activity = activityOf(sample.State)
		}
		sites = append(sites, f.sites.ID(Site{Function: f.function(function)}))
	}
	if f.Processes {
		label(Owner, f.withID(cmp.Or(task.Title, task.Command), "pid", task.PID))
	}
	if f.Threads {
		label(Owner, f.ThreadName(s.Task))
	}
	if sample.End != "" && sample.End != stack.Root || len(sample.Stack) == 0 {
		label(Missing, Incomplete)
	}
	for _, location := range slices.Backward(sample.Stack) {
		sites = append(sites, f.location(use{location, s.side(), command})...)
	}
	if f.States && sample.State != "" {
		label(State, "["+sample.State+"]")
	}
	return sites
}

// location returns a location's sites, outermost first.
func (f *flattener) location(u use) []int32 {
	sites, known := f.known[u]
	if known {
		return sites
	}
	first := f.firstFrame[u.side][u.location]
	for i := first + len(u.location.Frames) - 1; i >= first; i-- {
		frame, id := f.frames[u.side][i], f.identities[u.side][f.numbers[u.side][i]]
		q := f.qualifiers[id]
		function := Function{ID: ID{identity: id}, Name: q.after(id.name), Bare: id.name, Full: frame.Function,
			Module: frame.Module, File: frame.File, Lang: frame.Lang, Command: u.command,
			Inlined: frame.Inlined, Library: frame.IsLibrary(), script: f.scripts[id.file]}
		if f.Lines && frame.Line > 0 {
			function.Name, function.Bare = q.withLine(id, frame).after(id.name), qualifier{}.withLine(id, frame).after(id.name)
			function.ID.line = function.Bare
		} else {
			function.Qualifier = printable.Text(q.String())
		}
		sites = append(sites, f.sites.ID(Site{f.function(function), frame.Line, printable.Text(frame.File)}))
	}
	f.known[u] = sites
	return sites
}

// function numbers a function, and keeps of its description what holds wherever it is seen.
func (f *flattener) function(seen Function) int32 {
	key := functionKey{seen.ID, seen.Kind, seen.Command}
	if f.Compared { // one side may not know its commands
		key.command = ""
	}
	for _, text := range []*string{&seen.Name, &seen.Bare, &seen.Full, &seen.Module, &seen.File, &seen.Lang, &seen.Command, &seen.script} {
		*text = printable.Text(*text)
	}
	id, added := f.functions.Add(key)
	if added {
		f.Functions = append(f.Functions, seen)
	}
	first := &f.Functions[id]
	first.Inlined = first.Inlined && seen.Inlined
	first.Library = first.Library && (seen.Library || seen.Module == "" && seen.File == "")
	if first.Command != seen.Command {
		first.Command = ""
	}
	if first.Full != seen.Full { // overloads share a short name
		first.Full = first.Bare
	}
	return id
}
