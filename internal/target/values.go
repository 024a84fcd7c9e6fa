package target

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/vars"
)

// addValues fills in the arguments and locals of frames, which are r.Frames named.
func (p *Program) addValues(frames []stack.Frame, r *Reading) {
	options := &p.session.Options
	if p.values == nil {
		p.values = &vars.Reader{Space: p.Process.Space, Memory: p.Process.Memory, Args: options.Args, Locals: options.Locals}
	}
	// Only here are outer frames' registers wanted, so the stack is walked a second time for them.
	p.walker.Start(&r.Regs, r.Stack)
	thread := p.values.Thread(p.walker, r.Stack, r.Float)
	for i := range r.Frames {
		frame := &r.Frames[i]
		calls := frames[:len(p.session.Names.Locate(frame).Frames)]
		frames = frames[len(calls):]
		if frame.Site != nil {
			p.eachRuntime(func(runtime lang.Runtime) {
				runtime.Values(&p.thread, frame, calls, lang.Wanted{Args: options.Args, Locals: options.Locals})
			})
		} else if err := thread.Fill(calls, frame.Frame); err != nil {
			p.warn(frame.Image.Path + ": some variables are left out: " + err.Error())
		}
	}
	if _, stopped := r.Regs.Get(p.Process.Arch.FP); thread.WantedRegister && !stopped {
		p.warn("some values are in registers that only a stop would give, which the thread's call might notice; --stop always makes one")
	}
}
