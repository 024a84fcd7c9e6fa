package flow

import (
	"slices"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind/internal/cfi"
)

// fromEntry describes the frame at pc by running its function from the entry.
func (a *Analyser) fromEntry(f Extent, pc uint64, exact bool) (cfi.Row, bool) {
	r := a.newRun(pc, exact)
	if !r.explore(f.Entry, initialState(a.arch)) || !r.balanced() {
		return cfi.Row{}, false
	}
	if len(r.switches) == 0 {
		return r.row(r.partial)
	}
	direct, ok := r.row(true)
	if whole := a.function(f.Entry); r.exploreCases(whole.Start, whole.End) && r.exploreCases(f.Start, f.End) {
		return r.row(r.partial)
	}
	return direct, ok
}

// exploreCases runs the code between start and end that no direct jump reaches.
// It takes that to be the cases of the function's switches, which spares reading
// their tables, and reports whether the result bears that out.
func (r *run) exploreCases(start, end uint64) bool {
	direct := len(r.calls)
	for addr := start; addr < end; {
		inst := r.decode(addr)
		if r.budget--; inst == nil || r.budget <= 0 {
			return false
		}
		if !r.seen[addr] && inst.Control != Padding && inst.Control != Trap {
			r.joined, r.lastCase = false, addr
			if !r.explore(addr, r.dispatch()) {
				return false
			}
		}
		addr += uint64(inst.Len)
	}
	return r.balanced() && (len(r.calls) == direct || r.callsAreSound())
}

// dispatch returns the state in which cases begin. An indirect jump from an empty
// frame may be a tail call, so it counts only if there is no other kind.
func (r *run) dispatch() *state {
	var framed, empty *state
	for _, s := range r.switches {
		into := &framed
		if r.isEmpty(s) {
			into = &empty
		}
		if *into == nil {
			own := *s
			*into = &own
		}
		(*into).meet(s)
	}
	if framed != nil {
		return framed
	}
	return empty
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

// callsAreSound reports whether the calls to unknown code are made as the ABI
// demands: on an aligned stack, with the return address put away.
func (r *run) callsAreSound() bool {
	for _, s := range r.calls {
		sp := s.regs[r.arch.SP]
		if sp.origin == initialValue(r.arch.SP).origin && (sp.offset >= 0 || (sp.offset-r.pushed())%stackAlignment != 0) {
			return false
		}
		if r.arch.Link != regs.None && !slices.ContainsFunc(s.slots, func(p slot) bool { return p.content == initialValue(r.arch.Link) }) {
			return false
		}
	}
	return true
}

// row describes the watched state. If some paths were not followed, one of them
// may move the stack pointer, and a frame pointer is the safer base.
func (r *run) row(partial bool) (row cfi.Row, ok bool) {
	s, arch := r.watched, r.arch
	if s == nil {
		return row, false
	}
	bases := []regs.Reg{arch.SP, arch.FP}
	if saved, _ := s.slot(s.regs[arch.FP]); partial && saved == initialValue(arch.FP) {
		bases = bases[1:]
	}
	cfa := initialValue(arch.SP).plus(r.pushed())
	if row.CFA = r.locate(cfa, value{}, bases); row.CFA.Kind == cfi.Undefined {
		return row, false
	}
	for reg := range regs.Reg(len(arch.Names)) {
		if arch.CalleeSaved&(1<<reg) != 0 || reg == arch.Link {
			row.Regs[reg] = r.locate(initialValue(reg), cfa, bases)
		}
	}
	if row.Return = arch.Link; arch.Link == regs.None {
		row.Return = arch.PC
		row.Regs[arch.PC] = cfi.Rule{Kind: cfi.Stored, Base: cfi.FrameAddress, Offset: -r.pushed()}
	}
	sp := s.regs[arch.SP]
	overdrawn := sp.origin == cfa.origin && sp.offset > 0 // the return address has been popped
	return row, row.Regs[row.Return].Kind != cfi.Undefined && !overdrawn
}

// locate says where v is in the watched state. cfa is unknown while it is itself being located.
func (r *run) locate(v, cfa value, bases []regs.Reg) cfi.Rule {
	s := r.watched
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
	if base, offset, ok := s.register(v, v.reg); ok {
		return cfi.Rule{Kind: cfi.Value, Base: base, Offset: offset}
	}
	for reg := range regs.Reg(len(r.arch.Names)) {
		if base, offset, ok := s.register(v, reg); ok && (r.exact || r.arch.CalleeSaved&(1<<reg) != 0) {
			return cfi.Rule{Kind: cfi.Value, Base: base, Offset: offset}
		}
	}
	return cfi.Rule{Kind: cfi.Undefined}
}
