// Package golang reads Go programs: their threads' stacks, and their goroutines.
//
// A Go program carries pclntab, a table that gives for each instruction its
// function, line, inlined calls and frame size. The runtime needs it, so it
// survives stripping, as do the descriptors of the runtime's own types. Symbols
// give only the names of locks, and DWARF only the values of variables.
//
// The runtime has a g for each goroutine, listed in allgs, and an m for each
// thread, listed in allm. A thread moves among three stacks, each described by a
// g: that of the goroutine it runs (m.curg), the system stack on which the
// scheduler and all C code run (m.g0), and the signal stack (m.gsignal). A g that
// is not being run has its pc and sp in g.sched, or, while in a system call or in
// C, in g.syscallpc and g.syscallsp. A goroutine's stack moves when it grows or shrinks.
package golang

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/vars"
	"github.com/fpstack/fpstack/symbols"
)

// maxLoads bounds the attempts to read a module. The first can come before the
// dynamic linker has relocated it.
const maxLoads = 64

// A Runtime is one copy of the Go runtime, with all the code that runs on it.
type Runtime struct {
	lazyModule // the one that holds the runtime
	target     *lang.Process
	kind       stack.TaskKind
	minor      int
	machine    *machine
	layout     *layout // nil until all is loaded
	plugins    []*lazyModule

	infos    map[uint64]*pcInfo
	infoText int // bytes
	serial   int32
	threads  threadList
	walk     walkState
	onThread lang.Cache[int, runningG] // by TID, at its last capture
	values   *vars.Reader              // nil until it is needed
	path     []position                // room for the walk of one goroutine
}

// A lazyModule is a file whose module data is read on first use.
type lazyModule struct {
	goFile
	module    *module
	loads     int
	loadError error
}

// A runningG is a goroutine as it was when its thread was captured.
type runningG struct {
	addr    uint64
	g       g
	unlocks []pendingUnlock
}

func newRuntime(p *lang.Process, image *symbols.Image, minor int) *Runtime {
	return &Runtime{
		lazyModule: lazyModule{goFile: newGoFile(p, image)},
		target:     p, kind: stack.KindGoroutine, minor: minor, machine: machineOf(p.Arch, minor), infos: map[uint64]*pcInfo{},
	}
}

// load reads the runtime's description of itself, and reports whether it has it.
func (r *Runtime) load() bool { return r.loadModule(&r.lazyModule) != nil }

func (r *Runtime) loadModule(m *lazyModule) *module {
	if m.module != nil || m.loads == maxLoads {
		return m.module
	}
	m.loads++
	fault := elfview.Guard(func() {
		found, err := m.findModule(r.minor)
		if err == nil && r.layout == nil {
			r.layout, err = found.readLayout()
		}
		m.loadError = err
		if err == nil {
			m.module, found.table.searching.Warn = found, r.target.Warn
		}
	})
	m.loadError = cmp.Or(fault, m.loadError)
	if m.module == nil && m.loads == maxLoads {
		r.warnUnloaded(m)
	}
	return m.module
}

// moduleAt returns the module whose file holds addr, or nil. The runtime must be loaded.
func (r *Runtime) moduleAt(addr uint64) *module {
	if r.image.Start <= addr && addr < r.image.End {
		return r.module
	}
	for _, plugin := range r.plugins {
		if plugin.image.Start <= addr && addr < plugin.image.End {
			return r.loadModule(plugin)
		}
	}
	return nil
}

// owns reports whether an image's Go code runs on this runtime.
func (r *Runtime) owns(image *symbols.Image) bool {
	return image == r.image || slices.ContainsFunc(r.plugins, func(m *lazyModule) bool { return m.image == image })
}

// readFile runs a function that reads the program's mapped file, which may have been cut short since.
func (r *Runtime) readFile(read func()) {
	if err := elfview.Guard(read); err != nil {
		r.target.Warn(fmt.Sprintf("%s: %v", r.image.Path, err))
	}
}

func (r *Runtime) warnUnloaded(m *lazyModule) {
	lost := "its frames are read as native code"
	if r.layout == nil {
		lost += ", and goroutines are not listed"
	}
	r.target.Warn(fmt.Sprintf("%s is Go, but %v: %s", m.image.Path, m.loadError, lost))
}

// Frames names a thread's Go frames.
func (r *Runtime) Frames(t *lang.Thread) {
	if r.layout == nil && (!slices.ContainsFunc(t.Frames, func(f lang.Frame) bool { return r.owns(f.Image) }) || !r.load()) {
		return
	}
	callee, defers := "", false
	for i := range t.Frames {
		f := &t.Frames[i]
		if p := r.frameInfo(f.PC, f.Exact); p != nil {
			f.Site = r.site(p, callee)
			callee, defers = p.function(), defers || p.defers
		} else {
			callee = stack.Native
		}
	}
	r.noteGoroutine(t, defers)
}

// site names an instruction, given the function that it has called, if any. Wrappers are left
// out, as Go's own tracebacks leave them out, so the site may have no calls.
func (r *Runtime) site(p *pcInfo, callee string) *lang.Site {
	calls, variant := r.callsAt(p), 0
	keepFirst := callee == "" || panics(callee)
	if keepFirst && p.module.isWrapper(calls[0]) {
		variant = 1
	}
	if p.sites[variant] == nil {
		site := &lang.Site{InFile: true}
		for i, c := range calls {
			if r.target.Plumbing || !p.module.isWrapper(c) || i == 0 && keepFirst {
				site.Calls = append(site.Calls, c.frame())
				site.Calls[len(site.Calls)-1].Inlined = true
			}
		}
		if n := len(site.Calls); n > 0 {
			site.Calls[n-1].Inlined = false
		}
		p.sites[variant] = site
	}
	return p.sites[variant]
}

// noteGoroutine remembers which goroutine a thread was running, for the list of goroutines.
func (r *Runtime) noteGoroutine(t *lang.Thread, defers bool) {
	delete(r.onThread, t.TID)
	var on thread
	if r.target.PID == 0 {
		on, _ = r.threadAt(t.Stack, t.Regs.SP())
	} else if addr := r.threads.of(t.TID); addr != 0 {
		on, _ = r.frozenThread(t.Stack, addr)
	}
	current := &on.current
	reached := slices.ContainsFunc(t.Frames, func(f lang.Frame) bool { return current.stack.holds(f.SP) })
	if !reached || current.parked() && current.status != statusSyscall {
		return
	}
	noted := runningG{addr: on.m.current, g: *current}
	if defers {
		r.path = r.path[:0]
		for i := range t.Frames {
			if f := &t.Frames[i]; current.stack.holds(f.SP) {
				r.path = append(r.path, position{pc: f.PC, sp: f.SP, exact: f.Exact})
			}
		}
		noted.unlocks = r.pendingUnlocks(current, r.path, frozenWords{t.Stack, r.arch})
	}
	r.onThread.Put(t.TID, noted)
}
