package target

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
	"github.com/fpstack/fpstack/unwind"
)

// A Snapshot is every thread of one process. Its frames have no names until [Snapshot.Name].
type Snapshot struct {
	Process snapshot.Process

	program *Program
	live    *Live // nil for a core
	frames  intern.Table[frameKey]
	stacks  intern.Stacks
	ids     []int32
	shared  []*sharedStack // by the number of the stack
}

type frameKey struct {
	pc      uint64
	via     unwind.Via
	site    *lang.Site
	cycle   uint8
	repeats uint32
}

// A sharedStack is named once, however many threads have it.
type sharedStack struct {
	frames  []lang.Frame
	threads []int // indexes of Process.Threads
}

func newSnapshot(p *Program, process snapshot.Process) *Snapshot {
	process.Space, process.Memory = p.Process.Space, p.Process.Memory
	process.Partial = process.Partial || p.session.Options.Thread != nil
	p.dumping = true
	return &Snapshot{Process: process, program: p}
}

// Close lets go of a live process.
func (s *Snapshot) Close() {
	if s.live != nil {
		_ = s.live.Process.Close()
	}
}

// add appends a thread, of which only the ID, names and state are filled in yet.
func (s *Snapshot) add(t snapshot.Thread, r *Reading) {
	p := s.program
	p.dumpedFrames += len(r.Frames)
	p.repeated += r.repeated
	t.Regs, t.Call, t.End = r.Regs, r.Call(), r.End
	switch {
	case t.EndDetail != "" || t.Whole():
	case r.End.Reason == unwind.NeedsRegister && s.live != nil:
		t.EndDetail = "only a stop would give it, which the thread's call might notice; --stop always makes one"
	case r.End.Addr != 0:
		t.EndDetail = fmt.Sprintf("at %#x", r.End.Addr)
	}
	if signal := s.Process.Signal; signal != nil && signal.TID == t.TID {
		signal.Contexts = signalContexts(p.thread.Frames)
	}
	if options := &p.session.Options; options.Args || options.Locals {
		// Values come from the copy of the stack, which the next thread overwrites.
		t.Frames = p.session.Names.Frames(r.Frames)
		p.addValues(t.Frames, r)
	} else {
		shared := s.share(r.Frames)
		shared.threads = append(shared.threads, len(s.Process.Threads))
	}
	s.Process.Threads = append(s.Process.Threads, t)
}

// signalContexts returns the stack pointer of each frame that a signal handler returns to.
func signalContexts(frames []lang.Frame) (contexts []uint64) {
	for i := 1; i < len(frames); i++ {
		if frames[i].Via == unwind.ViaSignal && frames[i-1].Via != unwind.ViaSignal {
			contexts = append(contexts, frames[i-1].SP)
		}
	}
	return contexts
}

func (s *Snapshot) share(frames []lang.Frame) *sharedStack {
	s.ids = s.ids[:0]
	for i := range frames {
		f := &frames[i]
		s.ids = append(s.ids, s.frames.ID(frameKey{f.PC, f.Via, f.Site, f.Cycle, f.Repeats}))
	}
	id := s.stacks.ID(s.ids)
	if int(id) == len(s.shared) {
		s.shared = append(s.shared, &sharedStack{frames: slices.Clone(frames)})
		for i := range frames {
			s.program.session.Names.Locate(&frames[i]) // so that one batch names them all
		}
	}
	return s.shared[id]
}

// Name names the threads' frames, and lets the runtimes add what they know.
func (s *Snapshot) Name() {
	p, names := s.program, s.program.session.Names
	unnamed := map[*stack.Module]int64{}
	for _, shared := range s.shared {
		named := names.Frames(shared.frames)
		for _, i := range shared.threads {
			s.Process.Threads[i].Frames = named
		}
		for i := range shared.frames {
			if l := names.Locate(&shared.frames[i]); l.Module != nil && l.Frames[0].Function == "" {
				unnamed[l.Module] += 1 + int64(shared.frames[i].Repeats)
			}
		}
	}
	p.eachRuntime(func(runtime lang.Runtime) { runtime.Describe(&s.Process) })
	s.Process.Warnings = slices.Concat(s.Process.Warnings, p.warnings, p.Process.Space.Warnings())
	// A nameless frame or two at the bottom of libc is not worth a line.
	const matters = 3
	if hint := names.Hint(unnamed, matters); hint != "" {
		s.Process.Warnings = append(s.Process.Warnings, hint)
	}
}
