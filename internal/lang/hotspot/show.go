package hotspot

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
)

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
