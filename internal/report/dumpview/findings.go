package dumpview

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

// maxListed bounds the lines that one finding or one group spends on its members.
const maxListed = 8

func (v *view) crash(p *stack.Process) {
	c := p.Crash
	what := c.Signal
	if c.Code != "" {
		what += " (" + c.Code + ")"
	}
	if c.Handled != "" {
		what = c.Handled + ", whose handler raised " + strings.Replace(c.Signal, c.Handled, "it again", 1)
	}
	if c.Cause != "" {
		what = c.Cause + ", " + what
	}
	v.line()
	v.line(v.paint(alarm, "CRASH: "+printable.Text(what)))
	if t := v.thread(c.TID); t != nil {
		frames := t.Frames
		if at := slices.IndexFunc(frames, interrupted); at >= 0 && c.Handled != "" {
			frames = frames[at:]
		}
		who := threadTitle(t)
		if len(v.dump.Processes) > 1 {
			who += " of process " + strconv.Itoa(p.PID)
		}
		v.line("  in ", who, prefixed(", at ", v.firstFrame(frames, systemFrame)))
	}
	if c.Address != nil {
		v.line("  fault address ", c.Address.String(), prefixed(": ", printable.Text(c.Detail)))
	} else if c.Detail != "" {
		v.line("  ", printable.Text(c.Detail))
	}
	for line := range strings.Lines(c.Message) {
		v.line("  message: ", printable.Text(strings.TrimSuffix(line, "\n")))
	}
}

// A member is a thread or a task of a finding.
type member struct {
	id, name string
	frames   []stack.Frame
	doing    string
	wait     *stack.Wait
}

func (v *view) members(p *stack.Process, f *stack.Finding) (found []member) {
	byNode := map[stack.Owner]*stack.Coroutine{}
	if len(f.Members) > 0 {
		for t := range tasks(p) {
			byNode[nodeOf(t)] = t
		}
	}
	for _, node := range members(f) {
		if task := byNode[node]; task != nil {
			doing, wait := v.taskActivity(task)
			found = append(found, member{printable.Text(node.String()), printable.Text(task.Name), task.Frames, doing, wait})
		} else if t := v.thread(int(node.ID)); t != nil && node.Kind == "" {
			found = append(found, member{node.String(), threadName(t), t.Frames, activity(t), t.Wait})
		}
	}
	return found
}

// finding gives a row to each member of a cycle, and otherwise to each lock.
func (v *view) finding(p *stack.Process, f *stack.Finding) {
	v.line()
	v.line(v.paint(alarm, printable.Text(f.Summary)))
	var waits phrases
	first := map[*phrase]member{}
	for _, m := range v.members(p, f) {
		key := m.doing
		if f.Kind == stack.Deadlock {
			key = m.id
		}
		if row := waits.add(m.id, key, m.wait); len(row.ids) == 1 {
			first[row] = m
		}
	}
	slices.SortStableFunc(waits.list, func(a, b *phrase) int { return len(b.ids) - len(a.ids) })
	shown := waits.list[:v.limit(len(waits.list), maxListed)]
	var rows [][3]string
	var widths [2]int
	for _, wait := range shown {
		m := first[wait]
		row := [3]string{m.id + prefixed(" ", m.name), v.culprit(m.frames), m.doing}
		if f.Kind != stack.Deadlock {
			row[2] = wait.distinct(shown)
		}
		if len(wait.ids) > 1 {
			row[0] += " and " + typeset.Count(len(wait.ids)-1) + " more"
		}
		for i := range widths {
			widths[i] = max(widths[i], typeset.Columns(row[i]))
		}
		rows = append(rows, row)
	}
	for _, row := range rows {
		v.line("  ", typeset.Pad(row[0], widths[0]), "  ", typeset.Pad(row[1], widths[1]), "  ", row[2])
	}
	if more := len(waits.list) - len(rows); more > 0 {
		v.note("  … and %s more", typeset.Count(more))
	}
}

func (v *view) thread(tid int) *stack.Thread {
	if v.threads == nil {
		v.threads = map[int]*stack.Thread{}
		for _, p := range v.dump.Processes {
			for i := range p.Threads {
				v.threads[p.Threads[i].TID] = &p.Threads[i]
			}
		}
	}
	return v.threads[tid]
}

// culprit names the innermost frame that is the program's own: the line to go and read.
func (v *view) culprit(frames []stack.Frame) string {
	own := v.firstFrame(frames, func(f *stack.Frame) bool { return systemFrame(f) || f.IsLibrary() })
	return cmp.Or(own, v.firstFrame(frames, systemFrame))
}

func (v *view) firstFrame(frames []stack.Frame, skip func(*stack.Frame) bool) string {
	for i := range frames {
		if f := &frames[i]; !skip(f) {
			return strings.TrimSpace(v.name(f) + " " + v.location(f))
		}
	}
	return ""
}

// systemFrame reports whether a frame is of the C, C++ or Rust library, even one linked statically or inlined.
func systemFrame(f *stack.Frame) bool {
	if f.Lang != stack.Native && f.Lang != "" {
		return false
	}
	return f.Module == "" && f.Function == "" ||
		hasPrefix(path.Base(f.Module), "libc.so", "libc-", "libpthread", "ld-", "libc.musl", "libstdc++", "libc++", "libgcc_s", "[vdso]", "linux-") ||
		hasPrefix(f.Label(), "__", "pthread_", "std::", "core::", "alloc::") ||
		f.Function == "abort" || f.Function == "raise"
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
