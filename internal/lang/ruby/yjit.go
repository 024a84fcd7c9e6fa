package ruby

import (
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// Stepper implements [lang.Runtime]. On arm64 YJIT keeps a frame pointer, as ZJIT does everywhere.
func (r *runtime) Stepper() unwind.Stepper {
	if r.process.Arch != regs.AMD64 {
		return nil
	}
	return &yjit{runtime: r, flag: r.address("rb_yjit_enabled_p")}
}

// yjit steps out of YJIT's code on x86-64. All the Ruby calls of one entry into that code share a native
// frame, which holds only registers that were pushed: three as a rule, and a few more around some calls.
// With no stale word in it, the first return address above the stack pointer is the frame's.
type yjit struct {
	*runtime
	flag    uint64 // the address of a bool; before 3.3 there is none
	enabled bool
}

// Step implements [unwind.Stepper].
func (y *yjit) Step(c *unwind.Cursor) unwind.Verdict {
	const mostPushed = 24
	frame := c.Frame()
	if frame.Image != nil || !y.mayOwn(frame.Address()) {
		return unwind.NotMine
	}
	for at := frame.SP; at <= frame.SP+8*mostPushed; at += 8 {
		pc, ok := c.Word(at)
		if !ok {
			return c.End(unwind.End{Reason: unwind.NotCopied, Addr: at})
		}
		if !y.followsIndirectCall(pc) {
			continue
		}
		set := c.Regs()
		if fp, known := set.Get(regs.AMD64.FP); known && fp == at-8 { // --yjit-perf keeps one
			saved, _ := c.Word(fp)
			set.Put(regs.AMD64.FP, saved)
		}
		const r14, r15 = 14, 15 // which it leaves alone
		set.Keep(1<<regs.AMD64.FP | 1<<r14 | 1<<r15 | 1<<regs.ThreadPointer)
		return c.Return(pc, at+8)
	}
	return unwind.NotMine
}

// mayOwn reports whether YJIT may have generated the code at addr.
func (y *yjit) mayOwn(addr uint64) bool {
	if y.flag != 0 && !y.enabled {
		value, _ := y.now.Uint(y.flag, 1)
		y.enabled = value != 0
	}
	m := y.process.Space.Map().Find(addr)
	return (y.enabled || y.flag == 0) && m != nil && m.Inode == 0
}

// followsIndirectCall reports whether pc is in the interpreter, just after a call through a register.
func (y *yjit) followsIndirectCall(pc uint64) bool {
	start, end, _ := y.image.Text()
	vaddr := pc - y.image.Bias
	if vaddr < start+2 || vaddr >= end {
		return false
	}
	code := y.image.Bytes(vaddr - 2)
	return len(code) >= 2 && code[0] == 0xff && code[1]&0xf8 == 0xd0
}
