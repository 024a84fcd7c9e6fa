package php

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// heldThread says what the reader has from the last capture.
type heldThread struct {
	tid  int
	read bool
}

// vmRegisters returns the registers in which an engine that GCC compiled keeps its frame and its instruction.
func vmRegisters(arch *regs.Arch) (frame, opline regs.Reg) {
	switch arch {
	case regs.AMD64:
		return 14, 15
	case regs.ARM64:
		return 27, 28
	}
	return regs.None, regs.None
}

// Prepare implements [lang.Runtime].
func (r *runtime) Prepare(tid int) {
	r.learnSAPI()
	r.threads.meet(tid)
	r.reader.reserve()
	if r.requests[tid] == nil {
		r.requests.Put(tid, &requestSight{})
	}
	r.held = heldThread{}
}

// Capture implements [lang.Runtime].
func (r *runtime) Capture(tid int, set *regs.Set, _ *vmem.Snapshot) {
	r.held = heldThread{tid: tid}
	g, ok := r.threads.of(tid)
	if !ok {
		return
	}
	memory := r.reader.memory
	memory.Expire()
	if owner, _ := memory.Uint32(g.tidAddr); g.tidAddr != 0 && int(owner) != g.tid {
		return
	}
	top, ok := memory.Word(g.executor + r.currentFrame)
	if !ok {
		return
	}
	// The engine stores the instruction in the frame only before it does what might need it.
	var opline uint64
	frameRegister, oplineRegister := vmRegisters(set.Arch)
	frame := valueOf(set, frameRegister)
	if r.natives.hybrid && frame == top {
		opline = valueOf(set, oplineRegister)
	}
	r.held.read = r.reader.read(top, opline)
	// The JIT's code may have returned from that frame, and begun the next call in its place.
	if (!r.held.read || !r.reader.rooted()) && frame != top && frame != 0 && r.isJIT(set.PC()) {
		r.held.read = r.reader.read(frame, 0)
	}
	if want := r.process.Wanted; r.held.read && (want.Args || want.Locals) {
		r.readScopes()
	}
	if sight := r.requests[tid]; sight != nil {
		sight.read(memory.Reader, r.sapi, g.sapi, top != 0)
	}
}

// Frames implements [lang.Runtime].
func (r *runtime) Frames(t *lang.Thread) {
	r.endFiber(t)
	compiled := r.findLoops(t)
	r.natives.namePatterns(t.Frames)
	if r.process.PID == 0 { // a core stands still
		for again := true; again; again = r.reader.full && cap(r.reader.frames) < maxFrames {
			r.Prepare(t.TID)
			r.Capture(t.TID, t.Regs, nil)
		}
	}
	// A build that is not thread-safe has one chain of frames, which is not that of an extension's threads.
	if len(r.loops) == 0 && !r.runsPHP(t) {
		delete(r.requests, t.TID)
		return
	}
	if r.splice(t, compiled) {
		return
	}
	host := len(t.Frames)
	if len(r.loops) > 0 {
		host = r.loops[0]
	} else if !r.held.read {
		return // it may never have run PHP
	}
	r.threads.refresh(2)
	t.Doubtful = true
	t.Insert(host, lang.Frame{Site: unknownSite})
}

// runsPHP reports whether a thread that is in no eval loop is the one to which the globals belong.
func (r *runtime) runsPHP(t *lang.Thread) bool {
	if r.threads.threadSafe || t.TID == r.process.PID {
		return true
	}
	return r.process.PID == 0 && slices.ContainsFunc(t.Frames, func(f lang.Frame) bool { return r.natives.Contains(&f) })
}

// endFiber marks the bottom of a fiber's stack.
func (r *runtime) endFiber(t *lang.Thread) {
	if t.End.Reason == unwind.ZeroReturn && len(t.Frames) > 0 && r.natives.Contains(&t.Frames[len(t.Frames)-1]) {
		t.End = unwind.End{Reason: unwind.Root}
	}
}

// findLoops lists the frames of the eval loop, and reports whether the innermost PHP call runs in the JIT's code.
func (r *runtime) findLoops(t *lang.Thread) (compiled bool) {
	r.natives.Learn(t.Frames)
	r.loops = r.loops[:0]
	for i := range t.Frames {
		f := &t.Frames[i]
		generated := f.Image == nil && r.isJIT(f.Address())
		if generated {
			f.Plumbing, compiled = true, compiled || len(r.loops) == 0
		}
		if generated && r.natives.hybrid || r.natives.PartOf(f).Role == interp.Loop {
			r.loops = append(r.loops, i)
		}
	}
	// The JIT's code may call a routine of its own, which is no loop.
	r.loops = slices.DeleteFunc(r.loops, func(i int) bool {
		return t.Frames[i].Image == nil && i+1 < len(t.Frames) && t.Frames[i+1].Plumbing
	})
	return compiled
}

// dropReturned allows for the JIT's code, which returns from a call without noting that in
// the globals until it has to. The frames inside the one that it has in its register are then stale.
func (r *runtime) dropReturned(inHelper bool) {
	frames := r.reader.frames
	at := slices.IndexFunc(frames, func(f frame) bool { return f.addr == r.stepper.frame })
	// A built-in, and what native code has called, are there by right.
	if at > 0 && !slices.ContainsFunc(frames[:at], func(f frame) bool { return f.top() || inHelper && f.builtin() }) {
		r.reader.frames = slices.Delete(frames, 0, at)
	}
}

// resuming reports whether a generator may have been made current, but still link to whoever resumed it before.
func (r *runtime) resuming(t *lang.Thread) bool {
	leaf, resume := &t.Frames[0], r.natives.resume
	frames := r.reader.frames
	if frames[0].info&callGenerator == 0 || !r.natives.Contains(leaf) || leaf.Address()-r.image.Bias-resume.Addr >= resume.Size {
		return false
	}
	// The function has its own caller's frame at hand, and never reads the old link.
	caller := slices.IndexFunc(frames[1:], func(f frame) bool { return f.info != 0 }) // past those that delegate to it
	for register := range t.Regs.Arch.Names {
		if caller >= 0 && valueOf(t.Regs, regs.Reg(register)) == frames[1+caller].addr {
			return false
		}
	}
	return true
}

func (r *runtime) splice(t *lang.Thread, compiled bool) bool {
	if r.held.tid != t.TID || !r.held.read {
		return false
	}
	reader := &r.reader
	if len(reader.frames) == 0 {
		return len(r.loops) <= 1
	}
	if len(t.Frames) == 0 || r.resuming(t) {
		return false
	}
	r.dropReturned(t.Frames[0].Image != nil)
	reader.memory.Expire()
	var known bool
	r.activations, known = reader.name(r.activations[:0])
	if len(r.activations) == 0 {
		return len(r.loops) <= 1
	}
	if !reader.rooted() { // as in the midst of a switch of fibers
		r.activations, known = append(r.activations, interp.Activation{Call: interp.Call{Site: unknownSite}, Elsewhere: true}), false
	}
	t.Doubtful = t.Doubtful || !known
	// The line is dropped unless it is sure: the JIT's code keeps none, and a helper may have been called without storing it.
	if first := &r.activations[0]; first.Builtin == 0 && first.Site != unknownSite && (compiled || !r.stepper.agrees(reader.frames[0].opline)) {
		first.Site = reader.renamed(first.Site, first.Site.Calls[0].Function, 0)
	}
	if scope := r.scopes[r.activations[0].Record]; scope != nil && compiled {
		scope.Compiled()
	}
	if !reader.full {
		return r.natives.Splice(t, r.process, r.loops, r.activations)
	}
	// Of a chain that was cut off, only the innermost loops have their calls.
	if cap(reader.frames) < maxFrames {
		t.Doubtful = true
	} else {
		r.process.Warn(fmt.Sprintf("a PHP stack is cut off after %d frames", len(reader.frames)))
	}
	r.activations = append(r.activations, interp.Activation{Call: interp.Call{Site: unknownSite}, EntersLoop: true})
	entered := 0
	for _, a := range r.activations {
		if a.EntersLoop && !a.Elsewhere {
			entered++
		}
	}
	return r.natives.Splice(t, r.process, r.loops[:min(entered, len(r.loops))], r.activations)
}
