package unwind

import (
	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/regs"
)

// A rule is a row of call frame information boiled down to what changes.
// Instruction analysis gives its answers in the same form.
type rule struct {
	cfa, returnAddress cfi.Rule
	slots              []slot   // registers saved at an offset from the CFA: nearly all
	others             []column // the rest
	keep               uint64   // registers that the frame leaves as they were
	fromSP             bool     // the CFA is the stack pointer plus a constant
	usual              bool     // and the return address is stored in the frame
	// throws marks a function that can end a throw, which saves the result register with all the callee-saved ones.
	throws            bool
	outermost, signal bool
}

type slot struct {
	reg    regs.Reg
	offset int64
}

type column struct {
	reg regs.Reg
	cfi.Rule
}

func compile(row *cfi.Row, arch *regs.Arch) *rule {
	r := &rule{cfa: row.CFA, returnAddress: row.Regs[row.Return], signal: row.Signal}
	r.keep = arch.CalleeSaved | 1<<regs.ThreadPointer
	r.fromSP = r.cfa.Kind == cfi.Value && r.cfa.Base == arch.SP
	r.outermost = r.returnAddress.Kind == cfi.Undefined
	if r.returnAddress.Kind == cfi.Unspecified {
		r.returnAddress = cfi.Rule{Kind: cfi.Value, Base: arch.Link}
	}
	r.usual = r.fromSP && r.returnAddress.Kind == cfi.Stored && r.returnAddress.Base == cfi.FrameAddress
	for i, how := range row.Regs {
		reg := regs.Reg(i)
		if how.Kind == cfi.Unspecified || reg == row.Return {
			continue
		}
		r.keep &^= 1 << reg
		switch {
		case how.Kind == cfi.Undefined:
		case how.Kind == cfi.Value && how.Base == reg && how.Offset == 0 && reg != arch.SP:
			r.keep |= 1 << reg
		case how.Kind == cfi.Stored && how.Base == cfi.FrameAddress && reg != arch.SP:
			r.slots = append(r.slots, slot{reg, how.Offset})
		default:
			r.others = append(r.others, column{reg, how})
		}
	}
	r.throws = (arch.CalleeSaved|1<<arch.Result)&^row.Saved == 0 && !row.Signal
	return r
}

// uncopied remembers why registers are unknown, in case a caller needs one.
type uncopied struct {
	mask uint64
	addr [cfi.Columns]uint64
}

// follow steps by a rule. If it fails, it has changed nothing but the end.
func (w *Walker) follow(r *rule, via Via) Verdict {
	var cfa, pc uint64
	var ok bool
	if r.usual && !w.looseSP {
		cfa = w.frame.SP + uint64(r.cfa.Offset)
		pc, ok = w.memory.word(cfa + uint64(r.returnAddress.Offset))
	}
	if !ok {
		cfa, ok = w.frameAddress(r)
		if !ok {
			return ended
		}
		pc, ok = w.evaluate(&r.returnAddress, cfa)
		if !ok {
			return ended
		}
	}
	var caller *site
	switch {
	case r.signal:
		caller, via = w.siteAt(pc, true), ViaSignal
	case w.site.throw == overwriting:
		caller = w.thrower(pc, cfa)
	default:
		caller = w.callerSite(pc, cfa, false)
	}
	if caller == nil {
		return ended
	}
	sp := cfa
	var others *regs.Set
	if len(r.others) > 0 {
		others = &regs.Set{}
		for i := range r.others {
			if value, ok := w.evaluate(&r.others[i].Rule, cfa); ok {
				others.Put(r.others[i].reg, value)
			} else if r.others[i].reg == w.arch.SP {
				return ended
			}
		}
		if value, ok := others.Get(w.arch.SP); ok {
			sp = value
		}
	}
	backward := sp < w.frame.SP && !r.signal && w.sameMapping(sp, w.frame.SP)
	if backward || !w.visited.add(sp, w.frame.Exact || r.returnAddress.Base != cfi.FrameAddress) {
		return w.stop(BadFrame, sp)
	}

	if !w.site.thunk {
		w.regs.Keep(r.keep)
	}
	w.uncopied.mask &= r.keep
	for _, s := range r.slots {
		addr := cfa + uint64(s.offset)
		if value, ok := w.memory.word(addr); ok {
			w.regs.Put(s.reg, value)
		} else {
			w.uncopied.mask |= 1 << s.reg
			w.uncopied.addr[s.reg] = addr
		}
	}
	for i := range r.others {
		if value, ok := others.Get(r.others[i].reg); ok {
			w.regs.Put(r.others[i].reg, value)
		}
	}
	if w.site.throw == overwriting {
		w.forgetRegisters()
	}
	return w.enter(caller, sp, via)
}

func (w *Walker) frameAddress(r *rule) (uint64, bool) {
	switch {
	case r.cfa.Kind == cfi.ValueExpr:
		w.stop(BadUnwindInfo, w.frame.PC)
		return cfi.Evaluate(r.cfa.Expr, w.arch.WordSize, expressionFrame{w})
	case !r.fromSP:
		return w.evaluate(&r.cfa, 0)
	case !w.looseSP:
		return w.frame.SP + uint64(r.cfa.Offset), true
	}
	// We came by a frame pointer, so this frame's own points to where it saved its caller's.
	for _, s := range r.slots {
		if s.reg == w.arch.FP {
			fp, ok := w.register(w.arch.FP)
			return fp - uint64(s.offset), ok
		}
	}
	w.stop(NoUnwindInfo, w.frame.PC)
	return 0, false
}

// evaluate applies one column's rule. If it cannot, it sets the end.
func (w *Walker) evaluate(how *cfi.Rule, cfa uint64) (value uint64, ok bool) {
	switch how.Kind {
	case cfi.Value, cfi.Stored:
		value, ok = cfa, true
		if how.Base != cfi.FrameAddress {
			value, ok = w.register(how.Base)
		}
		value += uint64(how.Offset)
	default:
		w.stop(BadUnwindInfo, w.frame.PC) // unless the frame gives a better reason
		value, ok = cfi.Evaluate(how.Expr, w.arch.WordSize, expressionFrame{w}, cfa)
	}
	if ok && (how.Kind == cfi.Stored || how.Kind == cfi.StoredExpr) {
		return w.word(value)
	}
	return value, ok
}

// register returns a register that the step cannot do without, or sets the end.
func (w *Walker) register(reg regs.Reg) (uint64, bool) {
	value, ok := w.regs.Get(reg)
	switch {
	case ok:
	case w.uncopied.mask&(1<<reg) != 0:
		w.missing(w.uncopied.addr[reg])
	case reg == regs.None:
		w.stop(BadUnwindInfo, w.frame.PC)
	default:
		w.stop(NeedsRegister, w.frame.PC)
	}
	return value, ok
}

// word reads a word that the step cannot do without, or sets the end.
func (w *Walker) word(addr uint64) (uint64, bool) {
	value, ok := w.memory.word(addr)
	if !ok {
		w.missing(addr)
	}
	return value, ok
}

// missing ends the walk for lack of addr. A larger copy would help only if it is mapped.
func (w *Walker) missing(addr uint64) {
	mappings := w.space.Map()
	if mappings.Find(addr) == nil && mappings.Find(w.frame.SP) != nil {
		w.stop(BadFrame, addr)
	} else {
		w.stop(NotCopied, addr)
	}
}

// expressionFrame is the current frame as a DWARF expression sees it.
type expressionFrame struct{ w *Walker }

func (f expressionFrame) Register(reg regs.Reg) (uint64, bool) { return f.w.register(reg) }

func (f expressionFrame) Load(addr uint64, size int) (uint64, bool) {
	value, ok := f.w.memory.load(addr, size)
	if !ok {
		f.w.missing(addr)
	}
	return value, ok
}
