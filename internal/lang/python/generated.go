package python

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/vmem"
)

// hideGenerated marks as plumbing the code that the interpreter has generated for itself: the trampoline
// of -X perf, and what the JIT has compiled. Each runs a call that has a Python frame already.
// It reports whether the innermost Python call is running compiled code.
func (r *runtime) hideGenerated(t *lang.Thread) (inJIT bool) {
	if r.version < v3_12 {
		return false
	}
	innermost := true // no frame so far has a line of Python to show for itself
	for first := 0; first < len(t.Frames); first++ {
		end := first
		for end < len(t.Frames) && r.isGenerated(&t.Frames[end]) {
			end++
		}
		if end == len(t.Frames) {
			break
		}
		// Other compilers' code is called by an extension module, and not by the interpreter.
		caller := r.natives.PartOf(&t.Frames[end]).Role
		if end > first && caller != interp.Work {
			for i := first; i < end; i++ {
				t.Frames[i].Plumbing = true
			}
			inJIT = inJIT || innermost && r.version >= v3_13
		}
		innermost = innermost && caller != interp.Loop && r.natives.Contains(&t.Frames[end])
		first = end
	}
	return inJIT
}

func (r *runtime) isGenerated(f *lang.Frame) bool {
	if f.Image != nil {
		return false
	}
	m := r.process.Space.Map().Find(f.Address())
	return m != nil && m.Perm&vmem.Exec != 0
}
