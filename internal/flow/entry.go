package flow

import (
	"iter"
	"slices"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/regs"
)

// fromEntry describes the frame at pc by running its function from the entry.
func (a *Analyser) fromEntry(pc uint64, exact bool) (cfi.Row, bool) {
	return a.rowIn(a.bodiesAround(address(pc, exact)), pc, exact)
}

// rowIn asks the first of some runs that has been to pc.
func (a *Analyser) rowIn(bodies iter.Seq[*run], pc uint64, exact bool) (cfi.Row, bool) {
	for r := range bodies {
		if s := r.stateAt(pc, exact); s != nil {
			return r.row(s, r.intactAt(pc, exact))
		}
	}
	return cfi.Row{}, false
}

// intactAt returns the registers that hold at pc what they do in its state.
func (r *run) intactAt(pc uint64, exact bool) uint64 {
	if exact {
		return ^uint64(0)
	}
	if only := r.target(r.decode(r.before[pc])).only; only != 0 && r.arch.Link == regs.None {
		return ^only
	}
	return r.arch.CalleeSaved
}

// bodiesAround yields the run of the function that holds addr, or of those that may.
func (a *Analyser) bodiesAround(addr uint64) iter.Seq[*run] {
	return func(yield func(*run) bool) {
		f := a.function(addr)
		if f.Known {
			if r := a.body(f); r != nil {
				yield(r)
			}
			return
		}
		for entry := range a.likelyEntries(f, addr) {
			if r := a.body(Extent{Start: entry, End: f.End, Entry: entry}); r != nil && !yield(r) {
				return
			}
		}
	}
}

// body runs a function from its entry, or returns nil.
func (a *Analyser) body(f Extent) *run {
	r, ok := a.bodies[f]
	if ok || f.Entry == 0 {
		return r
	}
	hadBudget := a.budget > maxSteps/2
	r = a.runDirect(f.Entry)
	if r != nil {
		r.partial = r.partial || len(r.switches) > 0
		for _, start := range [...]*state{r.dispatch(), r.landing(f)} {
			if whole := a.runWithCases(f, start); whole != nil {
				r = whole
				break
			}
		}
		a.held += len(r.seen)
	}
	if a.budget > 0 || hadBudget {
		a.bodies[f] = r
	}
	return r
}

// runDirect follows what direct jumps lead to. It returns nil unless entry may be a function's.
func (a *Analyser) runDirect(entry uint64) *run {
	for {
		r := a.newRun()
		if !r.explore(entry, initialState(a.arch)) {
			return nil
		}
		if r.balanced() {
			return r
		}
		if !r.markNoReturnCalls() {
			return nil
		}
	}
}

// markNoReturnCalls looks for calls that run on into a block with another frame, and reports
// whether it found any. The compiler knew that they do not return, whatever they call.
func (r *run) markNoReturnCalls() (found bool) {
	for next, call := range r.before {
		if !r.noReturn[call] && slices.Contains(r.clashes, r.skipPadding(next)) {
			r.noReturn[call], found = true, true
		}
	}
	return found
}

func (r *run) isEmpty(s *state) bool { return s.regs[r.arch.SP] == initialValue(r.arch.SP) }

// balanced reports whether every exit leaves the stack as the entry found it.
func (r *run) balanced() bool {
	for _, s := range r.exits {
		if !r.isEmpty(s) {
			return false
		}
	}
	return true
}

// callsAreSound reports whether the calls to unknown code are made as the ABI demands.
func (r *run) callsAreSound() bool {
	for _, s := range r.calls {
		if !r.mayCall(s) {
			return false
		}
	}
	return true
}

// mayCall reports whether the stack is aligned, and the return address put away.
func (r *run) mayCall(s *state) bool {
	sp := s.regs[r.arch.SP]
	if sp.origin == initialValue(r.arch.SP).origin && (sp.offset >= 0 || (sp.offset-r.pushed())%stackAlignment != 0) {
		return false
	}
	return r.arch.Link == regs.None || slices.ContainsFunc(s.slots, func(p slot) bool { return p.content == r.returnAddress() })
}

// row describes a state of the run. If some paths were not followed, one of them
// may move the stack pointer, and a frame pointer is the safer base.
func (r *run) row(s *state, intact uint64) (row cfi.Row, ok bool) {
	arch := r.arch
	bases := []regs.Reg{arch.SP, arch.FP}
	if saved, _ := s.slot(s.regs[arch.FP]); r.partial && saved == initialValue(arch.FP) {
		bases = bases[1:]
	}
	for reg := range regs.Reg(len(arch.Names)) {
		if reg != arch.SP && reg != arch.PC && intact&(1<<reg) != 0 {
			bases = append(bases, reg)
		}
	}
	cfa := initialValue(arch.SP).plus(r.pushed())
	row.CFA = s.locate(cfa, value{}, bases)
	if row.CFA.Kind == cfi.Undefined {
		return row, false
	}
	for reg := range regs.Reg(len(arch.Names)) {
		if arch.CalleeSaved&(1<<reg) != 0 || reg == arch.Link {
			row.Regs[reg] = s.locate(initialValue(reg), cfa, bases)
		}
	}
	row.Return = arch.Link
	if arch.Link == regs.None {
		row.Return = arch.PC
		row.Regs[arch.PC] = cfi.Rule{Kind: cfi.Stored, Base: cfi.FrameAddress, Offset: -r.pushed()}
		if sp := s.regs[arch.SP]; sp.origin == cfa.origin && sp.offset > 0 { // it has been popped, as in vfork
			row.Regs[arch.PC] = s.locate(r.returnAddress(), cfa, bases)
		}
	}
	return row, row.Regs[row.Return].Kind != cfi.Undefined
}

// locate says where v is, by the first of bases that will do. cfa is unknown while it is itself being located.
func (s *state) locate(v, cfa value, bases []regs.Reg) cfi.Rule {
	if base, offset, ok := s.register(v, bases...); ok && cfa.kind == unknown {
		return cfi.Rule{Kind: cfi.Value, Base: base, Offset: offset}
	}
	// A saved copy comes first: it is there even if the thread's registers are not known.
	for _, p := range s.slots {
		if p.content != v {
			continue
		}
		if p.addr.origin == cfa.origin {
			return cfi.Rule{Kind: cfi.Stored, Base: cfi.FrameAddress, Offset: p.addr.offset - cfa.offset}
		}
		if base, offset, ok := s.register(p.addr, bases...); ok {
			return cfi.Rule{Kind: cfi.Stored, Base: base, Offset: offset}
		}
	}
	if s.regs[v.reg] == v && v.kind == initial {
		return cfi.Rule{Kind: cfi.Value, Base: v.reg}
	}
	if base, offset, ok := s.register(v, bases...); ok {
		return cfi.Rule{Kind: cfi.Value, Base: base, Offset: offset}
	}
	return cfi.Rule{Kind: cfi.Undefined}
}
