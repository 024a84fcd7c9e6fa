package dumpview

import (
	"bufio"
	"cmp"
	"io"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// JSON writes a dump as the tags in package stack describe it, with a list never null.
//
// encoding/json writes every value. Only the long lists are joined here: they have an item a line,
// so that grep and diff are of use, and a stack that a thousand threads share is encoded once.
func JSON(w io.Writer, dump *stack.Dump) error {
	e := newEncoder(w)
	e.open(struct {
		*stack.Dump
		Schema    int   `json:"schema"`
		Processes later `json:"processes,omitempty"`
	}{Dump: dump, Schema: stack.Schema})
	list(e, "processes", dump.Processes, e.process)
	return e.finish()
}

// later hides the field of the same JSON name in an embedded struct, so that it can be written after the others.
type later *struct{}

type encoder struct {
	out    *bufio.Writer
	stacks map[sliceID][]piece // nil for a stack that has had one user so far
	err    error
}

func newEncoder(w io.Writer) *encoder {
	return &encoder{out: bufio.NewWriterSize(w, 64<<10), stacks: map[sliceID][]piece{}}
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

func (e *encoder) process(original *stack.Process) {
	p := *original
	p.Warnings, p.Deadlocks, p.Findings = copied(p.Warnings), copied(p.Deadlocks), copied(p.Findings)
	for i := range p.Findings {
		f := &p.Findings[i]
		f.Threads, f.Behind = copied(f.Threads), copied(f.Behind)
	}
	e.open(struct {
		stack.Process
		Threads    later `json:"threads,omitempty"`
		Goroutines later `json:"goroutines,omitempty"`
		Tasks      later `json:"tasks,omitempty"`
	}{Process: p})
	list(e, "threads", p.Threads, e.thread)
	list(e, "goroutines", p.Goroutines, e.task)
	if len(p.Tasks) > 0 {
		list(e, "tasks", p.Tasks, e.task)
	}
	e.raw("}")
}

// copied returns a copy that is not nil.
func copied[T any](items []T) []T { return append([]T{}, items...) }

func (e *encoder) thread(t *stack.Thread) {
	e.open(struct {
		*stack.Thread
		Kernel later `json:"kernel_frames,omitempty"`
		Frames later `json:"frames,omitempty"`
	}{Thread: t})
	if len(t.Kernel) > 0 {
		e.frames("kernel_frames", t.Kernel)
	}
	e.frames("frames", t.Frames)
	e.raw("}")
}

func (e *encoder) task(g *stack.Coroutine) {
	e.open(struct {
		*stack.Coroutine
		Frames later `json:"frames,omitempty"`
	}{Coroutine: g})
	e.frames("frames", g.Frames)
	e.raw("}")
}

// frames keeps a stack's encoding from its second use on, so that stacks that differ take no memory.
func (e *encoder) frames(name string, frames []stack.Frame) {
	id := identify(frames)
	pieces, seen := e.stacks[id]
	if pieces == nil {
		pieces = e.encodeFrames(frames)
	}
	e.stacks[id] = nil
	if seen {
		e.stacks[id] = pieces
	}
	e.raw(`,"` + name + `":[`)
	for _, p := range pieces {
		for range p.times {
			e.write(p.text)
		}
	}
	e.raw("]")
}

// A piece is frames as JSON, and how many times in a row they come.
type piece struct {
	text  []byte
	times int32
}

func (e *encoder) encodeFrames(frames []stack.Frame) (pieces []piece) {
	var text []byte
	for i := range frames {
		f := &frames[i]
		text = append(append(text, separator(i)...), e.encode(f)...)
		if f.Repeats == 0 {
			continue
		}
		var turn []byte
		for j := i + 1 - int(f.Cycle); j <= i; j++ {
			turn = append(append(turn, separator(j+1)...), e.encode(&frames[j])...)
		}
		pieces, text = append(pieces, piece{text, 1}, piece{turn, f.Repeats}), nil
	}
	return append(pieces, piece{text, 1})
}

// list adds a field to the open object.
func list[T any](e *encoder, name string, items []T, write func(*T)) {
	e.raw(`,"` + name + `":[`)
	for i := range items {
		e.raw(separator(i))
		write(&items[i])
	}
	e.raw("]")
}

func separator(index int) string {
	if index == 0 {
		return "\n"
	}
	return ",\n"
}

// open writes an object that has at least one field, without its closing brace.
func (e *encoder) open(object any) {
	if encoded := e.encode(object); encoded != nil {
		e.write(encoded[:len(encoded)-1])
	}
}

func (e *encoder) encode(value any) []byte {
	encoded, err := printable.JSON(value)
	e.err = cmp.Or(e.err, err)
	return encoded
}

// finish closes the outermost object.
func (e *encoder) finish() error {
	e.raw("}\n")
	return cmp.Or(e.err, e.out.Flush())
}

func (e *encoder) raw(text string)   { _, _ = e.out.WriteString(text) } // Flush reports the error
func (e *encoder) write(data []byte) { _, _ = e.out.Write(data) }
