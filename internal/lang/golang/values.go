package golang

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/vars"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const (
	maxAlikeWithValues = 100  // goroutines with one stack
	maxValueFrames     = 1000 // the innermost of one goroutine
)

// Values fills in the variables of one of a thread's frames, if it is Go.
func (r *Runtime) Values(t *lang.Thread, f *lang.Frame, calls []stack.Frame) {
	if r.layout == nil || !r.owns(f.Image) {
		return
	}
	var set *regs.Set
	if f.Via == unwind.ViaRegs {
		set = t.Regs
	}
	bounds := r.onThread[t.TID].g.stack
	if !bounds.holds(f.SP) { // a system stack, of which there is just the copy
		bounds = span{f.SP, f.SP + uint64(len(t.Stack.Bytes(f.SP)))}
	}
	r.fill(calls, position{pc: f.PC, sp: f.SP, exact: f.Exact}, set, t.Stack, bounds)
}

func (r *Runtime) fill(calls []stack.Frame, at position, set *regs.Set, copied vmem.Frozen, bounds span) {
	p := r.frameInfo(at.pc, at.exact)
	if p == nil || p.role != ordinary || p.frameSize < 0 {
		return
	}
	if r.values == nil {
		r.values = &vars.Reader{Space: r.space, Memory: r.target.Memory, Args: r.target.Wanted.Args, Locals: r.target.Wanted.Locals}
	}
	frame := vars.GoFrame{
		Frame: unwind.Frame{PC: at.pc, SP: at.sp, Exact: at.exact, Image: p.module.image},
		CFA:   at.sp + uint64(p.frameSize), Regs: set, Stack: copied, StackStart: bounds.lo, StackEnd: bounds.hi, Types: p.module.types.lo,
	}
	frame.Live = func(addr uint64) bool { return at.exact || r.isLive(p, addr-at.sp) }
	if r.arch.Link == regs.None {
		frame.CFA += uint64(r.arch.WordSize)
	}
	if err := r.values.FillGo(calls, &frame); err != nil {
		r.target.Warn(fmt.Sprintf("%s: Go's variables are left out: %v", p.module.image.Path, err))
	}
}

// isLive looks a word up in the collector's maps of a frame, by its distance from sp. A word beyond the frame counts as live.
func (r *Runtime) isLive(p *pcInfo, offset uint64) bool {
	word, live := uint64(r.arch.WordSize), true
	r.withFunction(p.module, p.addr, func(f function) {
		index, _ := f.value(u32(f.record, funcSize+4*stackMapTable), p.addr-p.module.text.lo)
		// A set of maps has their count, the bits in each, and then the bits.
		has := func(maps []byte, bit uint64) bool {
			bits := uint64(u32(maps, 4))
			return bit < bits && u32(maps, 8+uint64(max(index, 0))*((bits+7)/8)+bit/8)>>(bit%8)&1 != 0
		}
		top, args := r.localsTop(p), uint64(p.frameSize)+word
		if maps := f.funcData(localMapsData); offset < top {
			live = has(maps, uint64(u32(maps, 4))-(top-offset)/word)
		} else if offset-args < uint64(u32(f.record, funcArgsSize)) {
			live = has(f.funcData(argMapsData), (offset-args)/word)
		}
	})
	return live
}

// Bytes implements [vmem.Frozen].
func (w *window) Bytes(addr uint64) []byte { return from(w.data, addr-w.start) }

// addValues gives parked goroutines frames of their own, with variables. That takes a second reading of their stacks.
func (l *lister) addValues() {
	stacks, alike := make([]remote.Range, len(l.found)), map[*trace]int{}
	for i := range l.found {
		f := &l.found[i]
		if l.list[i].TID != 0 || len(f.trace.frames) == 0 || f.trace.system && !l.target.Plumbing {
			continue
		}
		alike[f.trace]++
		if n := alike[f.trace]; n <= maxAlikeWithValues {
			stacks[i] = l.allow(f.g.inUse())
		} else if n == maxAlikeWithValues+1 {
			l.target.Warn(fmt.Sprintf("of the goroutines with one stack, only %d have their variables read", maxAlikeWithValues))
		}
	}
	l.reader.Each(stacks, func(i int, data []byte) {
		f := &l.found[i]
		l.stacks.follow(&f.g, data)
		frames := l.withValues(f)
		if now, still := l.hasNotRun(f.addr, &f.g); still && now.stack == f.g.stack {
			l.list[i].Frames = frames
		}
	})
}

// withValues returns a goroutine's frames, filled in from the stack that has just been followed.
func (l *lister) withValues(f *goroutine) []stack.Frame {
	frames := slices.Clone(f.trace.frames)
	rest, callee := frames, ""
	for _, at := range l.path[:min(len(l.path), maxValueFrames)] {
		p := l.frameInfo(at.pc, at.exact)
		calls := l.site(p, callee).Calls
		callee = p.function()
		if len(rest) > 0 && rest[0].Function == unreadC && p.role == callback {
			rest = rest[1:]
		}
		// The trace has left out the runtime's own calls.
		n := 0
		for _, c := range calls {
			if n < len(rest) && rest[n].PC == stack.Hex(at.pc) && rest[n].Function == c.Function {
				n++
			}
		}
		if n > 0 {
			l.fill(rest[:n], at, nil, &l.stacks.window, f.g.stack)
		}
		rest = rest[n:]
	}
	return frames
}
