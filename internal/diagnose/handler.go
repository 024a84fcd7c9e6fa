package diagnose

// Many programs catch a fault, log it, and then abort or raise it again. The signal that
// they die of says nothing, but the kernel saved the fault on the stack for the handler.

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// handledFault returns the first fault whose handler the crashed thread is still in, and
// the pc and sp at that fault; or nil. It knows only the signal frame of x86-64.
func (t *target) handledFault(final *Signal) (*Signal, *regs.Set) {
	const (
		registersAt, siginfoAt, size = 40, 304, 304 + 32 // in a ucontext_t, and what follows it
		sp, pc, flags, trap, address = 15, 16, 17, 20, 22
		resume                       = 1 << 16 // the flag that the processor sets on a fault
		pageFault                    = 14
	)
	if t.arch != regs.AMD64 {
		return nil, nil
	}
	for _, at := range slices.Backward(t.Contexts) {
		context := t.bytes(at, size)
		saved := func(i int) uint64 { return binary.LittleEndian.Uint64(context[registersAt+8*i:]) }
		if len(context) < size || saved(flags)&resume == 0 {
			continue
		}
		set := &regs.Set{Arch: t.arch}
		set.Put(t.arch.PC, saved(pc))
		set.Put(t.arch.SP, saved(sp))
		addr := saved(pc)
		if saved(trap) == pageFault {
			addr = saved(address)
		}
		// The kernel writes a siginfo_t only for a handler that asks for one.
		if s := ParseSignal(final.TID, context[siginfoAt:], t.arch.WordSize); s.fault() && s.addr == addr {
			return s, set
		}
		if saved(trap) == pageFault && final.Number == unix.SIGSEGV {
			return &Signal{TID: final.TID, Number: unix.SIGSEGV, known: true, code: segvForbidden, addr: addr}, set
		}
	}
	return nil, nil
}
