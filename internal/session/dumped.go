package session

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// A dumped is one process of a dump, live or from a core, while it is being put together.
type dumped struct {
	*program
	result stack.Process
	// details runs parallel to result.Threads.
	details  []threadDetail
	crash    *crash
	contexts []uint64 // of the crashed thread's signal handlers
	partial  bool     // a core has lost some of its threads
	// again dumps the process once more, unexplained. It is nil for a core.
	again func() (*dumped, error)

	stacks map[string]*sharedStack
	key    []byte
}

// A threadDetail is what explaining a thread takes beyond its plain data.
type threadDetail struct {
	regs  regs.Set // with no Arch if the thread could not be read
	end   unwind.End
	stack *sharedStack
}

// A sharedStack is named once, however many threads have it.
type sharedStack struct {
	physical []lang.Frame
	named    []stack.Frame
}

// A crash is the fatal signal of a process.
type crash struct {
	tid     int
	siginfo []byte
	native  bool // siginfo is laid out for our machine rather than the program's, as ptrace gives it
}

func newDumped(p *program, result stack.Process) *dumped {
	result.Arch = p.Arch.Name
	return &dumped{program: p, result: result, stacks: map[string]*sharedStack{}}
}

// add appends a thread, of which only the ID, name and state are filled in yet.
func (d *dumped) add(t stack.Thread, r *reading) {
	d.dumpedFrames += len(r.frames)
	t.End = r.end.Reason.String()
	if r.end.Reason != unwind.Root && r.end.Addr != 0 {
		t.EndDetail = fmt.Sprintf("at %#x", r.end.Addr)
	}
	if r.end.Reason == unwind.NeedsRegister && d.PID != 0 {
		t.EndDetail = "only a stop would give it, which the thread's call might notice; --stop always makes one"
	}
	if r.syscall != syscalls.None {
		t.Syscall = &stack.Syscall{Number: r.syscall, Name: syscalls.Name(d.Arch, r.syscall)}
		for i, arg := range r.args {
			t.Syscall.Args[i] = stack.Hex(arg)
		}
	}
	if d.Regs {
		t.Registers = map[string]stack.Hex{}
		for reg, name := range d.Arch.Names {
			if value, known := r.regs.Get(regs.Reg(reg)); known {
				t.Registers[name] = stack.Hex(value)
			}
		}
	}
	if d.crash != nil && d.crash.tid == t.TID {
		d.contexts = signalContexts(r.frames)
	}
	detail := threadDetail{regs: r.regs, end: r.end}
	if d.Args || d.Locals {
		// Values come from the copy of the stack, which the next thread overwrites.
		t.Frames = d.names.frames(r.frames)
		d.addValues(t.Frames, r)
	} else {
		detail.stack = d.share(r.frames)
	}
	d.result.Threads, d.details = append(d.result.Threads, t), append(d.details, detail)
}

// addUnread appends a thread that has no stack, for the reason in its End.
func (d *dumped) addUnread(t stack.Thread) {
	d.result.Threads, d.details = append(d.result.Threads, t), append(d.details, threadDetail{})
}

func (d *dumped) share(frames []lang.Frame) *sharedStack {
	d.key = d.key[:0]
	for i := range frames {
		d.key = append(binary.LittleEndian.AppendUint64(d.key, frames[i].PC), byte(frames[i].Via))
		if frames[i].Site != nil {
			d.key = binary.LittleEndian.AppendUint32(append(d.key, 0xff), d.names.locate(&frames[i]).id)
		}
	}
	shared := d.stacks[string(d.key)]
	if shared == nil {
		shared = &sharedStack{physical: slices.Clone(frames)}
		d.stacks[string(d.key)] = shared
		for i := range frames {
			d.names.locate(&frames[i])
		}
	}
	return shared
}

// finish names the threads, once all are captured, and lets the runtimes add theirs.
func (d *dumped) finish() {
	d.dumpedFrames = 0 // the program may be sampled or dumped again
	unnamed := map[*stack.Module]int64{}
	for _, shared := range d.stacks {
		shared.named = d.names.frames(shared.physical)
		for i := range shared.physical {
			if l := d.names.locate(&shared.physical[i]); l.Module != nil && l.Frames[0].Function == "" {
				unnamed[l.Module]++
			}
		}
	}
	for i, detail := range d.details {
		if detail.stack != nil {
			d.result.Threads[i].Frames = detail.stack.named
		}
	}
	for i := range d.runtimes {
		if annotator, ok := d.runtimes[i].(lang.Annotator); ok {
			d.withRuntimes(func() { annotator.Annotate(&d.result) })
		}
	}
	d.result.Warnings = slices.Concat(d.result.Warnings, d.warnings, d.Space.Warnings())
	// A nameless frame or two at the bottom of libc is not worth a line.
	const matters = 3
	if hint := d.names.hint(unnamed, matters); hint != "" {
		d.result.Warnings = append(d.result.Warnings, hint)
	}
}

// conclude explains the processes, which must still be open, and returns them as plain data.
func conclude(processes []*dumped) *stack.Dump {
	explain(processes)
	dump := &stack.Dump{Schema: stack.Schema}
	for _, d := range processes {
		dump.Processes = append(dump.Processes, d.result)
	}
	return dump
}
