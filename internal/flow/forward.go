package flow

import (
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/regs"
)

// ToReturn is Row for code whose entry cannot be found, and which may change: it gives up sooner.
func (a *Analyser) ToReturn(pc uint64, exact bool) (cfi.Row, bool) {
	a.budget = maxSteps / 16
	return a.toReturn(pc, exact)
}

// toReturn describes the frame at pc by running on to the function's returns,
// which must agree.
func (a *Analyser) toReturn(pc uint64, exact bool) (row cfi.Row, found bool) {
	r, s := a.newRun(), initialState(a.arch)
	if !exact {
		if addr, call := a.callBefore(pc); call == nil || !r.call(s, call, addr) {
			return row, false
		}
	}
	if !r.explore(pc, s) {
		return row, false
	}
	for _, addr := range slices.Sorted(maps.Keys(r.exits)) {
		switch exit, ok := a.rowAtExit(r.exits[addr]); {
		case !ok:
		case found && exit.CFA.Base == row.CFA.Base && (exit.CFA.Offset != row.CFA.Offset || exit.CFA.Kind != row.CFA.Kind):
			return row, false
		case !found || exit.CFA.Base == a.arch.SP && row.CFA.Base != a.arch.SP:
			row, found = exit, true
		}
	}
	return row, found
}

// callBefore finds the call that ends at pc, by preference a direct one.
func (a *Analyser) callBefore(pc uint64) (addr uint64, call *Inst) {
	for length := a.model.MinLen; length <= a.model.MaxCallLen; length += a.model.MinLen {
		inst := a.decode(pc - uint64(length))
		if inst != nil && inst.Control == Call && int(inst.Len) == length && (call == nil || call.Target == 0) {
			addr, call = pc-uint64(length), inst
		}
	}
	return addr, call
}

// rowAtExit describes the frame where a run began, from its state at a return.
func (a *Analyser) rowAtExit(s *state) (row cfi.Row, ok bool) {
	arch := a.arch
	sp := s.regs[arch.SP]
	cfa := sp.plus(a.pushed())
	row.CFA = describe(cfa, value{})
	if _, written := s.slot(sp); written || row.CFA.Kind == cfi.Undefined {
		return row, false
	}
	if cfa.kind == loaded && cfa.reg != arch.SP {
		return row, false // a switch to another stack, or a realigned frame that may have yet to store the word
	}
	// No compiler calls out from an empty frame: that call did not return, and we ran on into another function.
	if s.trustedAt.origin == cfa.origin && (cfa.offset-s.trustedAt.offset)%stackAlignment != 0 {
		return row, false
	}
	if cfa.origin == initialValue(arch.SP).origin && sp.offset < 0 {
		return row, false
	}
	for reg := range regs.Reg(len(arch.Names)) {
		if arch.CalleeSaved&(1<<reg) != 0 || reg == arch.Link {
			row.Regs[reg] = describe(s.regs[reg], cfa)
		}
	}
	// A return address below the stack pointer was put there by another function, which we ran on into.
	if link := s.get(arch.Link); link.kind == loaded && link.reg == arch.SP && link.at < 0 {
		return row, false
	}
	// What the run pushed through sp and read back through fp was not there when it began.
	for _, p := range s.slots {
		switch {
		case p.addr.origin == cfa.origin:
		case cfa.kind == loaded:
			return row, false
		case p.content.kind == initial && s.regs[p.content.reg].kind == loaded && p.content.reg != arch.FP:
			row.Regs[p.content.reg] = cfi.Rule{Kind: cfi.Undefined}
		}
	}
	row.Return = arch.Link
	if arch.Link == regs.None {
		row.Return = arch.PC
		row.Regs[arch.PC] = cfi.Rule{Kind: cfi.Stored, Base: cfi.FrameAddress, Offset: -a.pushed()}
	}
	return row, row.Regs[row.Return].Kind != cfi.Undefined
}

// describe turns a value into a rule on the registers where the run began.
func describe(v, cfa value) cfi.Rule {
	switch {
	case v.kind == initial:
		return cfi.Rule{Kind: cfi.Value, Base: v.reg, Offset: v.offset}
	case v.kind != loaded || v.offset != 0:
		return cfi.Rule{Kind: cfi.Undefined}
	case cfa.kind == initial && cfa.reg == v.reg:
		return cfi.Rule{Kind: cfi.Stored, Base: cfi.FrameAddress, Offset: int64(v.at) - cfa.offset}
	}
	return cfi.Rule{Kind: cfi.Stored, Base: v.reg, Offset: int64(v.at)}
}

// Frameless describes the frame at pc in code that keeps frame pointers, if the
// function has yet to set up its own or has already taken it down. It looks
// only a little way ahead, and at nothing but code, so it suits generated code.
func Frameless(model *Model, code func(addr uint64) []byte, pc uint64) (cfi.Row, bool) {
	const maxLength = 48
	a := &Analyser{model: model, arch: model.Arch}
	s, arch := initialState(a.arch), a.arch
	for range maxLength {
		inst, ok := model.Decode(code(pc), pc)
		if !ok || inst.Control == Call || inst.Control == IndirectJump || inst.Control == Trap {
			break
		}
		a.execute(s, &inst, pc)
		fp := s.regs[arch.FP]
		if fp.origin == initialValue(arch.SP).origin {
			// The frame is set up here. Take it down again, as its epilogue would.
			word, record := int64(arch.WordSize), fp.plus(model.RecordAt)
			s.regs[arch.FP] = s.load(record)
			if arch.Link != regs.None {
				s.regs[arch.Link] = s.load(record.plus(word))
			}
			s.regs[arch.SP] = record.plus(2*word - a.pushed())
			return a.rowAtExit(s)
		}
		pc += uint64(inst.Len)
		switch inst.Control {
		case Jump:
			pc = inst.Target
		case Return:
			row, ok := a.rowAtExit(s)
			return row, ok && row.CFA.Base == arch.SP
		}
	}
	return cfi.Row{}, false
}
