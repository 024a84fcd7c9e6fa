package flow

// Code that no direct jump reaches is the cases of switches, or the landing pads of
// exceptions. Both begin with the frame as the function's body has it. Assuming so,
// and then checking, spares us the reading of jump tables and exception tables.

// dispatch returns the state in which cases begin, or nil. An indirect jump from an
// empty frame may be a tail call, so it counts only if there is no other kind.
func (r *run) dispatch() *state {
	var framed, empty *state
	for _, s := range r.switches {
		if r.isEmpty(s) {
			empty = merged(empty, s)
		} else {
			framed = merged(framed, s)
		}
	}
	if framed != nil {
		return framed
	}
	return empty
}

// landing returns the state in which landing pads begin, or nil: that after a call with no arguments pushed.
func (r *run) landing(f Extent) (landing *state) {
	if !f.Known {
		return nil // code that catches has call frame information, which bounds its functions
	}
	sp := r.arch.SP
	for _, s := range r.called {
		if landing == nil || s.regs[sp].origin != landing.regs[sp].origin || s.regs[sp] == landing.regs[sp] {
			landing = merged(landing, s)
		} else if s.regs[sp].offset > landing.regs[sp].offset {
			landing = merged(nil, s)
		}
	}
	return landing
}

// merged meets s into a state of the caller's own, which may be nil.
func merged(own, s *state) *state {
	if own == nil {
		first := *s
		return &first
	}
	own.meet(s)
	return own
}

// runWithCases runs a function, then from start each block of it that was not reached.
// It returns nil unless the result bears the assumption out.
func (a *Analyser) runWithCases(f Extent, start *state) *run {
	if start == nil {
		return nil
	}
	r := a.runDirect(f.Entry)
	if r == nil {
		return nil
	}
	sound := r.callsAreSound()
	if f.Known {
		r.exploreCases(a.function(f.Entry), start) // f may be a part that was moved out of line
	}
	last, lastSure := r.exploreCases(f, start)
	if !f.Known && last != lastSure {
		// What follows the last sure case may be another function, one that shows nothing of its frame.
		f.End = lastSure + 1
		r = a.runWithCases(f, start)
		if r != nil {
			r.partial = true
		}
		return r
	}
	// With switches from two different frames, nothing tells which case is whose.
	if all := r.dispatch(); all != nil && !r.isEmpty(all) && all.regs[a.arch.SP] != start.regs[a.arch.SP] {
		return nil
	}
	if a.budget <= 0 || !r.balanced() || sound && !r.callsAreSound() {
		return nil
	}
	return r
}

// cannotBeCalled reports whether a block would break the calling convention if it were called.
func (a *Analyser) cannotBeCalled(block uint64) bool {
	r := a.runDirect(block)
	return r == nil || !r.keepsRegisters()
}

// exploreCases returns the last case, and the last that is surely the function's own.
// Where the function's end is not known, it stops at the next entry.
func (r *run) exploreCases(f Extent, start *state) (last, lastSure uint64) {
	for addr := f.Start; addr < f.End && r.budget > 0; r.budget-- {
		inst := r.decode(addr)
		if inst == nil {
			r.partial = true
			break
		}
		if !r.has(addr) && inst.Control != Padding && inst.Control != Trap {
			if !f.Known && (r.isCalled(addr) || !r.isEmpty(start) && r.isEntry(addr)) {
				break
			}
			if !f.Known && addr-max(lastSure, f.Start) > farBefore {
				break
			}
			signs := len(r.exits) + len(r.called)
			r.frontier, r.joined, last = addr, false, addr
			r.explore(addr, start)
			if r.joined || len(r.exits)+len(r.called) > signs || r.isEmpty(start) || !f.Known && r.cannotBeCalled(addr) {
				lastSure = addr
			}
		}
		addr += uint64(inst.Len)
	}
	return last, lastSure
}
