package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// An Entry is one thing that can be probed. Its text is untrusted.
type Entry struct {
	Probe  string `json:"probe"`
	Module string `json:"module,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// List returns what a pattern matches in the modules. One with no prefix matches
// markers as well as functions, and "" matches everything but system calls.
func List(pattern string, modules []Module) ([]Entry, error) {
	first, err := Parse(cmp.Or(pattern, "*"))
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, p := range first.widened() {
		for _, m := range modules {
			points, err := p.Find(m)
			if err != nil {
				return nil, err
			}
			for _, point := range points {
				entries = append(entries, Entry{point.Name, m.Path, point.detail()})
			}
		}
	}
	if len(modules) > 0 {
		for _, point := range first.Calls(modules[0].Arch) {
			entries = append(entries, Entry{Probe: point.Name})
		}
	}
	if len(entries) == 0 && pattern != "" {
		return nil, first.NoMatch(modules)
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Module, b.Module), cmp.Compare(a.Probe, b.Probe), cmp.Compare(a.Detail, b.Detail))
	})
	return slices.Compact(entries), nil
}

// widened returns the probe and, for a function, the markers of that name.
func (p *Probe) widened() []*Probe {
	if p.Kind != Function {
		return []*Probe{p}
	}
	return []*Probe{p, {Kind: Static, module: p.module, provider: "*", name: p.name}, {Kind: Marker, module: p.module, name: p.name}}
}

func (p *Point) detail() string {
	if p.Indirect {
		return "ifunc"
	}
	if p.Probe.Kind != Static {
		return ""
	}
	var words []string
	for i, o := range p.operands {
		word := fmt.Sprintf("arg%d:?", i+1)
		if o.format != Unreadable {
			word = fmt.Sprintf("arg%d:%c%d", i+1, "xusf"[o.format], 8*o.size)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// NoMatch is the error for a probe that means nothing in these modules. It suggests near names.
func (p *Probe) NoMatch(modules []Module) error {
	if p.allocations {
		return errors.New("the program has no malloc or mmap that can be found; one that is static needs its symbols, and Go's own heap is not seen")
	}
	var names []string
	wanted, problem := p.name, "nothing matches "+p.Where
	noModule := p.module != "" && !slices.ContainsFunc(modules, p.InModule)
	if noModule {
		wanted, problem = path.Base(p.module), problem+", since no module is called "+p.module
		for _, m := range modules {
			names = append(names, path.Base(m.Path))
		}
	} else {
		names = p.namesOfItsKind(modules)
	}
	if near := nearest(wanted, names); len(near) > 0 {
		return fmt.Errorf("%s; did you mean %s?", problem, strings.Join(near, ", "))
	}
	switch main := slices.IndexFunc(modules, func(m Module) bool { return m.Main }); {
	case noModule && main >= 0: // it may have been started through a link
		problem += "; the executable is " + path.Base(modules[main].Path)
	case p.Kind == Function:
		problem += "; a function that is inlined, or static in a stripped file, has no symbol"
	case p.Kind == Marker:
		problem += "; these markers are lost when a file is stripped"
	}
	return fmt.Errorf("%s; fpstack trace --list shows what can be probed", problem)
}

func (p *Probe) namesOfItsKind(modules []Module) (names []string) {
	for _, all := range (&Probe{Kind: p.Kind, module: p.module, provider: "*", name: "*"}).widened() {
		for i, m := range modules {
			points, _ := all.Find(m)
			if i == 0 && p.Kind == Syscall {
				points = all.Calls(m.Arch)
			}
			for _, point := range points {
				names = append(names, point.Name)
			}
		}
	}
	return names
}

// nearest returns the few names most like the one wanted, with or without their prefixes.
func nearest(wanted string, names []string) []string {
	const most, longest = 5, 200
	wanted = strings.ToLower(strings.Trim(wanted[:min(len(wanted), longest)], "*"))
	tolerance := 1 + len(wanted)/4
	scores := map[string]int{}
	for _, name := range names {
		lower := strings.ToLower(name)
		score := tolerance + 1
		for _, form := range []string{lower, lower[strings.LastIndexByte(lower, ':')+1:]} {
			if max(len(form)-len(wanted), len(wanted)-len(form)) <= tolerance {
				score = min(score, distance(wanted, form))
			}
		}
		if score <= tolerance || len(wanted) > 2 && len(name) <= longest && strings.Contains(lower, wanted) {
			scores[name] = score
		}
	}
	near := make([]string, 0, len(scores))
	for name := range scores {
		near = append(near, name)
	}
	slices.SortFunc(near, func(a, b string) int {
		return cmp.Or(cmp.Compare(scores[a], scores[b]), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	return near[:min(len(near), most)]
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// WriteList writes a line for each entry, with its module's name if several were searched.
func WriteList(w io.Writer, entries []Entry, withModules bool) error {
	for _, e := range entries {
		if withModules && e.Module != "" {
			e.Detail = path.Base(e.Module) + "  " + e.Detail
		}
		if _, err := fmt.Fprintln(w, printable.Text(strings.TrimSpace(fmt.Sprintf("%-40s %s", e.Probe, e.Detail)))); err != nil {
			return err
		}
	}
	return nil
}

// WriteListJSON writes the same for scripts.
func WriteListJSON(w io.Writer, entries []Entry) error {
	return printable.WriteJSON(w, map[string]any{"schema": stack.Schema, "probes": append([]Entry{}, entries...)})
}
