package engine

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/symbols"
)

// A guard is a breakpoint of our own. It says that the next system calls of a thread
// matter to us, which spares the program two stops at each of its others.
type guard int

const (
	noGuard     guard = iota
	loaderGuard       // the dynamic loader is about to map or unmap modules, or has finished
	actionGuard       // C's sigaction
	signalGuard       // any other function that may change a signal's action or the mask
)

// guards says which of them a space has. For lack of one, all its system calls are watched.
type guards struct {
	dynamic     bool   // it has a dynamic loader
	loaderState uint64 // the address of r_debug.r_state, or zero
	seesSignals bool
	// blindToLoader and blindToSignals say that a guard could not be set.
	blindToLoader, blindToSignals bool
}

func (e *engine) placeGuards(s *space, i image, hardware bool) {
	lookup := i.Exported
	if i.Main {
		lookup = i.Lookup // it may be linked statically
	}
	place := func(kind guard, blind *bool, names ...string) bool {
		for _, name := range names {
			if symbol, ok := lookup(name); ok && symbol.Kind == symbols.Function {
				site, err := e.siteAt(s, i.bias+symbol.Addr, hardware)
				if *blind = *blind || err != nil; err == nil {
					site.guard = kind
				}
				return true
			}
		}
		return false
	}
	if place(loaderGuard, &s.blindToLoader, "_dl_debug_state") {
		_, exported := i.Exported("_dl_debug_state")
		s.dynamic = s.dynamic || exported
		if debug, ok := lookup("_r_debug"); ok {
			s.loaderState = i.bias + debug.Addr + 3*uint64(s.arch.WordSize)
		}
	}
	inC := place(actionGuard, &s.blindToSignals, "sigaction", "__sigaction")
	if !place(signalGuard, &s.blindToSignals, "pthread_sigmask") || i.Main {
		place(signalGuard, &s.blindToSignals, "sigprocmask")
	}
	inGo := place(signalGuard, &s.blindToSignals, "runtime.rt_sigaction.abi0", "runtime.rt_sigaction")
	s.seesSignals = s.seesSignals || inC || inGo
}

// guarded acts on a thread's hit of a guard.
func (e *engine) guarded(st *stop, kind guard) {
	s := st.space()
	switch kind {
	case loaderGuard:
		e.sync(st.task, whileLoading)
		state, ok := s.load(s.loaderState, 4)
		st.loading = ok && state != 0
		if !st.loading && e.Child != nil && st.process.pid == e.Child.PID && e.arming {
			e.warnIfUnmatched()
		}
	case actionGuard:
		if signal, ok := st.firstArgument(); ok && unix.Signal(int32(signal)) != unix.SIGTRAP {
			return
		}
		fallthrough
	case signalGuard:
		st.watch = max(st.watch, 2)
	}
}

// warnIfUnmatched tells of a probable mistake once the command has started, and not only when it ends.
func (e *engine) warnIfUnmatched() {
	for _, p := range e.probes {
		if !e.armed[p] && e.failed[p] == nil {
			e.warn("nothing matches %s yet; waiting for it to be loaded", p.Where)
		}
	}
}

func (st *stop) firstArgument() (uint64, bool) {
	if args := st.regs.Arch.CallArgs; len(args) > 0 {
		return st.regs.Get(args[0])
	}
	return st.space().load(st.regs.SP()+4, 4)
}
