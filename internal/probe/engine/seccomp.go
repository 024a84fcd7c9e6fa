package engine

// A seccomp filter may kill its process for a system call of the handler's, or for one that we inject. So those are
// made only under filters that we have too, as in a container, or that we have read: root can, and anyone
// can while a filter is being installed. Guards tell us of that, whether it is by the C library or not.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

var (
	errFiltered  = errors.New("its seccomp filter might kill it for the call that does so")
	errOwnFilter = errors.New("it has a seccomp filter of its own, which might kill it for the handler's system calls")
)

// filters is what we know of a process's own.
type filters int

const (
	unknownFilters filters = iota
	lenientFilters         // we have seen each installed, and all allow every call of ours
	strictFilters          // one allows only those of a handler that is there already
)

// confinement is what a space that has the handler has to do with filters.
type confinement struct {
	bareCallsDue int  // how many calls a bareGuard has told of, which have yet to be made
	mayNotFetch  bool // a filter forbids the handler to read beyond the stack
}

// filtered reports whether a task has a filter that may forbid some call of ours.
func (t *task) filtered() bool {
	theirs, _ := procfs.ReadStatus(t.TID)
	if theirs.Int("Seccomp") == 0 || t.process.filters == lenientFilters {
		return false
	}
	ours, _ := procfs.ReadStatus(os.Getpid())
	if theirs.Int("Seccomp") == ours.Int("Seccomp") && theirs.Int("Seccomp_filters") <= ours.Int("Seccomp_filters") {
		return t.process.filters == strictFilters // an old kernel does not count them
	}
	all, err := tracee.SeccompFilters(t.TID)
	return err != nil || slices.ContainsFunc(all, func(filter []unix.SockFilter) bool {
		return patch.Allowed(t.space().arch, filter) != patch.AllCalls
	})
}

// confiningCalls returns the numbers of the system calls that can install a filter.
func confiningCalls(arch *regs.Arch) []int {
	seccomp, _ := syscalls.Number(arch, "seccomp")
	prctl, _ := syscalls.Number(arch, "prctl")
	return []int{seccomp, prctl}
}

// filterOf reports whether a system call may confine its thread, and gives the address of its sock_fprog. The strict mode has none.
func filterOf(name string, first, second, third uint64) (program uint64, confines bool) {
	byPrctl := name == "prctl" && int32(first) == unix.PR_SET_SECCOMP
	switch {
	case byPrctl && int32(second) == unix.SECCOMP_MODE_FILTER, name == "seccomp" && int32(first) == unix.SECCOMP_SET_MODE_FILTER:
		return third, third != 0
	case name == "seccomp": // libseccomp gives flags, which must fail, to see whether the call exists
		return 0, int32(first) == unix.SECCOMP_SET_MODE_STRICT && int32(second) == 0
	}
	return 0, byPrctl
}

// readFilter returns nothing if the filter cannot be read.
func (s *space) readFilter(program uint64) []unix.SockFilter {
	length, _ := s.load(program, 2)
	addr, _ := s.load(program+uint64(s.arch.WordSize), s.arch.WordSize)
	filter, raw := make([]unix.SockFilter, length), make([]byte, length*unix.SizeofSockFilter)
	if _, err := s.process.ReadAt(raw, int64(addr)); err != nil {
		return nil
	}
	_, _ = binary.Decode(raw, binary.LittleEndian, filter) // the sizes are equal
	return filter
}

// beforeFilter is for a task that is about to install one. The handler goes, unless that allows its calls.
func (e *engine) beforeFilter(t *task, program uint64) {
	s, p := t.space(), t.process
	if s.patcher == nil {
		return
	}
	allowed := patch.Allowed(s.arch, s.readFilter(program))
	fetches := slices.ContainsFunc(s.byID, func(site *site) bool { return len(site.compiled.Reads) > 0 })
	switch {
	case allowed == patch.AllCalls && p.filters != strictFilters:
		p.filters = lenientFilters
	case allowed&patch.HandlerCalls != 0 && (allowed&patch.FetchCalls != 0 || !fetches):
		p.filters, s.mayNotFetch = strictFilters, s.mayNotFetch || allowed&patch.FetchCalls == 0
	case e.Policy == PatchOnly:
		e.refuseSpace(t, errOwnFilter)
	default:
		e.switchToBreakpoints(t, errOwnFilter)
	}
}

// expectBareCall watches the system calls of a space until that one comes. A goroutine may make it on any thread.
func (e *engine) expectBareCall(t *task) {
	t.space().bareCallsDue++
	e.freeze(t.space(), t)
}

// guardFilters guards the places where an image can install a filter.
func (g *guarding) guardFilters() {
	s, i := g.task.space(), g.image
	g.setFirst(prctlGuard, &s.lacksFilterGuard, "prctl")
	g.setFirst(syscallGuard, &s.lacksFilterGuard, "syscall")
	if i.Main && len(s.images) <= 2 && mayConfineUnseen(i) {
		s.lacksFilterGuard = true
		return
	}
	for _, call := range g.bareCallsIn(i.Module) {
		roomy := !call.InGo || s.isa.GoStackCheck(i.Bytes(call.Function.Addr)) > 0
		_, err := g.attach(g.task, reason{addr: i.bias + call.Addr, edit: func(site *site) {
			site.guard, site.inGo, site.smallStack, site.unsure = bareGuard, call.InGo, !roomy, call.Unsure
		}})
		s.lacksFilterGuard = s.lacksFilterGuard || err != nil
	}
}

// bareCallsIn returns the calls that may install a filter, but for those of the C library and of Go's,
// which are guarded by name or use prctl for something else.
func (f *finder) bareCallsIn(m probe.Module) []rewrite.SystemCall {
	_, isLibc := m.Exported("prctl")
	if _, isLoader := m.Exported("_rtld_global"); (isLibc || isLoader) && !m.Main {
		return nil
	}
	all := f.codeOf(m.Module, m.Arch).SystemCalls(confiningCalls(m.Arch))
	return slices.DeleteFunc(slices.Clone(all), func(call rewrite.SystemCall) bool {
		name := strings.TrimLeft(call.Function.Name, "_")
		if call.InGo {
			return strings.HasPrefix(name, "runtime.") || strings.HasPrefix(name, "syscall.")
		}
		return name == "prctl" || name == "set_vma_name" || strings.HasSuffix(name, "name_np")
	})
}

// mayConfineUnseen is for a static program. It reports whether that has no symbols, and may call prctl or seccomp.
func mayConfineUnseen(i image) bool {
	if _, named := i.Lookup("_start"); named || i.isGo() {
		return false
	}
	start, _, _ := i.Text()
	const toRAX, toRDI = 0xb8, 0xbf
	for _, number := range confiningCalls(i.Arch) {
		for _, move := range []byte{toRAX, toRDI} {
			if i.Arch != regs.AMD64 || bytes.Contains(i.Bytes(start), binary.LittleEndian.AppendUint32([]byte{move}, uint32(number))) {
				return true
			}
		}
	}
	return false
}
