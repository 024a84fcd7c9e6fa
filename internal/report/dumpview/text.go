// Package dumpview writes a dump: as text for people, with the findings first and
// equal stacks grouped, and as JSON for scripts.
package dumpview

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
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
	skipped bool                  // some frame was left out as plumbing
	threads map[int]*stack.Thread // made on first use
}

// Text writes a dump for people to read.
func Text(w io.Writer, dump *stack.Dump, options Options) error {
	v := view{Options: options, catalog: newCatalog(), out: bufio.NewWriter(w), dump: dump, ranks: ranks(dump)}
	families := v.groupProcesses(dump)
	if len(families) == 1 {
		v.line(v.paint(title, v.heading(families[0])))
	} else {
		v.line(v.paint(title, typeset.Count(len(dump.Processes))+" processes"))
	}
	for i := range dump.Processes {
		p := &dump.Processes[i]
		if p.Crash != nil {
			v.crash(p)
		}
		for i := range p.Findings {
			v.finding(&p.Findings[i])
		}
	}
	for _, f := range families {
		if len(families) > 1 {
			v.line()
			v.line(v.paint(title, "== "+v.heading(f)), prefixed(": ", v.command(f)))
		}
		v.family(f)
	}
	if v.skipped {
		v.line()
		v.note("Gaps in the numbers are calls inlined within the standard library (--full shows them).")
	}
	v.warnings()
	return v.out.Flush()
}

func (v *view) family(f *family) {
	if goroutines := f.processes[0].Goroutines; len(goroutines) > 0 {
		v.goProcess(goroutines, f.groups)
		return
	}
	for _, g := range f.groups {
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
		text += " (pid " + pids[0] + v.parent(first) + ")"
	} else {
		text += ", " + typeset.Count(len(pids)) + " processes alike (pids " + v.span(pids) + ")"
	}
	text += ", " + plural(threads, "thread")
	if len(first.Goroutines) > 0 {
		text += ", " + plural(len(first.Goroutines), "goroutine")
	}
	return text + prefixed(", read from ", printable.Text(first.Core))
}

func (v *view) parent(p *stack.Process) string {
	if len(v.dump.Processes) == 1 || v.thread(p.Parent) == nil {
		return ""
	}
	return ", child of " + strconv.Itoa(p.Parent)
}

// command gives the command line, which tells apart the processes of a tree.
func (v *view) command(f *family) string {
	const longest = 80
	first := f.processes[0].Command
	text := printable.Text(strings.Join(first, " "))
	if !v.Full {
		text = typeset.Clip(text, longest)
	}
	if slices.ContainsFunc(f.processes, func(p *stack.Process) bool { return !slices.Equal(p.Command, first) }) {
		return enclosed("", text, ", or the like")
	}
	return text
}

// warnings prints each warning once, last, where it is still on the screen after a long dump.
func (v *view) warnings() {
	var warnings []string
	pids := map[string][]string{}
	for _, p := range v.dump.Processes {
		for _, warning := range p.Warnings {
			if pids[warning] == nil {
				warnings = append(warnings, warning)
			}
			pids[warning] = append(pids[warning], strconv.Itoa(p.PID))
		}
	}
	if len(warnings) > 0 {
		v.line()
	}
	for _, warning := range warnings {
		whose := ""
		if len(v.dump.Processes) > 1 {
			whose = " (pid " + v.span(pids[warning]) + ")"
		}
		v.line(v.paint(notice, "warning"+whose+": "), printable.Text(warning))
	}
}
