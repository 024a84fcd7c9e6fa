package engine

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// patches is the state of a space whose probes run inside it.
type patches struct {
	patcher *patch.Patcher // nil if it has only breakpoints
	// refusal is why it has only those, if it was not by choice.
	refusal error
	// patched has its sites by address, and byID in the order of their making. They never change: a new one takes the place.
	patched map[uint64]*site
	byID    []*site
	// mayPreempt says that Go's runtime may have started.
	mayPreempt bool
	// knowsTraps says that we are ready for breakpoints, which a space that is patched is only once it needs one.
	knowsTraps bool
	probesVDSO bool
	// clockAhead is how much later than ours its CLOCK_MONOTONIC is.
	clockAhead time.Duration
	confinement

	threads
}

func wordBytes(value uint64) []byte { return binary.LittleEndian.AppendUint64(nil, value) }

func (s *space) forPatching() patch.Process {
	return patch.Process{Arch: s.arch, Memory: s.process, Writer: s.memory, Mappings: s.process.Mappings}
}

func (e *engine) mayPatch(s *space) bool {
	return e.Policy.patches() && e.needsBreakpoints() && s.process != nil
}

// codeOf returns the analysis of a module, which all its images share.
func (f *finder) codeOf(module *symbols.Module, arch *regs.Arch) *rewrite.Code {
	if f.code[module] == nil {
		f.code[module] = rewrite.NewCode(module, arch)
	}
	return f.code[module]
}

// install puts the handler in a task's space, or records why not.
func (e *engine) install(t *task) {
	s := t.space()
	s.refusal = errors.New("it is a program for " + s.arch.Name)
	if patch.Supports(s.arch) {
		s.refusal = e.mapHandler(e.freeze(s, t))
	}
	switch {
	case s.refusal == nil:
	case e.Policy == PatchOnly:
		e.refuseSpace(t, s.refusal)
	default:
		_ = e.prepareTraps(t) // if that fails, it does so again for each probe
	}
}

func (e *engine) mapHandler(f *frozen) (err error) {
	if err := f.forbidsPatches(); err != nil {
		return err
	}
	f.clockAhead, err = clockAhead(f.process.Dir())
	if err != nil {
		return err
	}
	f.patcher, err = patch.Install(f.forPatching(), f, &e.owner)
	if err != nil {
		return err
	}
	f.patched = map[uint64]*site{}
	e.startReading(f)
	for _, th := range f.threads {
		th.process.onTrap = sigaction{} // it is not followed until there is a breakpoint
	}
	return nil
}

// forbidsPatches returns why the handler may not be safe in a space, or nil.
func (f *frozen) forbidsPatches() error {
	const spareAddresses = 1 << 30
	status, _ := procfs.ReadStatus(f.process.PID())
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Prlimit(f.process.PID(), unix.RLIMIT_AS, nil, &limit)
	highest := ^uint64(0) >> (64 - 8*f.arch.WordSize)
	switch {
	case slices.ContainsFunc(f.threads, func(th *frozenThread) bool { return th.filtered() }):
		return errOwnFilter
	case strings.Contains(status.Field("x86_Thread_features"), "shstk") || asksForShadowStack(f.process.Dir()):
		return errors.New("it has a shadow stack")
	case min(limit.Cur, highest) < uint64(status.Int("VmSize"))<<10+spareAddresses:
		return errors.New("it is near its limit on address space")
	}
	return nil
}

// asksForShadowStack reports whether glibc is told to turn one on, which it does only once the program is loaded.
func asksForShadowStack(proc string) bool {
	environment, _ := os.ReadFile(proc + "/environ")
	for variable := range strings.SplitSeq(string(environment), "\x00") {
		if tunables, ok := strings.CutPrefix(variable, "GLIBC_TUNABLES="); ok {
			return regexp.MustCompile(`[=,]SHSTK|aarch64_gcs=[1-3]`).MatchString(tunables)
		}
	}
	return false
}

// startReading is for a space that has just got a buffer.
func (e *engine) startReading(f *frozen) {
	s := f.space
	s.threads = threads{byLocalID: map[int]*task{}, byPointer: map[uint64][]*task{}}
	for _, th := range f.threads {
		s.notePointer(th.task, th.regs.ThreadPointer())
	}
	s.patcher.Buffer.Seed(rand.Uint32)
	e.chooseClock(s)
	e.reading[s] = true
}

// chooseClock lets the handler call the vDSO, unless a probe would see that.
func (e *engine) chooseClock(s *space) {
	var clock uint64
	for _, i := range s.images {
		for _, name := range []string{"__vdso_clock_gettime", "__kernel_clock_gettime"} {
			if symbol, ok := i.Exported(name); ok && i.Path == "[vdso]" && !s.probesVDSO && len(s.calls) == 0 {
				clock = i.bias + symbol.Addr
			}
		}
	}
	s.patcher.Buffer.SetClock(clock)
}

// startChild gives a forked child a buffer of its own or, failing that, arms it afresh.
func (e *engine) startChild(t *task) {
	s := t.space()
	f := e.freeze(s, t)
	var err error
	s.clockAhead, err = clockAhead(s.process.Dir())
	if err == nil && s.patcher.Start(f, &e.owner) == nil {
		e.startReading(f)
		return
	}
	e.takeOut(s, t)
	fresh, err := e.openSpace(t.PID)
	if err != nil {
		return
	}
	s.close()
	fresh.tasks, t.process.space = s.tasks, fresh
	e.sync(t, whileRunning)
}

// patchSite makes a site, which must be new, the one at its address.
func (e *engine) patchSite(t *task, site *site) error {
	s := t.space()
	switch {
	case site.unsure:
		return errors.New("it may be inside an instruction")
	case site.smallStack:
		return errors.New("a goroutine may have no room on its stack there")
	case !s.isPrivateCode(site.addr):
		return errors.New("its code is shared")
	}
	code := e.codeOf(site.image.Module.Module, s.arch)
	code.Prepare()
	f := e.freeze(s, t)
	if site.image.Path == "[vdso]" {
		s.probesVDSO = true
		e.chooseClock(s)
	}
	start, end := s.extent(site.image)
	err := s.patcher.Add(patch.Request{
		Image: patch.Image{Code: code, Bias: site.image.bias, Start: start, End: end},
		Addr:  site.addr, Site: s.compile(site), Changed: s.hasBreakpointIn, Threads: f, Caller: f,
	})
	if err == nil {
		s.patched[site.addr] = site
	}
	return err
}

// extent returns the addresses that an image spans.
func (s *space) extent(i image) (start, end uint64) {
	start, end, _ = i.Text()
	if found := s.symbols.Find(i.bias + start); found != nil && found.Module == i.Module.Module {
		return found.Start, found.End
	}
	return i.bias + start, i.bias + end
}

func (s *space) hasBreakpointIn(start, end uint64) bool {
	for at := start; at < end; at++ {
		if s.sites[at] != nil {
			return true
		}
	}
	return false
}

// compile numbers a site, and says what the handler is to do for all its reasons together.
func (s *space) compile(site *site) *handler.Site {
	s.byID = append(s.byID, site)
	site.compiled = s.merge(site)
	site.compiled.ID = uint32(len(s.byID))
	return site.compiled
}

func (s *space) merge(site *site) *handler.Site {
	var parts []handler.Site
	for _, b := range site.probes {
		parts = append(parts, b.point.Compile(s.arch, b.bias))
	}
	if site.guard != noGuard {
		parts = append(parts, handler.Site{Flags: handler.Wait, Tests: site.guard.tests(s.arch)})
	}
	if len(site.resolvers) > 0 {
		parts = append(parts, handler.Site{Flags: handler.Wait})
	}
	for i := range parts {
		if s.mayNotFetch && len(parts[i].Reads) > 0 {
			parts[i].Flags, parts[i].Reads = parts[i].Flags|handler.Wait, nil
		}
	}
	if len(site.probes) == 1 && len(parts) == 1 && !site.endsCalls {
		return &parts[0]
	}
	all := &handler.Site{Size: handler.NoReg, Count: handler.NoReg, Freed: handler.NoReg}
	unfiltered := false
	for _, part := range parts {
		all.Flags |= part.Flags &^ (handler.Allocates | handler.Wraps)
		all.Tests, all.Reads = append(all.Tests, part.Tests...), append(all.Reads, part.Reads...)
		unfiltered = unfiltered || len(part.Tests) == 0
		// One stack is taken for all, so it cannot be put off for some.
		if part.Flags&handler.LateStack != 0 {
			all.Flags |= handler.Wait | handler.WaitReturn
		}
	}
	switch {
	case site.endsCalls && len(parts) > 0:
		all.Flags, unfiltered = handler.Return|handler.Wait, true
	case site.endsCalls:
		all.Flags = handler.Return
	case len(parts) == 0:
		all.Tests = []handler.Test{{Low: 1, Mask: 1, Last: true}} // which never holds
	}
	if site.inGo {
		all.Flags |= handler.Go
	}
	const mostTests = 1 << 10
	if unfiltered || len(all.Tests) > mostTests || len(all.Reads) > mostTests {
		all.Tests = nil
	}
	if len(all.Reads) > mostTests {
		all.Flags, all.Reads = all.Flags|handler.Wait, nil
	}
	return all
}
