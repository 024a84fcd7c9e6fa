package session

import (
	"math/bits"
	"slices"

	"github.com/fpstack/fpstack/internal/diagnose"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// explain adds what each thread waits for, the findings and the crashes.
func explain(processes []*dumped) {
	evidence := make([]diagnose.Process, len(processes))
	for i, d := range processes {
		evidence[i] = diagnose.Process{
			Dump: &d.result, Space: d.Space, Memory: d.Memory, Partial: d.Thread != nil || d.partial,
			Registers: d.registers, Unread: d.unread(), Signal: d.signal(), Contexts: d.contexts, Again: d.secondDump,
		}
	}
	diagnose.Explain(evidence)
}

func (d *dumped) registers(tid int) *regs.Set {
	i := slices.IndexFunc(d.result.Threads, func(t stack.Thread) bool { return t.TID == tid })
	if i < 0 || d.details[i].regs.Arch == nil {
		return nil
	}
	return &d.details[i].regs
}

// unread returns, by TID, the addresses that walks could not read.
func (d *dumped) unread() map[int]uint64 {
	addresses := map[int]uint64{}
	for i := range d.details {
		if end := d.details[i].end; end.Reason == unwind.NotCopied {
			addresses[d.result.Threads[i].TID] = end.Addr
		}
	}
	return addresses
}

func (d *dumped) signal() *diagnose.Signal {
	switch {
	case d.crash == nil:
		return nil
	case d.crash.native:
		return diagnose.ParseSignal(d.crash.tid, d.crash.siginfo, bits.UintSize/8)
	}
	return diagnose.ParseSignal(d.crash.tid, d.crash.siginfo, d.Arch.WordSize)
}

// signalContexts returns the stack pointer of each frame that a signal handler returns to.
func signalContexts(frames []lang.Frame) (contexts []uint64) {
	for i := 1; i < len(frames); i++ {
		if frames[i].Via == unwind.ViaSignal && frames[i-1].Via != unwind.ViaSignal {
			contexts = append(contexts, frames[i-1].SP)
		}
	}
	return contexts
}

func (d *dumped) secondDump() *stack.Process {
	second, err := d.again()
	if err != nil {
		return nil
	}
	return &second.result
}
