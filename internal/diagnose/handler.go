package diagnose

// Many programs catch a fault, log it, and then abort or raise it again. The signal that
// they die of says nothing, but the kernel saved the fault on the stack for the handler.

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// A savedContext is what a signal frame says of the moment at which its signal came.
type savedContext struct {
	pc, sp uint64
	// siginfo is written only for a handler that asks for it, so it may be anything.
	siginfo []byte
	// addr is what siginfo must give, if this was a fault.
	addr      uint64
	pageFault bool
}

// handledFault returns the first fault whose handler the crashed thread is still in, and
// the pc and sp at that fault; or nil.
func (t *target) handledFault(final *signal) (*signal, *regs.Set) {
	for _, at := range slices.Backward(t.Signal.Contexts) {
		c := t.savedContext(at)
		if c == nil {
			continue
		}
		set := &regs.Set{Arch: t.arch}
		set.Put(t.arch.PC, c.pc)
		set.Put(t.arch.SP, c.sp)
		if s := parseSignal(final.TID, c.siginfo, t.arch.WordSize); s.fault() && s.addr == c.addr {
			return s, set
		}
		if c.pageFault && final.Number == unix.SIGSEGV {
			return &signal{TID: final.TID, Number: unix.SIGSEGV, known: true, code: segvForbidden, addr: c.addr}, set
		}
	}
	return nil, nil
}

// savedContext reads the signal frame at the stack pointer that a handler returns with.
// It gives nil where the signal cannot have been a fault.
func (t *target) savedContext(at uint64) *savedContext {
	const size, siginfoSize, machineContext = 640, 32, 128 + 176
	frame := t.memory.Prefix(at, size)
	if len(frame) < size {
		return nil
	}
	wordsFrom := func(offset int) func(int) uint64 {
		return func(i int) uint64 { return t.arch.Word(frame[offset+i*t.arch.WordSize:]) }
	}
	switch t.arch {
	case regs.AMD64:
		saved := wordsFrom(40)
		trap := saved(20)
		if s := parseSignal(0, frame[304:], 8); trap == 0 && s.Number == unix.SIGSEGV && s.addr == saved(22) {
			trap = x86PageFault // gVisor saves the address, but no trap number
		}
		return x86Context(saved(16), saved(15), saved(17), trap, saved(22), frame[304:])
	case regs.I386:
		saved, siginfo := wordsFrom(4), []byte(nil)
		if saved(0) == at+12 { // the handler's second argument
			saved, siginfo = wordsFrom(12+128+20), frame[12:]
		}
		return x86Context(saved(14), saved(7), saved(16), saved(12), saved(21), siginfo)
	case regs.ARM64:
		saved := wordsFrom(machineContext)
		c := &savedContext{pc: saved(33), sp: saved(32), siginfo: frame, addr: saved(0)}
		// The address is that of the thread's last fault, however long ago, so the instruction must fit.
		const class, loadOrStore = 0x0a000000, 0x08000000
		code := t.ints(c.pc, 1)
		if c.pageFault = c.addr == c.pc || len(code) == 1 && code[0]&class == loadOrStore; !c.pageFault {
			c.addr = c.pc
		}
		return c
	}
	// loong64 always writes a siginfo, and saves no address apart from it.
	saved := wordsFrom(machineContext)
	return &savedContext{pc: saved(0), sp: saved(1 + int(t.arch.SP)), siginfo: frame[:siginfoSize], addr: wordsFrom(16)(0)}
}

const x86PageFault = 14

func x86Context(pc, sp, flags, trap, address uint64, siginfo []byte) *savedContext {
	const resume = 1 << 16 // the processor sets that flag on a fault
	switch {
	case flags&resume == 0:
		return nil
	case trap == x86PageFault:
		return &savedContext{pc, sp, siginfo, address, true}
	}
	return &savedContext{pc, sp, siginfo, pc, false}
}
