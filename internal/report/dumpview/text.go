// Package dumpview writes a dump: as text for people, with the findings first and
// equal stacks grouped, and as JSON for scripts.
package dumpview

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// Options say how the text looks.
type Options struct {
	Color     bool
	Width     int  // of the terminal; with 0, no name is cut
	Full      bool // leave nothing out: whole names and paths, every TID, the middle of long stacks
	Internals bool // list a runtime's own goroutines
}

type view struct {
	Options
	*catalog
	out     *bufio.Writer
	dump    *stack.Dump
	ranks   map[int]rank
	threads map[int]*stack.Thread // made on first use
}

// Text writes a dump for people to read.
func Text(w io.Writer, dump *stack.Dump, options Options) error {
	v := view{Options: options, catalog: newCatalog(), out: bufio.NewWriter(w), dump: dump, ranks: ranks(dump)}
	for i, f := range v.groupProcesses(dump) {
		if i > 0 {
			v.line()
		}
		v.family(f)
	}
	return v.out.Flush()
}

func (v *view) family(f *family) {
	v.line(v.paint(title, v.heading(f)))
	var warnings []string
	for _, p := range f.processes {
		if p.Crash != nil {
			v.crash(p.Crash)
		}
		for i := range p.Findings {
			v.finding(&p.Findings[i])
		}
		warnings = append(warnings, p.Warnings...)
	}
	said := map[string]bool{}
	for _, warning := range warnings {
		if len(said) == 0 {
			v.line()
		}
		if !said[warning] {
			said[warning] = true
			v.line(v.paint(notice, "warning: "), printable.Text(warning))
		}
	}
	// In a Go program the goroutines are the story, unless a thread has crashed or is deadlocked.
	urgent := 0
	for ; urgent < len(f.groups) && f.groups[urgent].rank <= rankInFinding; urgent++ {
		v.threadGroup(f.groups[urgent])
	}
	v.goroutines(f.processes[0].Goroutines)
	for _, g := range f.groups[urgent:] {
		v.threadGroup(g)
	}
}

func (v *view) heading(f *family) string {
	first, threads := f.processes[0], 0
	pids := make([]string, len(f.processes))
	for i, p := range f.processes {
		pids[i] = strconv.Itoa(p.PID)
		threads += len(p.Threads)
	}
	text := printable.Text(cmp.Or(first.Name, first.Exe))
	if len(pids) == 1 {
		text += " (pid " + pids[0] + ")"
	} else {
		text += ", " + count(len(pids)) + " processes alike (pids " + v.span(pids) + ")"
	}
	text += ", " + plural(threads, "thread")
	if len(first.Goroutines) > 0 {
		text += ", " + plural(len(first.Goroutines), "goroutine")
	}
	return text + prefixed(", read from ", printable.Text(first.Core))
}

func (v *view) threadGroup(g *threadGroup) {
	first := g.threads[0]
	var tids, names, activities []string
	doing := map[string][]string{}
	for _, t := range g.threads {
		tid, what := strconv.Itoa(t.TID), activity(t)
		tids = append(tids, tid)
		if t.Name != "" { // a core has none
			names = append(names, printable.Text(t.Name))
		}
		if doing[what] == nil {
			activities = append(activities, what)
		}
		doing[what] = append(doing[what], tid)
	}
	who := threadTitle(first)
	if len(tids) > 1 {
		who = count(len(tids)) + " threads (" + enclosed("", v.span(slices.Compact(names)), "; ") + v.span(tids) + ")"
	}
	what := activities[0]
	switch {
	case g.rank == rankCrashed && first.Wait != nil:
		what = "took the signal, " + printable.Text(first.Wait.String())
	case g.rank == rankCrashed:
		what = "crashed"
	case len(activities) > 1:
		what = printable.Text(g.state)
	}
	v.line()
	v.line(v.paint(title, who), " ", v.paint(styleOf(g.rank), what), v.paint(notice, prefixed("; holds ", printable.Text(g.holds))))
	if len(activities) > 1 {
		slices.SortStableFunc(activities, func(a, b string) int { return len(doing[b]) - len(doing[a]) })
		shown := v.limit(len(activities), maxListed/2)
		for _, what := range activities[:shown] {
			v.line("  ", v.span(doing[what]), ": ", what)
		}
		if shown < len(activities) {
			v.note("  … and %s other waits", count(len(activities)-shown))
		}
	}
	v.registers(first.Registers)
	v.kernel(first)
	v.frames(first.Frames)
	v.end(first.Frames, first.End, first.EndDetail)
}

func threadTitle(t *stack.Thread) string {
	return "thread " + strconv.Itoa(t.TID) + enclosed(" (", printable.Text(t.Name), ")")
}

// activity says what a thread is doing, as exactly as is known.
func activity(t *stack.Thread) string {
	what := ""
	switch {
	case t.Wait != nil:
		what = t.Wait.String()
	case t.Syscall != nil:
		what = "in " + t.Syscall.Name
	case t.State == "zombie":
		return "has exited"
	default:
		return printable.Text(t.State)
	}
	if t.State != "sleeping" && t.State != "" && t.State != "unknown" {
		what = t.State + ", " + what
	}
	return printable.Text(what)
}

func (v *view) registers(registers map[string]stack.Hex) {
	const cellWidth = len("  r15 0x0123456789abcdef")
	// Names without a number first, and r8 before r10.
	numbered := func(name string) int { return len(name) - len(strings.TrimRight(name, "0123456789")) }
	names := slices.SortedFunc(maps.Keys(registers), func(a, b string) int {
		return cmp.Or(cmp.Compare(numbered(a), numbered(b)), cmp.Compare(a, b))
	})
	for row := range slices.Chunk(names, max(1, v.columns()/cellWidth)) {
		text := ""
		for _, name := range row {
			text += fmt.Sprintf("  %-3s %-18v", name, registers[name])
		}
		v.line(strings.TrimRight(text, " "))
	}
}

func (v *view) goroutines(goroutines []stack.Goroutine) {
	groups, hidden := v.groupGoroutines(goroutines)
	for _, group := range groups {
		first := group[0]
		ids := make([]string, len(group))
		for i, g := range group {
			ids[i] = strconv.FormatUint(g.ID, 10)
		}
		who, what := "goroutine "+ids[0], printable.Text(first.State)
		if len(ids) > 1 {
			who = count(len(ids)) + " goroutines (" + v.span(ids) + ")"
		} else if first.TID != 0 {
			what += " on thread " + strconv.Itoa(first.TID)
		}
		if first.Moved {
			what += v.paint(notice, "; moved while being read")
		}
		v.line()
		v.line(v.paint(title, who), " ", what)
		v.frames(first.Frames)
		v.end(first.Frames, first.End, "")
		if first.Creator != nil {
			v.line("  ", v.paint(faint, "created by "), v.name(first.Creator), "  ", v.paint(source, v.location(first.Creator)))
		}
	}
	if hidden > 0 {
		v.line()
		v.note("%s of the runtime's own (--internals shows them)", plural(hidden, "goroutine"))
	}
}
