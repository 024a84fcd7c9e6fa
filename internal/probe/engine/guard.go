package engine

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// A guard is a site of our own. It says that the next system calls of a thread
// matter to us, which spares the program two stops at each of its others.
type guard int

const (
	noGuard      guard = iota
	loaderGuard        // the dynamic loader is about to map or unmap modules, or has finished
	actionGuard        // C's sigaction
	signalGuard        // any other function that may change a signal's action or the mask
	prctlGuard         // C's prctl
	exitGuard          // a function that may lead to a leak check
	syscallGuard       // C's syscall, which is how seccomp is called
	bareGuard          // code that is about to call prctl or seccomp without the C library
	renameGuard        // a function that names a thread
)

func (g guard) onlyForPatches() bool { return g == syscallGuard || g == bareGuard || g == renameGuard }

// tests returns those that a call must pass to matter.
func (g guard) tests(arch *regs.Arch) (tests []handler.Test) {
	var firsts []int
	switch g {
	case actionGuard:
		firsts = []int{int(unix.SIGTRAP)}
	case prctlGuard:
		firsts = []int{unix.PR_SET_DUMPABLE, unix.PR_SET_NAME, unix.PR_SET_SECCOMP}
	case syscallGuard:
		firsts = confiningCalls(arch)
	}
	for _, value := range firsts {
		tests = append(tests, handler.Test{Bits: 1<<32 - 1, Low: uint64(value), Mask: 1<<32 - 1, Reg: handler.Argument(arch, 0), Last: true})
	}
	return tests
}

// guards says which of them a space has. For lack of one, all its system calls are watched.
type guards struct {
	dynamic     bool   // it has a dynamic loader
	loaderState uint64 // the address of r_debug.r_state, or zero
	seesSignals bool
	// These say that a guard could not be set.
	lacksLoaderGuard, lacksSignalGuard, lacksFilterGuard bool
}

// A guarding places the guards of one image.
type guarding struct {
	*engine
	task     *task
	image    image
	hardware bool
}

func (g *guarding) lookup(name string) (symbols.Symbol, bool) {
	if g.image.Main {
		return g.image.Lookup(name) // it may be linked statically
	}
	return g.image.Exported(name)
}

func (g *guarding) set(symbol symbols.Symbol, kind guard, lacking *bool) {
	addr := g.image.bias + symbol.Addr
	if old := g.task.space().siteOf(addr); old != nil && old.guard == kind {
		return
	}
	_, err := g.attach(g.task, reason{addr: addr, hardware: g.hardware, edit: func(site *site) { site.guard = kind }})
	*lacking = *lacking || err != nil
}

// setFirst guards the first of some functions that the image has, and reports whether there is one.
func (g *guarding) setFirst(kind guard, lacking *bool, names ...string) bool {
	for _, name := range names {
		if symbol, ok := g.lookup(name); ok && symbol.Kind == symbols.Function {
			g.set(symbol, kind, lacking)
			return true
		}
	}
	return false
}

func (e *engine) placeGuards(t *task, i image, hardware bool) {
	s, g := t.space(), &guarding{e, t, i, hardware}
	if g.setFirst(loaderGuard, &s.lacksLoaderGuard, "_dl_debug_state") {
		_, exported := i.Exported("_dl_debug_state")
		s.dynamic = s.dynamic || exported
		if debug, ok := g.lookup("_r_debug"); ok {
			s.loaderState = i.bias + debug.Addr + 3*uint64(s.arch.WordSize)
		}
	}
	if s.knowsTraps {
		g.guardSignals()
	}
	if t.process.checksLeaks {
		for _, name := range []string{"exit", "__lsan_do_leak_check", "__lsan_do_recoverable_leak_check"} {
			g.setFirst(exitGuard, &s.lacksLoaderGuard, name)
		}
	}
	if s.patcher != nil {
		g.guardFilters()
		g.setFirst(renameGuard, new(bool), "pthread_setname_np")
	}
}

// guardSignals is for a space that has breakpoints, which can undo the mask and action of SIGTRAP.
func (g *guarding) guardSignals() {
	s, i := g.task.space(), g.image
	inC := g.setFirst(actionGuard, &s.lacksSignalGuard, "sigaction", "__sigaction")
	if !g.setFirst(signalGuard, &s.lacksSignalGuard, "pthread_sigmask") || i.Main {
		g.setFirst(signalGuard, &s.lacksSignalGuard, "sigprocmask")
	}
	s.seesSignals = s.seesSignals || inC
	if !i.isGo() {
		return
	}
	for symbol := range golang.Symbols(i.Module.Module, s.arch) {
		if strings.TrimSuffix(symbol.Name, ".abi0") == "runtime.rt_sigaction" {
			g.set(symbol, signalGuard, &s.lacksSignalGuard)
			s.seesSignals = true
		}
	}
}

// guardPrctl is for a space whose code we have changed. Once a process has made itself
// undumpable, only root could take the changes out of the children that it forks.
func (e *engine) guardPrctl(t *task) {
	s := t.space()
	for _, i := range s.images {
		if symbol, ok := i.Exported("prctl"); ok && len(s.changes) > 0 && os.Geteuid() != 0 {
			(&guarding{engine: e, task: t, image: i}).set(symbol, prctlGuard, new(bool))
		}
	}
}

// guarded acts on a thread's hit of a guard.
func (e *engine) guarded(t *task, kind guard, set *regs.Set) {
	s := t.space()
	argument := func(index int) uint64 { return s.argument(set, index) }
	switch kind {
	case loaderGuard:
		e.later(t, func() { e.atLoader(t) })
	case prctlGuard:
		e.atPrctl(t, argument(0), argument(1), argument(2))
	case syscallGuard:
		if name := syscalls.Name(s.arch, int(int32(argument(0)))); name == "prctl" {
			e.atPrctl(t, argument(1), argument(2), argument(3))
		} else if program, confines := filterOf(name, argument(1), argument(2), argument(3)); confines {
			e.later(t, func() { e.beforeFilter(t, program) })
		}
	case bareGuard:
		e.later(t, func() { e.expectBareCall(t) })
	case renameGuard:
		s.unkeyAll()
	case exitGuard:
		t.exiting = true
	case actionGuard:
		if unix.Signal(int32(argument(0))) != unix.SIGTRAP {
			return
		}
		fallthrough
	case signalGuard:
		t.watch = max(t.watch, 1)
	}
	if kind != noGuard && s.patcher != nil && !t.Syscalls && t.watchesCalls() {
		e.later(t, func() {}) // it takes a stop to have its calls watched
	}
}

func (e *engine) atLoader(t *task) {
	s := t.space()
	e.sync(t, whileLoading)
	state, ok := s.load(s.loaderState, 4)
	t.loading = ok && state != 0
	if !t.loading && e.Child != nil && t.process.pid == e.Child.PID && e.arming {
		e.warnIfUnmatched()
	}
}

func (e *engine) atPrctl(t *task, option, second, third uint64) {
	program, confines := filterOf("prctl", option, second, third)
	switch s := t.space(); {
	case int32(option) == unix.PR_SET_NAME:
		s.unkeyAll()
	case confines:
		e.later(t, func() { e.beforeFilter(t, program) })
	case int32(option) == unix.PR_SET_DUMPABLE && int32(second) == 0 && !s.disarmed && os.Geteuid() != 0:
		e.warn("process %d is making itself undumpable, so its probes have been taken out", t.process.pid)
		e.later(t, func() { e.takeOut(s, t) })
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

// argument returns an argument of the C function that a thread is entering.
func (s *space) argument(set *regs.Set, index int) (value uint64) {
	if registers := s.arch.CallArgs; len(registers) > 0 {
		value, _ = set.Get(registers[index])
	} else {
		value, _ = s.load(set.SP()+4+4*uint64(index), 4)
	}
	return value
}
