// Package golang reads Go programs: their threads' stacks, and their goroutines.
//
// A Go program carries pclntab, a table that gives for each instruction its
// function, line, inlined calls and frame size. The runtime needs it, so it
// survives stripping, as do the descriptors of the runtime's own types. Symbols
// and DWARF are never used.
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
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// maxLoads bounds the attempts to read a runtime. The first can come before the
// dynamic linker has relocated the program.
const maxLoads = 64

// A Runtime is the Go runtime of one process.
type Runtime struct {
	lang.Base
	memory
	target  *lang.Process
	minor   int
	machine *machine

	module    *module
	layout    *layout // nil until all is loaded
	wrapperID byte
	loads     int
	loadError error

	places    map[uint64]*place
	placeText int // bytes
	threads   threadList
	trail     trail
	onThread  lang.Cache[int, runningG] // by TID, at its last capture
}

// A runningG is a goroutine as it was when its thread was captured.
type runningG struct {
	addr uint64
	g    g
}

// Detect implements [lang.Detector].
func Detect(p *lang.Process) lang.Runtime {
	var image *symbols.Image
	var version string
	if elfview.Guard(func() { image, version = findImage(p.Space) }) != nil || image == nil {
		return nil
	}
	minor := minorVersion(version)
	if minor < oldestMinor || minor > newestMinor {
		p.Warn(fmt.Sprintf("%s was built with %s, and only Go 1.%d to 1.%d are known: its frames are read as native code, and goroutines are not listed",
			image.Path, version, oldestMinor, newestMinor))
		return nil
	}
	file := func(addr uint64) []byte { return image.Bytes(addr - image.Bias) }
	return &Runtime{
		memory: memory{arch: p.Arch, process: p.Memory, space: p.Space, image: image, file: file},
		target: p, minor: minor, machine: machineOf(p.Arch, minor),
		places: map[uint64]*place{},
	}
}

// findImage returns the program if it is Go, or else a library that is.
func findImage(space *symbols.Space) (*symbols.Image, string) {
	if main := space.Main(); main != nil {
		if version := buildVersion(space, main); version != "" {
			return main, version
		}
	}
	// Opening every library would slow every dump. Go's allocator starts by reserving a large range.
	const reservation, smallestText = 128 << 20, 256 << 10
	if !slices.ContainsFunc(space.Map(), func(m vmem.Mapping) bool {
		return m.Perm&(vmem.Read|vmem.Write) == 0 && m.End-m.Start >= reservation
	}) {
		return nil, ""
	}
	for _, m := range space.Map() {
		if m.Perm&vmem.Exec == 0 || m.Path == "" || m.End-m.Start < smallestText {
			continue
		}
		if image := space.Find(m.Start); image != nil {
			if version := buildVersion(space, image); version != "" {
				return image, version
			}
		}
	}
	return nil, ""
}

// load reads the runtime's description of itself, and reports whether it has it.
func (r *Runtime) load() bool {
	if r.layout == nil && r.loads < maxLoads {
		r.loads++
		fault := elfview.Guard(func() {
			if r.module, r.loadError = r.findModule(r.minor); r.loadError == nil {
				r.wrapperID, r.module.table.searching.Warn = wrapperID(r.module.table), r.target.Warn
				r.layout, r.loadError = r.readLayout(r.module)
			}
		})
		if r.loadError = cmp.Or(fault, r.loadError); r.layout == nil && r.loads == maxLoads {
			r.warnUnloaded()
		}
	}
	return r.layout != nil
}

// readFile runs a function that reads the program's mapped file, which may have been cut short since.
func (r *Runtime) readFile(read func()) {
	if err := elfview.Guard(read); err != nil {
		r.target.Warn(fmt.Sprintf("%s: %v", r.image.Path, err))
	}
}

func (r *Runtime) warnUnloaded() {
	r.target.Warn(fmt.Sprintf("%s is Go, but %v: its frames are read as native code, and goroutines are not listed", r.image.Path, r.loadError))
}

// Stepper implements [lang.Runtime].
func (r *Runtime) Stepper() unwind.Stepper { return r }

// Frames implements [lang.Runtime].
func (r *Runtime) Frames(t *lang.Thread) {
	if r.layout == nil && (!slices.ContainsFunc(t.Frames, func(f lang.Frame) bool { return f.Image == r.image }) || !r.load()) {
		return
	}
	r.noteGoroutine(t)
	callee := ""
	for i := range t.Frames {
		f := &t.Frames[i]
		if p, addr := r.placeOf(f.PC, f.Exact); p != nil {
			f.Site = r.site(p, addr, callee)
			callee = p.calls[len(p.calls)-1].function
		} else {
			callee = stack.Native
		}
	}
}

// site names a place, given the function that it has called, if any. Wrappers are left
// out, as Go's own tracebacks leave them out, so the site may have no calls.
func (r *Runtime) site(p *place, addr uint64, callee string) *lang.Site {
	calls, variant := r.callsAt(p, addr), 0
	keepFirst := callee == "" || panics(callee)
	if keepFirst && r.isWrapper(calls[0]) {
		variant = 1
	}
	if p.sites[variant] == nil {
		site := &lang.Site{InFile: true}
		for i, c := range calls {
			if r.target.Plumbing || !r.isWrapper(c) || i == 0 && keepFirst {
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
func (r *Runtime) noteGoroutine(t *lang.Thread) {
	delete(r.onThread, t.TID)
	var on thread
	if r.target.PID == 0 {
		on, _ = r.threadAt(t.Stack, t.Regs.SP())
	} else if addr := r.threads.of(t.TID); addr != 0 {
		on, _ = r.frozenThread(t.Stack, addr)
	}
	current := &on.current
	reached := slices.ContainsFunc(t.Frames, func(f lang.Frame) bool { return current.stack.holds(f.SP) })
	if reached && (!current.parked() || current.status == statusSyscall) {
		r.onThread.Put(t.TID, runningG{on.m.current, *current})
	}
}
