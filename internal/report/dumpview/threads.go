package dumpview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

func (v *view) threadGroup(g *threadGroup) {
	first := g.threads[0]
	var tids, names []string
	var waits, work phrases
	for _, t := range g.threads {
		tid := strconv.Itoa(t.TID)
		tids = append(tids, tid)
		if name := threadName(t); name != "" { // a core has none
			names = append(names, name)
		}
		waits.add(tid, activity(t), t.Wait)
		if t.Activity != "" {
			work.add(tid, printable.Text(t.Activity), nil)
		}
	}
	who := threadTitle(first)
	if len(tids) > 1 {
		who = typeset.Count(len(tids)) + " threads (" + enclosed("", v.span(slices.Compact(names)), "; ") + v.span(tids) + ")"
	}
	what, each := v.summarise(&waits, len(tids))
	switch {
	case g.rank == rankCrashed && first.Wait != nil:
		what = "took the signal, " + printable.Text(first.Wait.String())
	case g.rank == rankCrashed:
		what = "crashed"
	case what == "":
		what = printable.Text(cmp.Or(g.runtimeState, g.state))
	}
	if !strings.EqualFold(what, g.runtimeState) {
		what = enclosed("", printable.Text(g.runtimeState), ": ") + what
	}
	v.line()
	v.line(v.paint(title, who), " ", v.paint(styleOf(g.rank), what), v.paint(notice, prefixed("; holds ", printable.Text(g.holds))))
	for _, line := range slices.Concat(each, v.remarks(&work, len(tids), "working on")) {
		v.line("  ", line)
	}
	v.registers(first.Registers)
	v.kernel(first)
	v.frames(v.withoutStartup(first))
	v.end(first.Frames, first.End, first.EndDetail)
}

// threadName prefers the language's name, since the kernel's is cut short or the same for all.
func threadName(t *stack.Thread) string { return printable.Text(cmp.Or(t.RuntimeName, t.Name)) }

func threadTitle(t *stack.Thread) string {
	return "thread " + strconv.Itoa(t.TID) + enclosed(" (", threadName(t), ")")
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
	switch {
	case t.State == "running" && t.Wait != nil: // as when it has been woken, and has no CPU yet
		what += " (runnable)"
	case t.State != "sleeping" && t.State != "" && t.State != "unknown":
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
