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
	who := threadTitle(first)
	if len(g.threads) > 1 {
		var tids, names []string
		for _, t := range g.threads {
			tids = append(tids, strconv.Itoa(t.TID))
			if t.Name != "" { // a core has none
				names = append(names, printable.Text(t.Name))
			}
		}
		who = typeset.Count(len(tids)) + " threads (" + enclosed("", v.span(slices.Compact(names)), "; ") + v.span(tids) + ")"
	}
	what, each := v.activities(g.threads)
	switch {
	case g.rank == rankCrashed && first.Wait != nil:
		what = "took the signal, " + printable.Text(first.Wait.String())
	case g.rank == rankCrashed:
		what = "crashed"
	case what == "":
		what = printable.Text(g.state)
	}
	v.line()
	v.line(v.paint(title, who), " ", v.paint(styleOf(g.rank), what), v.paint(notice, prefixed("; holds ", printable.Text(g.holds))))
	for _, line := range each {
		v.line("  ", line)
	}
	v.registers(first.Registers)
	v.kernel(first)
	v.frames(first.Frames)
	v.end(first.Frames, first.End, first.EndDetail)
}

func threadTitle(t *stack.Thread) string {
	return "thread " + strconv.Itoa(t.TID) + enclosed(" (", printable.Text(t.Name), ")")
}

// activities says what threads are doing: in one phrase for all, or else in a line for each kind.
func (v *view) activities(threads []*stack.Thread) (common string, each []string) {
	var kinds []string
	doing := map[string][]string{}
	alike := !v.Full
	for _, t := range threads {
		what := activity(t)
		if doing[what] == nil {
			kinds = append(kinds, what)
			alike = alike && !waitsForLock(t.Wait) && withoutNumbers(what) == withoutNumbers(kinds[0])
		}
		doing[what] = append(doing[what], strconv.Itoa(t.TID))
	}
	switch {
	case len(kinds) == 0:
		return "", nil
	case len(kinds) == 1:
		return kinds[0], nil
	case alike:
		return kinds[0] + ", or the like", nil
	}
	slices.SortStableFunc(kinds, func(a, b string) int { return len(doing[b]) - len(doing[a]) })
	for _, what := range kinds[:v.limit(len(kinds), maxListed/2)] {
		each = append(each, v.span(doing[what])+": "+what)
	}
	if more := len(kinds) - len(each); more > 0 {
		each = append(each, v.paint(faint, "… and "+typeset.Count(more)+" other waits"))
	}
	return "", each
}

// withoutNumbers drops descriptors, ports, IDs and addresses.
func withoutNumbers(text string) string {
	inNumber := false
	return strings.Map(func(r rune) rune {
		if inNumber = r >= '0' && r <= '9' || inNumber && (r == 'x' || r >= 'a' && r <= 'f'); inNumber {
			return -1
		}
		return r
	}, text)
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
