package dumpview

import (
	"bufio"
	"encoding/json"
	"io"
	"strconv"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// JSON writes a dump as the tags in package stack describe it, with a list never null.
// The parts that come by the thousand are written by hand: encoding/json would
// take longer over them than the rest of the dump does.
func JSON(w io.Writer, dump *stack.Dump) error {
	e := encoder{out: bufio.NewWriterSize(w, 64<<10), shared: sharedFrames(dump)}
	e.number(`{"schema":`, stack.Schema)
	e.raw(`,"processes":`)
	list(&e, dump.Processes, e.process)
	return e.finish()
}

// finish closes the outermost object.
func (e *encoder) finish() error {
	e.raw("}\n")
	e.flush()
	if e.err != nil {
		return e.err
	}
	return e.out.Flush()
}

type encoder struct {
	out    *bufio.Writer
	buf    []byte
	shared map[sliceID][]byte // the encoding of each Frames that has several users, once it is made
	err    error
}

// A sliceID tells that two Frames are the very same slice.
type sliceID struct {
	first *stack.Frame
	count int
}

func identify(frames []stack.Frame) sliceID {
	if len(frames) == 0 {
		return sliceID{}
	}
	return sliceID{&frames[0], len(frames)}
}

func sharedFrames(dump *stack.Dump) map[sliceID][]byte {
	seen, shared := map[sliceID]bool{}, map[sliceID][]byte{}
	see := func(frames []stack.Frame) {
		if id := identify(frames); seen[id] {
			shared[id] = nil
		} else {
			seen[id] = true
		}
	}
	for _, p := range dump.Processes {
		for i := range p.Threads {
			see(p.Threads[i].Frames)
			see(p.Threads[i].Kernel)
		}
		for i := range p.Goroutines {
			see(p.Goroutines[i].Frames)
		}
	}
	return shared
}

func (e *encoder) process(p *stack.Process) {
	e.number(`{"pid":`, p.PID)
	if p.Parent != 0 {
		e.number(`,"ppid":`, p.Parent)
	}
	e.text(`,"name":`, p.Name)
	e.text(`,"exe":`, p.Exe)
	if len(p.Command) > 0 {
		e.raw(`,"command":[`)
		for i, word := range p.Command {
			e.flag(",", i > 0)
			e.text("", word)
		}
		e.raw("]")
	}
	e.text(`,"arch":`, p.Arch)
	e.optionalText(`,"core":`, p.Core)
	if p.Crash != nil {
		e.value(`,"crash":`, p.Crash)
	}
	e.raw(`,"findings":`)
	list(e, p.Findings, func(f *stack.Finding) {
		full := *f
		full.Behind = append([]int{}, f.Behind...)
		e.value("", full)
	})
	e.raw(`,"deadlocks":`)
	list(e, p.Deadlocks, func(cycle *[]int) { e.value("", cycle) })
	e.raw(`,"warnings":`)
	list(e, p.Warnings, func(warning *string) { e.text("", *warning) })
	e.raw(`,"threads":`)
	list(e, p.Threads, e.thread)
	e.raw(`,"goroutines":`)
	list(e, p.Goroutines, e.goroutine)
	e.raw("}")
}

func (e *encoder) thread(t *stack.Thread) {
	e.number(`{"tid":`, t.TID)
	e.text(`,"name":`, t.Name)
	e.text(`,"state":`, t.State)
	e.text(`,"end":`, t.End)
	e.optionalText(`,"end_detail":`, t.EndDetail)
	e.optionalText(`,"wchan":`, t.WaitChannel)
	if call := t.Syscall; call != nil {
		e.number(`,"syscall":{"number":`, call.Number)
		e.text(`,"name":`, call.Name)
		e.hex(`,"args":[`, call.Args[0])
		for _, arg := range call.Args[1:] {
			e.hex(",", arg)
		}
		e.raw("]}")
	}
	if t.Wait != nil {
		e.wait(t.Wait)
	}
	e.flag(`,"system":true`, t.System)
	if len(t.Holds) > 0 {
		e.value(`,"holds":`, t.Holds)
	}
	if len(t.Registers) > 0 {
		e.value(`,"registers":`, t.Registers)
	}
	if len(t.Kernel) > 0 {
		e.frames(`,"kernel_frames":`, t.Kernel)
	}
	e.frames(`,"frames":`, t.Frames)
	e.raw("}")
	e.flush()
}

func (e *encoder) wait(w *stack.Wait) {
	e.text(`,"wait":{"what":`, w.What)
	e.optionalText(`,"kind":`, string(w.Kind))
	if w.Owner != 0 {
		e.number(`,"owner":`, w.Owner)
	}
	if w.Address != 0 {
		e.hex(`,"address":`, w.Address)
	}
	e.flag(`,"timed":true`, w.Timed)
	e.optionalText(`,"owner_gone":`, w.OwnerGone)
	e.raw("}")
}

func (e *encoder) goroutine(g *stack.Goroutine) {
	e.buf = strconv.AppendUint(append(e.buf, `{"id":`...), g.ID, 10)
	e.text(`,"state":`, g.State)
	e.text(`,"end":`, g.End)
	if g.TID != 0 {
		e.number(`,"tid":`, g.TID)
	}
	e.flag(`,"system":true`, g.System)
	e.flag(`,"moved":true`, g.Moved)
	if g.Creator != nil {
		e.raw(`,"created_by":`)
		e.frame(g.Creator)
	}
	e.frames(`,"frames":`, g.Frames)
	e.raw("}")
	e.flush()
}

func (e *encoder) frames(key string, frames []stack.Frame) {
	e.raw(key)
	e.flush()
	encoded, isShared := e.shared[identify(frames)]
	switch {
	case encoded != nil:
		_, _ = e.out.Write(encoded) // Flush reports the error
	case isShared:
		list(e, frames, e.frame)
		e.shared[identify(frames)] = append(encoded, e.buf...)
	default:
		list(e, frames, func(f *stack.Frame) { e.frame(f); e.flush() })
	}
}

func (e *encoder) frame(f *stack.Frame) {
	e.hex(`{"pc":`, f.PC)
	e.text(`,"module":`, f.Module)
	e.hex(`,"offset":`, f.Offset)
	e.text(`,"function":`, f.Function)
	e.text(`,"file":`, f.File)
	e.number(`,"line":`, f.Line)
	e.buf = strconv.AppendBool(append(e.buf, `,"inlined":`...), f.Inlined)
	e.text(`,"via":`, f.Via)
	e.text(`,"lang":`, f.Lang)
	e.optionalText(`,"build_id":`, f.BuildID)
	if len(f.Args) > 0 {
		e.value(`,"args":`, f.Args)
	}
	if len(f.Locals) > 0 {
		e.value(`,"locals":`, f.Locals)
	}
	e.raw("}")
}

// list writes an item a line, so that grep and diff are of use.
func list[T any](e *encoder, items []T, write func(*T)) {
	e.raw("[")
	for i := range items {
		e.flag(",", i > 0)
		e.raw("\n")
		write(&items[i])
	}
	e.raw("]")
}

func (e *encoder) flush() {
	_, _ = e.out.Write(e.buf) // Flush reports the error
	e.buf = e.buf[:0]
}

func (e *encoder) raw(text string) { e.buf = append(e.buf, text...) }

func (e *encoder) flag(text string, set bool) {
	if set {
		e.raw(text)
	}
}

func (e *encoder) number(key string, n int) {
	e.buf = strconv.AppendInt(append(e.buf, key...), int64(n), 10)
}

func (e *encoder) hex(key string, h stack.Hex) {
	e.raw(key)
	e.buf = append(strconv.AppendUint(append(e.buf, `"0x`...), uint64(h), 16), '"')
}

func (e *encoder) optionalText(key, text string) {
	if text != "" {
		e.text(key, text)
	}
}

func (e *encoder) text(key, text string) {
	e.raw(key)
	e.raw(`"`)
	plain := 0
	for plain < len(text) && text[plain]-' ' < 0x7f-' ' && text[plain] != '"' && text[plain] != '\\' {
		plain++
	}
	e.raw(text[:plain])
	for _, r := range text[plain:] {
		e.flag(`\`, r == '"' || r == '\\')
		e.buf = printable.AppendJSONRune(e.buf, r)
	}
	e.raw(`"`)
}

// value writes a part that is rare. encoding/json lets C1 controls and direction overrides through.
func (e *encoder) value(key string, value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		e.err = err
	}
	e.raw(key)
	for _, r := range string(encoded) {
		e.buf = printable.AppendJSONRune(e.buf, r)
	}
}
