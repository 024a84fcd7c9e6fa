package calls

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// An identity is what makes two frames calls of the same function. A frame of a folded file has only a name.
type identity struct {
	name, module string
	definition
}

// A definition is where a function is defined, as far as that is known.
type definition struct {
	file    string
	line    int       // of a script's function
	address stack.Hex // of a function that has a symbol and no source
}

func (id identity) located() bool { return id.module != "" || id.file != "" }
func (id identity) script() bool  { return id.module == "" && id.file != "" }

// identify numbers the functions of some frames, whose labels are names.
func identify(frames []*stack.Frame, name func(*stack.Frame) string) (functions []identity, numbers []int32) {
	// A frame may not show where its function is defined. It is then of the only function that has its name.
	type namesakes struct {
		count int
		only  definition
	}
	groups := make(map[identity]namesakes, len(frames))
	defined, hasSource := map[identity]bool{}, map[identity]bool{}
	for _, f := range frames {
		if f.File != "" {
			hasSource[groupOf(f, name(f))] = true
		}
	}
	for _, f := range frames {
		group, id := groupOf(f, name(f)), identity{name(f), f.Module, definitionOf(f)}
		// A function that has source may still have instructions with no line.
		if showsDefinition(f) && !defined[id] && (f.File != "" || !hasSource[group]) {
			defined[id] = true
			groups[group] = namesakes{groups[group].count + 1, id.definition}
		}
	}
	var table intern.Table[identity]
	for _, f := range frames {
		id := identity{name(f), f.Module, definitionOf(f)}
		if !defined[id] {
			id = groupOf(f, id.name)
			if known := groups[id]; known.count == 1 {
				id.definition = known.only
			}
		}
		numbers = append(numbers, table.ID(id))
	}
	return table.Values, numbers
}

// groupOf is the part of its identity that every frame of a function has.
func groupOf(f *stack.Frame, name string) identity {
	if f.IsScript() {
		return identity{name: name, definition: definition{file: f.File}}
	}
	return identity{name: name, module: f.Module}
}

func definitionOf(f *stack.Frame) definition {
	switch {
	case f.IsScript():
		return definition{file: f.File, line: f.StartLine}
	case f.File == "" && f.Function == f.Label(): // C++ overloads, and a function's cold part, have starts of their own
		return definition{address: f.Start}
	}
	return definition{file: f.File}
}

func showsDefinition(f *stack.Frame) bool {
	d := definitionOf(f)
	return d.line != 0 || d.address != 0 || !f.IsScript() && f.DefinesFunction()
}

// A qualifier is what is added to a name to tell it from the equal names of other functions.
type qualifier struct {
	module, file string
	line         int
}

func (q qualifier) String() string {
	text := strings.TrimSpace(q.module + " " + q.file)
	if q.line > 0 {
		text += fmt.Sprintf(":%d", q.line)
	}
	return text
}

func (q qualifier) after(name string) string {
	if q == (qualifier{}) {
		return name
	}
	return name + " (" + q.String() + ")"
}

// qualify gives a qualifier to each of some distinct functions that needs one.
func qualify(functions []identity) map[identity]qualifier {
	counts := make(map[string]int, len(functions))
	for _, id := range functions {
		counts[id.name]++
	}
	namesakes := map[string][]identity{}
	for _, id := range functions {
		if counts[id.name] > 1 {
			namesakes[id.name] = append(namesakes[id.name], id)
		}
	}
	qualifiers := map[identity]qualifier{}
	for _, group := range namesakes {
		qualifyGroup(group, qualifiers)
	}
	return qualifiers
}

func qualifyGroup(group []identity, qualifiers map[identity]qualifier) {
	inModule, inFile := map[string]int{}, map[[2]string]int{}
	modules, files := map[string]string{}, map[string]string{}
	for _, id := range group {
		inModule[id.module]++
		inFile[[2]string{id.module, id.file}]++
		modules[id.module], files[id.file] = "", ""
	}
	shorten(modules)
	shorten(files)
	bare := keepsBareName(group, inModule)
	for _, id := range group {
		if bare(id) {
			continue
		}
		var q qualifier
		if len(modules) > 1 || id.file == "" {
			q.module = modules[id.module]
		}
		if inModule[id.module] > 1 && id.address != 0 {
			q.module += "+" + id.address.String()
		}
		if inModule[id.module] > 1 || id.script() {
			q.file = files[id.file]
		}
		if inFile[[2]string{id.module, id.file}] > 1 {
			q.line = id.line
		}
		qualifiers[id] = q
	}
}

// keepsBareName picks the program's own function among those of libraries, so that its label does not depend
// on which of them a run happened to catch. Every program also keeps its "main": its process tells it apart.
func keepsBareName(group []identity, inModule map[string]int) func(identity) bool {
	var best []identity
	bestRank := 0
	for _, id := range group {
		if rank := claimToName(id); rank > bestRank {
			best, bestRank = []identity{id}, rank
		} else if rank == bestRank {
			best = append(best, id)
		}
	}
	aloneInProgram := func(id identity) bool { return stack.IsExecutable(id.module) && inModule[id.module] == 1 }
	if !slices.ContainsFunc(best, func(id identity) bool { return !aloneInProgram(id) }) {
		return aloneInProgram
	}
	return func(id identity) bool { return len(best) == 1 && id == best[0] }
}

func claimToName(id identity) int {
	switch {
	case !id.located(): // nothing could be added to it
		return 3
	case !stack.IsLibraryPath(id.module) && !stack.IsLibraryPath(id.file):
		return 2
	case stack.IsExecutable(id.module):
		return 1
	}
	return 0
}

// longestSuffix is the most elements of a path that are tried before all of it is taken.
const longestSuffix = 8

// shorten sets the value of each path to the shortest end of it that no other has.
func shorten(paths map[string]string) {
	for length := 1; length <= longestSuffix; length++ {
		counts := map[string]int{}
		for p := range paths {
			counts[suffix(p, length)]++
		}
		for p, short := range paths {
			if end := suffix(p, length); short == "" && counts[end] == 1 && (length > 1 || !stack.IsIndexFile(p)) {
				paths[p] = end
			}
		}
		if len(counts) == len(paths) && length > 1 {
			return
		}
	}
	for p, short := range paths {
		if short == "" {
			paths[p] = p
		}
	}
}

// suffix returns the last elements of a path.
func suffix(p string, elements int) string {
	start := len(p)
	for ; elements > 0 && start >= 0; elements-- {
		start = strings.LastIndexByte(p[:start], '/')
	}
	return p[start+1:]
}

// withLine is the qualifier of one line of a function.
func (q qualifier) withLine(id identity, f *stack.Frame) qualifier {
	if q.file == "" || id.file != f.File {
		q.file = strings.TrimSpace(q.file + " " + path.Base(f.File))
	}
	q.line = f.Line
	return q
}
