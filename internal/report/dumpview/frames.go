package dumpview

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	// A stack that is still longer than these once folded loses its middle.
	headLines, tailLines = 60, 20
	// maxNameColumn keeps one long name from pushing every location to the right.
	maxNameColumn = 44
)

func guessed(f *stack.Frame) bool { return f.Via == "guess" }

// interrupted reports whether a signal came while the thread was in this frame.
func interrupted(f stack.Frame) bool { return f.Via == "signal" }

// frames prints a stack, with recursion folded.
func (v *view) frames(frames []stack.Frame) {
	ids := make([]int32, len(frames))
	layout := frameLayout{}
	for i := range frames {
		ids[i] = v.frameID(&frames[i])
		layout.mixed = layout.mixed || frames[i].Lang != frames[0].Lang
	}
	head := foldStack(frames, ids)
	if hasValues(frames) {
		head = unroll(head)
	}
	var tail []run
	if !v.Full {
		head, tail = dropMiddle(head)
	}
	for _, r := range slices.Concat(head, tail) {
		layout.number = len(strconv.Itoa(r.number+r.length-1)) + 1
		for i := range r.length {
			if width := typeset.Columns(v.name(&frames[r.start+i])); width <= maxNameColumn && !v.plumbing(frames, r.start+i) {
				layout.name = max(layout.name, width)
			}
		}
	}
	v.runs(frames, head, layout)
	if len(tail) > 0 {
		v.note("  … %s more frames (--full shows them)", typeset.Count(tail[0].number-head[len(head)-1].end()))
		v.runs(frames, tail, layout)
	}
}

// dropMiddle keeps both where a stack is and where it came from.
func dropMiddle(runs []run) (head, tail []run) {
	from, to := 0, len(runs)
	for lines := 0; from < to && lines < headLines; from++ {
		lines += runs[from].length
	}
	for lines := 0; from < to && lines < tailLines; to-- {
		lines += runs[to-1].length
	}
	if from == to || runs[to].number-runs[from].number < tailLines {
		return runs, nil
	}
	return runs[:from], runs[to:]
}

type frameLayout struct {
	number, name int  // the widths of the columns
	mixed        bool // the stack has more than one language
}

func (v *view) runs(frames []stack.Frame, runs []run, layout frameLayout) {
	for _, r := range runs {
		last := r.number + r.length - 1
		for i := range r.length {
			if r.repeats == 1 && v.plumbing(frames, r.start+i) {
				v.skipped = true
				continue
			}
			v.frame(r.number+i, &frames[r.start+i], layout)
		}
		switch {
		case r.repeats == 1:
		case r.length == 1:
			v.line("  ", v.paint(notice, fmt.Sprintf("↻ recursion: #%d comes %s times, down to #%d", last, typeset.Count(r.repeats), r.end()-1)))
		default:
			v.line("  ", v.paint(notice, fmt.Sprintf("↻ recursion: the cycle #%d to #%d comes %s times, down to #%d", r.number, last, typeset.Count(r.repeats), r.end()-1)))
		}
	}
}

// plumbing reports whether a frame is one that the standard library inlined into itself.
func (v *view) plumbing(frames []stack.Frame, i int) bool {
	return !v.Full && i > 0 && frames[i].Inlined && i+1 < len(frames) && !hasValues(frames[i:i+1]) &&
		systemFrame(&frames[i]) && systemFrame(&frames[i+1])
}

func (v *view) frame(index int, f *stack.Frame, layout frameLayout) {
	where, marks := v.location(f), ""
	if layout.mixed && f.Lang != stack.Native && f.Lang != "" {
		marks += " [" + printable.Text(f.Lang) + "]"
	} else if library := path.Base(f.Module); f.Lang == stack.Native && f.Line != 0 && strings.Contains(library, ".so") {
		marks += " in " + printable.Text(library)
	}
	if f.Inlined {
		marks += " (inlined)"
	} else if interrupted(*f) {
		marks += " (a signal came here)"
	}
	guess := ""
	if guessed(f) {
		guess = " (guessed)"
	}
	if where == "" {
		marks = strings.TrimPrefix(marks, " ")
	}
	name := v.fit(v.name(f), layout.number+5+typeset.Columns(where+marks+guess))
	if where+marks+guess != "" {
		name = typeset.Pad(name, layout.name) + "  "
	}
	if f.Lang != stack.Native && layout.mixed {
		name = v.paint(language, name)
	} else if v.Color && systemFrame(f) {
		name = v.paint(faint, name)
	}
	v.line("  ", v.paint(faint, typeset.Pad("#"+strconv.Itoa(index), layout.number)), " ", name,
		v.paint(source, where), v.paint(faint, marks), v.paint(notice, guess))
	v.variables("", f.Args, layout.number)
	v.variables("local ", f.Locals, layout.number)
}

func (v *view) variables(prefix string, variables []stack.Variable, indent int) {
	for _, variable := range variables {
		value := printable.Text(variable.Value)
		if variable.Missing != "" {
			value = v.paint(faint, "<"+printable.Text(variable.Missing)+">")
		}
		v.line(typeset.Pad("", indent+5), v.paint(faint, prefix), printable.Text(variable.Name), " = ", value)
	}
}

func (v *view) name(f *stack.Frame) string {
	switch {
	case f.Function == "":
		return "??"
	case v.Full:
		return printable.Text(f.Function + f.Signature)
	}
	return printable.Text(f.Label())
}

// location is the source line, or else what addr2line needs to find it.
func (v *view) location(f *stack.Frame) string {
	shorten := path.Base
	if v.Full {
		shorten = path.Clean
	}
	switch {
	case f.File != "" && f.Line != 0:
		return printable.Text(shorten(f.File)) + ":" + strconv.Itoa(f.Line)
	case f.Module != "" && f.Offset != 0:
		return printable.Text(shorten(f.Module)) + "+" + f.Offset.String()
	case f.Module != "" || f.File != "":
		return printable.Text(shorten(cmp.Or(f.File, f.Module)))
	case f.Function == "":
		return f.PC.String()
	}
	return ""
}

// kernel prints where a thread is in the kernel: on one line, since it is seldom the point.
func (v *view) kernel(t *stack.Thread) {
	var names []string
	for i := range t.Kernel {
		if i > 0 && !v.Full && entersKernel(t.Kernel[i].Function) {
			break
		}
		names = append(names, printable.Text(t.Kernel[i].Function))
	}
	switch {
	case len(names) == 0 && t.WaitChannel != "":
		v.note("  kernel: %s", printable.Text(t.WaitChannel))
	case len(names) == 0:
	case v.Full || t.State == "disk sleep":
		for _, name := range names {
			v.note("  kernel: %s", name)
		}
	default:
		shown := len(names)
		for shown > 1 && len(strings.Join(names[:shown], " < ")) > v.columns()-len("  kernel:  < .") {
			shown--
		}
		if shown < len(names) {
			names = append(names[:shown], "…")
		}
		v.note("  kernel: %s", strings.Join(names, " < "))
	}
}

// entersKernel reports whether a kernel function only leads from a system call to its work.
func entersKernel(function string) bool {
	return strings.HasPrefix(function, "__") && strings.Contains(function, "_sys_") ||
		hasPrefix(function, "do_syscall", "entry_", "invoke_syscall", "x64_sys_call")
}

// end says why a stack is short.
func (v *view) end(frames []stack.Frame, reason, detail string) {
	if reason == stack.Root || reason == "" || reason == "exited" {
		return
	}
	if len(frames) == 0 {
		v.line("  ", v.paint(notice, "no stack: "+printable.Text(cmp.Or(detail, reason))))
		return
	}
	if detail != "" && detail != "at "+frames[len(frames)-1].PC.String() {
		reason += ": " + detail
	}
	v.line("  ", v.paint(notice, "stack ends early: "+printable.Text(reason)))
}
