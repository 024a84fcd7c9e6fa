package session

import (
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/vars"
)

// addValues fills in the arguments and locals of frames, which are r.frames named.
func (p *program) addValues(frames []stack.Frame, r *reading) {
	if p.values == nil {
		p.values = &vars.Reader{Space: p.Space, Memory: p.Memory, Args: p.Args, Locals: p.Locals}
	}
	// Only here are outer frames' registers wanted, so the stack is walked a second time for them.
	p.walker.Start(&r.regs, r.stack)
	thread := p.values.Thread(p.walker, r.stack, r.float)
	for i := range r.frames {
		physical := &r.frames[i]
		calls := len(p.names.locate(physical).Frames)
		if physical.Site == nil {
			if err := thread.Fill(frames[:calls], physical.Frame); err != nil {
				p.warn(physical.Image.Path + ": some variables are left out: " + err.Error())
			}
		}
		frames = frames[calls:]
	}
	if _, stopped := r.regs.Get(p.Arch.FP); thread.WantedRegister && !stopped {
		p.warn("some values are in registers that only a stop would give, which the thread's call might notice; --stop always makes one")
	}
}
