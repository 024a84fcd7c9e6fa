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
	Internals bool // list a runtime's own threads and tasks
}

type view struct {
	Options
	*catalog
	out     *bufio.Writer
	dump    *stack.Dump
	ranks   ranks                 // of threads
	skipped bool                  // some frame was left out as plumbing
	threads map[int]*stack.Thread // made on first use
}

// Text writes a dump for people to read.
func Text(w io.Writer, dump *stack.Dump, options Options) error {
	v := view{Options: options, catalog: newCatalog(), out: bufio.NewWriter(w), dump: dump, ranks: threadRanks(dump)}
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
			v.finding(p, &p.Findings[i])
		}
	}
	v.queues()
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
	if !dump.Time.IsZero() {
		v.line()
		v.note("Taken %s%s.", dump.Time.Format("2006-01-02 15:04:05 MST"), prefixed(" on ", printable.Text(dump.Host)))
	}
	v.warnings()
	return v.out.Flush()
}

// family prints the groups of threads and of tasks in one order, by rank.
func (v *view) family(f *family) {
	p := f.processes[0]
	if len(p.Notes) > 0 {
		v.line()
	}
	for _, note := range p.Notes {
		v.line(v.paint(notice, "note: "), printable.Text(note))
	}
	var hidden tally
	taskGroups := v.groupTasks(p, &hidden)
	repeated := v.repeatedThreads(taskGroups)
	for _, g := range f.groups {
		for len(taskGroups) > 0 && taskGroups[0].rank <= g.order {
			v.taskGroup(taskGroups[0])
			taskGroups = taskGroups[1:]
		}
		g.threads = slices.DeleteFunc(g.threads, func(t *stack.Thread) bool {
			if v.Internals || len(t.Registers) > 0 || g.rank <= rankHolder {
				return false
			}
			if t.System && !repeated[t.TID] {
				hidden.add("")
			}
			return t.System || repeated[t.TID]
		})
		if len(g.threads) > 0 {
			v.threadGroup(g)
		}
	}
	for _, g := range taskGroups {
		v.taskGroup(g)
	}
	if len(hidden.kinds) > 0 {
		v.line()
		v.note("%s of the runtime's own (--internals shows them)", strings.Join(hidden.phrases(), " and "))
	}
}

// repeatedThreads returns the threads that would only repeat the task that they run. A goroutine
// has all of its thread's stack but the scheduler's part. Other tasks may lack the native frames.
func (v *view) repeatedThreads(groups []*taskGroup) map[int]bool {
	repeated := map[int]bool{}
	for _, g := range groups {
		for _, task := range g.tasks {
			t := v.thread(task.TID)
			if t == nil || len(task.Frames) == 0 || hasValues(t.Frames) && !hasValues(task.Frames) {
				continue
			}
			if g.kind == stack.KindGoroutine || v.stack(t.Frames) == g.frames && t.Activity == "" {
				repeated[t.TID] = true
			}
		}
	}
	return repeated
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
	var all tally
	for t := range tasks(first) {
		all.add(kindOf(t))
	}
	text += ", " + plural(threads, "thread") + prefixed(", ", join(all.phrases()))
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
