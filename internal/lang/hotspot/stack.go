package hotspot

import (
	"bytes"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// maxFrames bounds a stack that we walk by ourselves.
const maxFrames = 1 << 18

// unwinding is the state of the stack that is being walked.
type unwinding struct {
	walk   walk
	thread javaThread
	steps  []step
	all    []*frame // those of the steps, and the others that are to be shown
	// proved is false if the code or the classes may have changed since the capture.
	proved bool
}

// A step is a generated frame, and its place among all the physical ones.
type step struct {
	depth  int
	frame  frame
	frozen []frame
}

// Step implements [unwind.Stepper].
func (r *runtime) Step(c *unwind.Cursor) unwind.Verdict {
	f := c.Frame()
	switch {
	case f.Image != nil:
		return unwind.NotMine
	case !r.started():
		return r.stepInUnknownJVM(c)
	case r.vm.codeHeapOf(f.PC) == nil:
		return unwind.NotMine
	case !r.stepFrom(c.Depth(), c.Regs(), f.Exact, c.Memory()):
		return c.End(r.walk.end)
	}
	return c.Return(c.Regs().PC(), c.Regs().SP())
}

// stepInUnknownJVM ends the walk at generated code, where the frame pointer might skip frames and still reach the root.
func (r *runtime) stepInUnknownJVM(c *unwind.Cursor) unwind.Verdict {
	f := c.Frame()
	switch m := r.process.Space.Map().Find(f.Address()); {
	case m == nil || m.Perm&vmem.Exec == 0 || r.problem == nil:
		return unwind.NotMine
	case r.keepsFramePointer && !f.Exact:
		return c.FollowFramePointer()
	case r.keepsFramePointer:
		return unwind.NotMine
	}
	return c.End(unwind.End{Reason: unwind.NoUnwindInfo, Addr: f.PC})
}

func (r *runtime) stepFrom(depth int, registers *regs.Set, exact bool, memory vmem.Frozen) bool {
	if len(r.steps) == 0 {
		r.begin(registers.SP(), memory)
	} else if r.steps[len(r.steps)-1].depth != depth-1 {
		r.walk.callee = frame{}
	}
	if depth == 0 {
		then := r.captured.Prefix(registers.PC(), capturedCode)
		r.proved = r.proved && bytes.Equal(then, r.vm.memory.Prefix(registers.PC(), uint64(len(then))))
	}
	f, ok := r.walk.step(registers, exact)
	r.steps = append(r.steps, step{depth, f, r.walk.frozen})
	return ok
}

// begin starts on a stack at its first generated frame.
func (r *runtime) begin(sp uint64, memory vmem.Frozen) {
	v := r.vm
	r.captured.Frozen = memory
	v.expire()
	then, ok := v.counters.read(r.captured.Reader)
	v.noteHistory(then)
	r.proved = ok || r.process.PID == 0
	if r.process.PID == 0 {
		v.refreshThreads(0)
	}
	r.walk.start(v, r.captured.Reader, nil)
	if listed := v.threadOnStack(sp); listed != nil {
		if t, ok := v.readJavaThread(r.captured.Reader, listed.addr); ok && t.stackHolds(sp) {
			r.thread = t
			r.walk.start(v, r.captured.Reader, &r.thread)
		}
	}
}

// Frames implements [lang.Runtime].
func (r *runtime) Frames(t *lang.Thread) {
	if r.vm == nil {
		return
	}
	if len(r.steps) == 0 {
		r.stepAfterwards(t)
	}
	r.captured.Frozen = t.Stack
	thread, known := r.capturedThread(t.TID)
	var beyond []frame
	if known {
		beyond = r.framesBeyond(t, &thread)
	}
	if len(r.steps) == 0 && len(beyond) == 0 {
		return
	}
	r.gather(beyond)
	if known && thread.anchor.sp != 0 && slices.ContainsFunc(r.all, r.walk.hasLocks) {
		thread.hasLocks = true
		r.threads.Put(t.TID, thread)
	}
	if r.vm.prove(r.all, r.proved && t.End.Reason == unwind.Root) && r.proved {
		r.show(t, beyond, known && thread.state == r.vm.layout.javaThread.blocked)
		t.Doubtful = t.Doubtful || r.walk.again
	} else {
		r.showUnknown(t)
	}
	r.steps = r.steps[:0]
}

func (r *runtime) gather(beyond []frame) {
	r.all = r.all[:0]
	add := func(frames []frame) {
		for i := range frames {
			r.all = append(r.all, &frames[i])
		}
	}
	for i := range r.steps {
		add(r.steps[i].frozen)
		r.all = append(r.all, &r.steps[i].frame)
	}
	add(beyond)
}

// capturedThread reads a thread's JavaThread in its capture, and keeps that for Describe.
func (r *runtime) capturedThread(tid int) (thread javaThread, ok bool) {
	if listed := r.vm.listedThread(tid); listed != nil {
		thread, ok = r.vm.readJavaThread(r.captured.Reader, listed.addr)
		thread.localID = listed.localID
	}
	if ok {
		r.threads.Put(tid, thread)
		if r.vm.layout.javaThread.needsMounted() {
			r.vm.mountedAtCapture.Put(thread.localID, r.vm.mountedThread(r.captured.Reader, thread.addr))
		}
	} else {
		delete(r.threads, tid)
	}
	return thread, ok
}

// stepAfterwards names the frames that were found without us, as under --unwind fp.
func (r *runtime) stepAfterwards(t *lang.Thread) {
	for i := range t.Frames {
		if f := &t.Frames[i]; f.Image == nil && r.vm.codeHeapOf(f.PC) != nil {
			r.stepFrom(i, frameRegisters(r.process.Arch, f.PC, f.SP, f.FP), f.Exact, t.Stack)
		}
	}
}

// framesBeyond returns the Java frames that a walk has not come to, since it ended in native code.
func (r *runtime) framesBeyond(t *lang.Thread, thread *javaThread) (frames []frame) {
	from, passed := *thread, uint64(0)
	if len(r.steps) > 0 {
		last := &r.steps[len(r.steps)-1]
		if last.depth >= len(t.Frames)-1 {
			return nil
		}
		from.anchor, passed = r.walk.anchor, last.frame.sp
	}
	if len(t.Frames) == 0 || !thread.stackHolds(from.anchor.sp) || from.anchor.sp <= passed {
		return nil
	}
	if len(r.steps) == 0 {
		r.begin(from.anchor.sp, t.Stack)
	}
	r.walk.fromAnchor(r.vm, r.captured.Reader, &from, func(f *frame) { frames = append(frames, *f) })
	switch {
	case t.End.Reason == unwind.NeedsRegister: // a stop may give the native frames too
	case r.walk.end.Reason == unwind.NotCopied:
		t.End = r.walk.end
	case t.End.Reason == unwind.Root: // that was the root of a coroutine's stack
		t.End = unwind.End{Reason: unwind.NoUnwindInfo, Addr: t.Frames[len(t.Frames)-1].PC}
	}
	return frames
}

// fromAnchor visits the generated frames of a thread that is not in Java code, and passes over the native ones.
func (w *walk) fromAnchor(v *vm, memory remote.Reader, thread *javaThread, visit func(*frame)) {
	w.start(v, memory, thread)
	for count := 0; w.anchor.sp != 0; w.callee = (frame{}) {
		anchor := w.anchor
		if anchor.pc == 0 { // it is filled in only when the VM itself walks
			var ok bool
			anchor.pc, ok = w.word(memory.Word, anchor.sp-word)
			if !ok {
				return
			}
		}
		registers := frameRegisters(v.process.Arch, anchor.pc, anchor.sp, anchor.fp)
		for w.callee.pc != v.callStubReturn {
			f, ok := w.step(registers, false)
			for i := range w.frozen {
				visit(&w.frozen[i])
			}
			visit(&w.callee) // which is f, and need not be allocated
			count++
			if !ok || count == maxFrames || v.codeHeapOf(registers.PC()) == nil && f.pc != v.callStubReturn {
				return
			}
		}
	}
}
