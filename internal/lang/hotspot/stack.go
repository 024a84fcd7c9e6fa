package hotspot

import (
	"bytes"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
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
	unloads, ok := r.captured.Uint32(v.unloads)
	v.noteUnloads(unloads)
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
	if r.proved && r.vm.noneUnloaded() {
		r.show(t, beyond, known && thread.state == r.vm.layout.javaThread.blocked)
		t.Doubtful = t.Doubtful || r.walk.again
	} else {
		r.showUnknown(t)
	}
	r.steps = r.steps[:0]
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
			visit(&f)
			count++
			if !ok || count == maxFrames || v.codeHeapOf(registers.PC()) == nil && f.pc != v.callStubReturn {
				return
			}
		}
	}
}

func (r *runtime) showUnknown(t *lang.Thread) {
	t.Doubtful = true
	if len(r.steps) > 0 {
		t.Frames = t.Frames[:min(r.steps[0].depth+1, len(t.Frames))]
		last := &t.Frames[len(t.Frames)-1]
		last.Site, t.End = unknownSite, unwind.End{Reason: unwind.NoCode, Addr: last.PC}
	}
}

// show gives the generated frames their calls, and marks what only leads from one Java call to the next.
func (r *runtime) show(t *lang.Thread, beyond []frame, blocked bool) {
	firstJava := len(t.Frames)
	for i := range r.steps {
		s := &r.steps[i]
		if s.depth >= len(t.Frames) {
			break
		}
		f := &t.Frames[s.depth]
		f.Site, f.Plumbing = r.vm.shown(&s.frame)
		r.insert(t, s.depth, s.frozen)
		if !f.Plumbing && firstJava == len(t.Frames) {
			firstJava = s.depth
			if blocked && s.frame.waits() {
				firstJava = 0
			}
		}
		f.Plumbing = f.Plumbing && s.depth < len(t.Frames)-1 // a short stack shows where it ends
	}
	for i := firstJava + 1; i < len(t.Frames); i++ {
		t.Frames[i].Plumbing = t.Frames[i].Plumbing || t.Frames[i].Image == r.libjvm
	}
	if len(beyond) > 0 {
		t.Insert(len(t.Frames), lang.Frame{Frame: unwind.Frame{Via: unwind.ViaRuntime}, Site: missingSite})
		r.insert(t, len(t.Frames), beyond)
	}
}

// missingSite stands for the native frames that a walk could not find.
var missingSite = &lang.Site{Calls: []stack.Frame{{Lang: stack.Native}}}

func (r *runtime) insert(t *lang.Thread, within int, frames []frame) {
	for i := range frames {
		f := &frames[i]
		call := lang.Frame{Frame: unwind.Frame{PC: f.pc, SP: f.sp, Via: unwind.ViaRuntime}}
		call.Site, call.Plumbing = r.vm.shown(f)
		t.Insert(within, call)
	}
}

// shown returns what a frame is called, and whether it is plumbing.
func (v *vm) shown(f *frame) (*lang.Site, bool) {
	if f.site != nil {
		return f.site, f.isIn(continuationClass + ".enterSpecial")
	}
	name := f.blob.name
	if f.pc == v.callStubReturn {
		name = "call_stub"
	}
	return v.site(stack.Frame{Function: name, Lang: stack.JIT}), true
}

// isIn reports whether a frame is that of a method.
func (f *frame) isIn(function string) bool {
	return f.site != nil && f.site.Calls[len(f.site.Calls)-1].Function == function
}
