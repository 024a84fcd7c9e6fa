package engine

import (
	"os"
	"slices"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/procfs"
)

// An IFUNC's symbol is a resolver, which returns the function that suits the CPU.
// If the loader has yet to call it, we see what it returns; otherwise we call it ourselves.

// A resolution is a call of a resolver that a thread is in.
type resolution struct {
	resolver uint64
	returns  uint64
}

// resolve follows a thread into a resolver and out of it.
func (e *engine) resolve(st *stop, at *site) {
	s := st.space()
	if !e.arming || s.disarmed {
		return
	}
	if last := len(st.resolving) - 1; last >= 0 && st.resolving[last].returns == at.addr {
		function, _ := st.regs.Get(s.arch.Result)
		if resolver := s.sites[st.resolving[last].resolver]; resolver != nil {
			for _, b := range resolver.resolvers {
				t := st.task
				e.later(t, func() { e.note(b.point, e.arm(t, b, function, s.tasks == 1)) })
			}
			resolver.resolvers = nil
		}
		st.resolving = st.resolving[:last]
	}
	if len(at.resolvers) == 0 {
		return
	}
	if s.patcher != nil {
		e.resolveInPlace(st.task, at)
		return
	}
	caller := st.regs.Set
	returns, _ := isa.Return(&caller, st)
	if _, err := e.siteAt(s, returns, e.Policy == HardwareOnly && s.tasks == 1); err != nil {
		for _, b := range at.resolvers {
			e.note(b.point, err)
		}
		return
	}
	st.resolving = append(st.resolving, resolution{at.addr, returns})
}

// resolveInPlace is for a task that is about to run a resolver, which we can therefore call too.
func (e *engine) resolveInPlace(t *task, at *site) {
	s := t.space()
	if len(at.resolvers) == 0 {
		return
	}
	e.later(t, func() {
		now := s.siteOf(at.addr)
		if now == nil || len(now.resolvers) == 0 || s.patcher == nil || !e.arming {
			return
		}
		waiting := now.resolvers
		_, _ = e.attach(t, reason{addr: at.addr, edit: func(site *site) { site.resolvers = nil }})
		if c, trapped := s.changes[at.addr]; trapped && len(now.probes) == 0 {
			s.restore(at.addr, c)
		}
		function, err := e.callResolver(t, at.addr)
		for _, b := range waiting {
			if err == nil {
				e.note(b.point, e.arm(t, b, function, s.tasks == 1))
			} else {
				e.note(b.point, err)
			}
		}
	})
}

func (e *engine) callResolver(t *task, resolver uint64) (function uint64, err error) {
	s := t.space()
	s.patcher.WhileOff(func() { function, err = e.freeze(s, t).call(resolver, t.hardwareFeatures()) })
	return function, err
}

// callResolvers returns the functions that the IFUNCs among the bindings stand for.
func (e *engine) callResolvers(t *task, bindings []binding) map[binding]uint64 {
	if t.Kept == nil || !slices.ContainsFunc(bindings, func(b binding) bool { return b.point.Indirect }) {
		return nil
	}
	resolved, features := map[binding]uint64{}, t.hardwareFeatures()
	if t.space().patcher != nil {
		for _, b := range bindings {
			if b.point.Indirect {
				resolved[b], _ = e.callResolver(t, b.bias+b.point.Addr)
			}
		}
		return resolved
	}
	_ = e.inject(t, func(st *stop) error {
		for _, b := range bindings {
			// One that fails has not been relocated yet, so the loader's call is still to come.
			if b.point.Indirect {
				if function, err := st.call(b.bias+b.point.Addr, features); err == nil {
					resolved[b] = function
				}
			}
		}
		return nil
	})
	return resolved
}

// hardwareFeatures returns AT_HWCAP, which resolvers on some machines take as their argument.
func (t *task) hardwareFeatures() uint64 {
	const hwcap = 16
	arch := t.space().arch
	vector, _ := os.ReadFile(procfs.Path(t.TID) + "/auxv")
	for ; len(vector) >= 2*arch.WordSize; vector = vector[2*arch.WordSize:] {
		if arch.Word(vector) == hwcap {
			return arch.Word(vector[arch.WordSize:])
		}
	}
	return 0
}
