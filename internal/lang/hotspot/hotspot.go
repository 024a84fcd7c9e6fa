// Package hotspot walks the Java frames of a HotSpot JVM by the frame pointer.
//
// The native walker cannot do that alone. The interpreter makes return addresses
// that follow no call. And without -XX:+PreserveFramePointer compiled code leaves
// the register pointing at some older frame, so that a walk would skip frames and
// still reach the root. The VM's tables for debuggers say whether the flag is on,
// and where the interpreter is.
//
// A JVM's perf map has one name for the whole interpreter, and is out of date as soon
// as more is compiled. But an interpreted frame holds its Method, and so does the blob
// around compiled code; a name from there overrules the map's.
package hotspot

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const word = 8

type runtime struct {
	lang.Base
	memory
	vm       *vm    // nil until it has been read
	nextLook uint64 // in stacks
	cutShort bool   // the last walk ended for want of the flag

	stacks       uint64 // woven so far
	methods      lang.Cache[uint64, namedMethod]
	compilations lang.Cache[uint64, compilation]
	sites        lang.Cache[string, *lang.Site]
}

// Detect implements [lang.Detector].
func Detect(p *lang.Process) lang.Runtime {
	for _, m := range p.Space.Map() {
		if m.Perm&vmem.Exec != 0 && strings.HasSuffix(m.Path, "/libjvm.so") && (p.Arch == regs.AMD64 || p.Arch == regs.ARM64) {
			if image := p.Space.Find(m.Start); image != nil {
				return &runtime{memory: memory{Process: p, image: image}}
			}
		}
	}
	return nil
}

// generated reports whether a frame is in the code of a VM that we can read.
func (r *runtime) generated(frame *unwind.Frame) bool {
	if frame.Image != nil {
		return false
	}
	if m := r.Space.Map().Find(frame.Address()); m == nil || m.Perm&vmem.Exec == 0 {
		return false
	}
	// A starting VM runs some generated code before its interpreter is complete, so we look again, ever more seldom.
	if r.stacks >= r.nextLook {
		r.nextLook, r.err = 2*r.stacks+8, nil
		if v, err := r.readVM(); err == nil {
			r.vm = v
		}
	}
	return r.vm != nil
}

func (v *vm) interprets(frame *unwind.Frame) bool {
	return frame.Address()-v.interpreter < v.interpreterSize
}

// Step implements [unwind.Stepper].
func (r *runtime) Step(c *unwind.Cursor) unwind.Verdict {
	frame := c.Frame()
	switch {
	case !r.generated(&frame):
		return unwind.NotMine
	case r.vm.interprets(&frame), frame.PC == r.vm.callStubReturn:
	case !r.vm.keepsFramePointer:
		r.cutShort = true
		return c.End(unwind.End{Reason: unwind.NoUnwindInfo, Addr: frame.PC})
	case frame.Exact && r.Arch == regs.AMD64:
		var code [maxLookAhead]byte
		n, _ := r.Memory.ReadAt(code[:], int64(frame.PC)) // the count is the report
		if edge, ok := frameEdge(code[:n]); ok {
			return edge.step(c)
		}
	}
	return c.FollowFramePointer()
}

// Stepper implements [lang.Runtime].
func (r *runtime) Stepper() unwind.Stepper { return r }

// Frames implements [lang.Runtime].
func (r *runtime) Frames(t *lang.Thread) {
	r.stacks++
	for i := range t.Frames {
		switch frame := &t.Frames[i]; {
		case frame.Image != nil:
		case !r.generated(&frame.Frame):
			r.adviseWithoutVM(t)
		case r.vm.interprets(&frame.Frame):
			frame.Site = r.interpreted(&frame.Frame, t.Stack)
		case frame.PC == r.vm.callStubReturn:
			frame.Site = r.site("call_stub")
		default:
			frame.Site = cmp.Or(r.compiled(frame.Address()), frame.Site)
		}
	}
	if r.cutShort {
		r.cutShort = false
		r.Warn("Java stacks are cut short at compiled code: start the JVM with -XX:+PreserveFramePointer")
	}
}

// adviseWithoutVM says what a JVM that we cannot read needs, to be walked and named like any other JIT.
func (r *runtime) adviseWithoutVM(t *lang.Thread) {
	if r.err != nil && t.End.Reason != unwind.Root {
		r.Warn(fmt.Sprintf("this JVM cannot be read (%v), so Java frames need -XX:+PreserveFramePointer and jcmd PID Compiler.perfmap", r.err))
	}
}
