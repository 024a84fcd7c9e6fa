package ruby

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/unwind"
)

// A threadSight is what a thread was doing when it was captured.
type threadSight struct {
	threadState
	ruby      thread
	innermost *lang.Site
	order     uint64 // of the captures
	system    bool   // Ruby started it, and it is no Ruby thread
}

// Frames implements [lang.Runtime].
func (r *runtime) Frames(t *lang.Thread) {
	if !r.started() {
		return
	}
	r.endFiber(t)
	r.findExec(t)
	r.findLoops(t)
	r.threads.meet(t.TID)
	r.captured.Frozen = t.Stack
	sight, ok := r.sightOf(t)
	if !ok && len(r.loops) > 0 {
		// It has just started, forked, or taken over another Ruby thread.
		r.threads.refresh(urgentShare)
		if _, listed := r.threads.of(t.TID); !listed {
			r.threads.inherit(t.TID)
		}
		sight, ok = r.sightOf(t)
	}
	r.captures++
	sight.order, sight.system = r.captures, !ok && len(r.loops) == 0 && r.startedByRuby(t)
	if ok {
		sight.innermost, ok = r.splice(t, &sight)
	}
	r.seen.Put(t.TID, sight)
	if !ok && len(r.loops) > 0 {
		t.Doubtful = true
		t.Insert(r.loops[0], lang.Frame{Site: unknownSite})
	}
}

// endFiber marks the bottom of a fiber's stack, where Ruby puts a return address of zero.
func (r *runtime) endFiber(t *lang.Thread) {
	if t.End.Reason == unwind.ZeroReturn && len(t.Frames) > 0 && r.natives.Contains(&t.Frames[len(t.Frames)-1]) {
		t.End = unwind.End{Reason: unwind.Root}
	}
}

func (r *runtime) findLoops(t *lang.Thread) {
	r.natives.Learn(t.Frames)
	r.loops = r.loops[:0]
	for i := range t.Frames {
		if r.natives.PartOf(&t.Frames[i]).Role == interp.Loop {
			r.loops = append(r.loops, i)
		}
	}
}

func (r *runtime) startedByRuby(t *lang.Thread) bool {
	const inLibc = 2 // clone and start_thread
	first := len(t.Frames) - 1 - inLibc
	return t.TID != r.process.PID && !r.natives.Embedded && first >= 0 && r.natives.Contains(&t.Frames[first])
}

// sightOf reads a thread's state from its copy, and checks that this is the fiber whose native stack we have.
func (r *runtime) sightOf(t *lang.Thread) (threadSight, bool) {
	ruby, ok := r.threads.of(t.TID)
	if !ok || len(t.Frames) == 0 {
		return threadSight{}, false
	}
	r.captured.Late = false
	state, ok := r.vm.stateOf(r.captured.Reader, ruby)
	if ok {
		_, ok = r.controlFrames(r.captured.Reader, state.context)
	}
	lowest, highest := t.Frames[0].SP, t.Frames[0].SP
	for i := range t.Frames { // a signal handler may be on another stack
		lowest, highest = min(lowest, t.Frames[i].SP), max(highest, t.Frames[i].SP)
	}
	here := state.tag >= lowest && (state.tag <= highest || t.End.Reason != unwind.Root)
	if !ok || r.captured.Late || !here && (state.tag != 0 || len(r.loops) > 0) {
		return threadSight{}, false
	}
	return threadSight{threadState: state, ruby: ruby}, true
}

// splice inserts the thread's Ruby frames, and returns the innermost.
func (r *runtime) splice(t *lang.Thread, sight *threadSight) (innermost *lang.Site, ok bool) {
	r.captured.Late = false
	epoch, collecting := r.vm.collector(r.captured.Reader)
	if epoch == 0 || r.captured.Late {
		return nil, false
	}
	r.frames, ok = r.readFrames(r.frames[:0], r.captured, sight.context)
	if !ok || len(r.frames) == 0 {
		return nil, ok && len(r.loops) <= 1
	}
	r.activations = r.activations[:0]
	// With several ractors, any of their threads may be the one that collects.
	if collecting && sight.holdsGVL && r.threads.ractors == 1 {
		r.activations = append(r.activations, interp.Activation{Call: interp.Call{Site: collectingSite}})
	}
	first := len(r.activations)
	var known bool
	compiled := r.hideGenerated(t)
	r.activations, known = r.namer.name(r.activations, capture{r.frames, t.Stack, epoch, compiled})
	if r.process.PID == 0 {
		r.readScopes(sight.context)
	}
	if scope := r.scopes[r.frames[0].env]; scope != nil && compiled {
		scope.Compiled()
	}
	t.Doubtful = t.Doubtful || !known
	return r.activations[first].Site, r.natives.Splice(t, r.process, r.loops, r.activations)
}

// hideGenerated marks the frames of a JIT's code, and reports whether the innermost Ruby call runs in one.
func (r *runtime) hideGenerated(t *lang.Thread) (innermost bool) {
	for i := len(t.Frames) - 1; i >= 0; i-- {
		f := &t.Frames[i]
		switch {
		case f.Image == nil && i+1 < len(t.Frames) && (r.natives.Contains(&t.Frames[i+1]) || t.Frames[i+1].Plumbing):
			f.Plumbing, innermost = true, true
		case f.Image == nil && i+1 == len(t.Frames):
			innermost = true
		case r.natives.PartOf(f).Role == interp.Loop:
			innermost = false
		}
	}
	return innermost
}
