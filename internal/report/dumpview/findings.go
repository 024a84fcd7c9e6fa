package dumpview

import (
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
		v.line("  in ", who, prefixed(", at ", v.culprit(frames)))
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

func (v *view) finding(f *stack.Finding) {
	v.line()
	v.line(v.paint(alarm, printable.Text(f.Summary)))
	var rows [][3]string
	var widths [2]int
	for _, tid := range f.Threads[:v.limit(len(f.Threads), maxListed)] {
		if t := v.thread(tid); t != nil {
			row := [3]string{strconv.Itoa(tid) + prefixed(" ", printable.Text(t.Name)), v.culprit(t.Frames), activity(t)}
			for i := range widths {
				widths[i] = max(widths[i], typeset.Columns(row[i]))
			}
			rows = append(rows, row)
		}
	}
	for _, row := range rows {
		v.line("  ", typeset.Pad(row[0], widths[0]), "  ", typeset.Pad(row[1], widths[1]), "  ", row[2])
	}
	if more := len(f.Threads) - len(rows); more > 0 {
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
	for i := range frames {
		if f := &frames[i]; !systemFrame(f) {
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
