package flow

import (
	"math/bits"

	"github.com/fpstack/fpstack/regs"
)

// A run follows code from one instruction, on symbolic values, until nothing changes.
type run struct {
	*Analyser
	blocks map[uint64]*state // at each address that something jumps to
	queue  []uint64
	seen   map[uint64]uint64 // the block of each instruction
	cases  map[uint64]uint64 // the case from which each block was first reached, if any
	before map[uint64]uint64 // the call before each return address

	exits    map[uint64]*state // at returns and sure tail calls: the frame is empty
	switches map[uint64]*state // at other indirect jumps
	calls    map[uint64]*state // at calls that we cannot see return
	called   map[uint64]*state // after every call
	clashes  []uint64          // where paths met with frames of different sizes
	frontier uint64            // the last address that was taken for a case of a switch
	joined   bool              // the run has come from there to code that it had been through
	partial  bool              // some path was not followed
	deadEnd  bool              // some path ends in a trap, or in a call that never returns
}

func (a *Analyser) newRun() *run {
	return &run{
		Analyser: a, blocks: map[uint64]*state{}, seen: map[uint64]uint64{}, before: map[uint64]uint64{}, cases: map[uint64]uint64{},
		exits: map[uint64]*state{}, switches: map[uint64]*state{}, calls: map[uint64]*state{}, called: map[uint64]*state{},
	}
}

// explore follows every path from addr, and reports whether the budget lasted.
func (r *run) explore(addr uint64, s *state) bool {
	r.reach(addr, s)
	for len(r.queue) > 0 && r.budget > 0 {
		r.followNext()
	}
	return r.budget > 0
}

func (r *run) followNext() {
	block := r.queue[0]
	r.queue = r.queue[1:]
	r.followBlock(block, nowhere)
}

// nowhere is the address of no instruction.
const nowhere = ^uint64(0)

func (r *run) has(addr uint64) bool {
	_, ok := r.seen[addr]
	return ok
}

// stateAt returns what holds at pc once the run is over, or nil if it has not
// been there. For a return address, that is the state at its call.
func (r *run) stateAt(pc uint64, exact bool) *state {
	if !exact {
		pc, exact = r.before[pc]
		if !exact {
			return nil
		}
	}
	if !r.has(pc) {
		return nil
	}
	return r.followBlock(r.seen[pc], pc)
}

func (r *run) reach(addr uint64, s *state) {
	if block, ok := r.seen[addr]; ok && r.blocks[addr] == nil {
		r.queue = append(r.queue, block) // it now ends sooner, and must hand on its state
		r.cases[addr] = r.cases[block]
	} else if r.blocks[addr] == nil && r.frontier != 0 {
		r.cases[addr] = r.frontier
	}
	if known := r.blocks[addr]; known != nil {
		if a, b := known.regs[r.arch.SP], s.regs[r.arch.SP]; a.origin == b.origin && a.offset != b.offset {
			r.clashes = append(r.clashes, addr)
		}
	}
	if note(r.blocks, addr, s) {
		r.queue = append(r.queue, addr)
	}
}

// note meets s into the state at addr, and reports whether that is new or has changed.
func note(states map[uint64]*state, addr uint64, s *state) bool {
	if known := states[addr]; known != nil {
		return known.meet(s)
	}
	own := *s
	states[addr] = &own
	return true
}

// followBlock runs a block to its end; or, if it holds until, returns the state there.
func (r *run) followBlock(block, until uint64) *state {
	var previous *Inst
	s := *r.blocks[block]
	for addr := block; r.budget > 0; r.budget-- {
		if addr == until {
			found := s
			return &found
		}
		r.seen[addr] = block
		inst := r.decode(addr)
		if inst == nil {
			r.partial = true
			break
		}
		r.execute(&s, inst, addr)
		if !r.transfer(&s, inst, addr, previous) {
			break
		}
		addr, previous = addr+uint64(inst.Len), inst
		if r.blocks[addr] != nil {
			r.join(addr, &s)
			break
		}
	}
	return nil
}

// transfer follows an instruction's jump or call, and reports whether the next instruction comes after it.
func (r *run) transfer(s *state, inst *Inst, addr uint64, previous *Inst) bool {
	switch inst.Control {
	case Branch, BranchIfEqual, BranchIfNotEqual:
		taken := *s
		switch inst.Control {
		case BranchIfEqual:
			r.equate(&taken, previous)
		case BranchIfNotEqual:
			r.equate(s, previous)
		}
		r.jump(addr, inst.Target, &taken)
	case Jump:
		r.jump(addr, inst.Target, s)
	case IndirectJump:
		word, isStub := r.stub(addr)
		if !isStub && inst.Through == 0 {
			note(r.switches, addr, s)
			break
		}
		// The resolver of lazy binding removes the two words that the PLT has pushed for it.
		if size := uint64(r.arch.WordSize); word == r.code.GOT()+2*size {
			s.regs[r.arch.SP] = s.regs[r.arch.SP].plus(int64(2 * size))
		}
		note(r.exits, addr, s)
	case Return:
		note(r.exits, addr, s)
	case Trap:
		r.deadEnd = true
	case Call:
		return r.call(s, inst, addr)
	}
	return !inst.Ends()
}

func (r *run) jump(from, to uint64, s *state) {
	switch f := r.function(from); {
	case f.Known && to == f.End && !r.isEmpty(s): // how clang writes "unreachable" without optimisation
		r.deadEnd = true
	case r.skipPadding(to) != to && r.isCalled(r.skipPadding(to)): // and GCC: the padding before the next function
		r.deadEnd = true
	case r.isTailCall(from, to):
		note(r.exits, from, s)
	default:
		r.join(to, s)
	}
}

func (r *run) join(addr uint64, s *state) {
	r.joined = r.joined || r.has(addr) && r.cases[r.seen[addr]] != r.frontier
	r.reach(addr, s)
}

// call applies the call at addr, and reports whether it returns.
func (r *run) call(s *state, inst *Inst, addr uint64) bool {
	callee := r.afterCall(inst, addr)
	sp := s.regs[r.arch.SP]
	r.before[addr+uint64(inst.Len)] = addr
	if callee.returns != surely {
		note(r.calls, addr, s)
	}
	changed := ^(r.arch.CalleeSaved | 1<<r.arch.SP)
	if callee.only != 0 && r.arch.Link == regs.None {
		changed = callee.only
	} else {
		s.trustedAt = sp
	}
	r.clobber(s, changed, addr)
	s.dropSlots(func(old slot) bool { return old.addr.origin == sp.origin && old.addr.offset < sp.offset })
	note(r.called, addr, s)
	s.regs[r.arch.SP] = sp.plus(int64(callee.pops))
	r.deadEnd = r.deadEnd || callee.returns == never
	return callee.returns != never
}

func (a *Analyser) execute(s *state, inst *Inst, addr uint64) {
	sp := a.arch.SP
	for _, m := range inst.Moves {
		at := s.get(m.Base).plus(m.Offset)
		if m.Op == Add {
			if index := s.get(m.Index); index.kind == constant {
				at = s.get(m.Base).plus(m.Offset * index.offset)
			} else {
				at = value{}
			}
		}
		switch m.Op {
		case Set, Add:
			if old := s.regs[sp]; m.Reg == sp && at.origin == old.origin && at.offset > old.offset {
				// Words that are popped are done with, unlike those that a leaf keeps below sp.
				s.dropSlots(func(p slot) bool {
					return p.addr.origin == at.origin && old.offset <= p.addr.offset && p.addr.offset < at.offset
				})
			}
			s.regs[m.Reg] = at
		case Load:
			s.regs[m.Reg] = s.load(at)
		case Store:
			content := s.get(m.Reg)
			onStack := m.Base == sp || m.Base == a.arch.FP || at.origin == s.regs[sp].origin
			s.store(at, content, onStack && a.matters(content) || content == a.returnAddress())
		}
		if m.Reg == sp && s.regs[sp].kind == unknown {
			a.clobber(s, 1<<sp, addr)
		}
	}
	a.clobber(s, inst.Clobbers, addr)
}

// matters reports whether a value could be a part of a frame's description.
func (a *Analyser) matters(v value) bool {
	if v.kind == initial && v.reg != a.arch.SP {
		return v.offset == 0 && (a.arch.CalleeSaved&(1<<v.reg) != 0 || v.reg == a.arch.Link)
	}
	// A register that has been restored may be saved again, by the function of a tail call.
	restored := v.kind == loaded && v.offset == 0 && (v.reg == a.arch.SP || v.reg == a.arch.FP)
	return v.kind == initial || v.kind == moved || restored
}

func (a *Analyser) clobber(s *state, mask, addr uint64) {
	mask &= 1<<len(s.regs) - 1
	for ; mask != 0; mask &= mask - 1 {
		reg := regs.Reg(bits.TrailingZeros64(mask))
		s.regs[reg] = (value{})
		if reg == a.arch.SP {
			s.regs[reg].origin = origin{kind: moved, at: int32(addr)}
		}
	}
}

// equate uses a comparison that has come out equal. It recovers the stack pointer
// after the loop that probes each page of a large frame.
func (a *Analyser) equate(s *state, compare *Inst) {
	if compare == nil || len(compare.Moves) != 1 || compare.Moves[0].Op != Compare {
		return
	}
	sp, other := compare.Moves[0].Reg, compare.Moves[0].Base
	if other == a.arch.SP {
		sp, other = other, sp
	}
	if sp == a.arch.SP {
		s.regs[sp] = s.regs[other]
	}
}
