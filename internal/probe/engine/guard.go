package engine

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang/golang"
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
	prctlGuard        // C's prctl
	exitGuard         // a function that may lead to a leak check
)

// guards says which of them a space has. For lack of one, all its system calls are watched.
type guards struct {
	dynamic     bool   // it has a dynamic loader
	loaderState uint64 // the address of r_debug.r_state, or zero
	seesSignals bool
	// lacksLoaderGuard and lacksSignalGuard say that a guard could not be set.
	lacksLoaderGuard, lacksSignalGuard bool
}

func (e *engine) placeGuards(p *process, i image, hardware bool) {
	s := p.space
	lookup := i.Exported
	if i.Main {
		lookup = i.Lookup // it may be linked statically
	}
	set := func(symbol symbols.Symbol, kind guard, lacking *bool) {
		site, err := e.siteAt(s, i.bias+symbol.Addr, hardware)
		*lacking = *lacking || err != nil
		if err == nil {
			site.guard = kind
		}
	}
	setFirst := func(kind guard, lacking *bool, names ...string) bool {
		for _, name := range names {
			if symbol, ok := lookup(name); ok && symbol.Kind == symbols.Function {
				set(symbol, kind, lacking)
				return true
			}
		}
		return false
	}
	if setFirst(loaderGuard, &s.lacksLoaderGuard, "_dl_debug_state") {
		_, exported := i.Exported("_dl_debug_state")
		s.dynamic = s.dynamic || exported
		if debug, ok := lookup("_r_debug"); ok {
			s.loaderState = i.bias + debug.Addr + 3*uint64(s.arch.WordSize)
		}
	}
	inC := setFirst(actionGuard, &s.lacksSignalGuard, "sigaction", "__sigaction")
	if !setFirst(signalGuard, &s.lacksSignalGuard, "pthread_sigmask") || i.Main {
		setFirst(signalGuard, &s.lacksSignalGuard, "sigprocmask")
	}
	s.seesSignals = s.seesSignals || inC
	if p.checksLeaks {
		for _, name := range []string{"exit", "__lsan_do_leak_check", "__lsan_do_recoverable_leak_check"} {
			setFirst(exitGuard, &s.lacksSignalGuard, name)
		}
	}
	if info, _ := i.Section(".go.buildinfo"); info == nil {
		return
	}
	for symbol := range golang.Symbols(i.Module.Module, s.arch) {
		if strings.TrimSuffix(symbol.Name, ".abi0") == "runtime.rt_sigaction" {
			set(symbol, signalGuard, &s.lacksSignalGuard)
			s.seesSignals = true
		}
	}
}

// guardPrctl is for a space whose code we have changed. Once a process has made itself
// undumpable, only root could take the changes out of the children that it forks.
func (e *engine) guardPrctl(s *space) {
	for _, i := range s.images {
		if symbol, ok := i.Exported("prctl"); ok && len(s.patches) > 0 && os.Geteuid() != 0 {
			if site, err := e.siteAt(s, i.bias+symbol.Addr, false); err == nil {
				site.guard = prctlGuard
			}
		}
	}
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
	case prctlGuard:
		if st.argument(0) == unix.PR_SET_DUMPABLE && st.argument(1) == 0 && !s.disarmed {
			e.warn("process %d is making itself undumpable, so its probes have been taken out", st.process.pid)
			s.disarm()
		}
	case exitGuard:
		st.exiting = true
	case actionGuard:
		if unix.Signal(st.argument(0)) != unix.SIGTRAP {
			return
		}
		fallthrough
	case signalGuard:
		st.watch = max(st.watch, 1)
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

// argument returns an int argument of the C function that the thread is entering.
func (st *stop) argument(index int) int32 {
	if registers := st.regs.Arch.CallArgs; len(registers) > 0 {
		value, _ := st.regs.Get(registers[index])
		return int32(value)
	}
	value, _ := st.space().load(st.regs.SP()+4+4*uint64(index), 4)
	return int32(value)
}
