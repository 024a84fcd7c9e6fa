package hotspot

import (
	"math/bits"
	"slices"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
)

// A lookahead runs generated code from where a thread is, on the thread's own registers and stack,
// up to an instruction at which the shape of the frame is known: a return, say.
//
// It follows only the moves that can matter to a frame, so it cannot tell which way a branch goes.
// It need not: every path leads to the same caller. It tries the straight one first.
type lookahead struct {
	vm    *vm
	stack remote.Reader

	regs   regs.Set
	stores []store // that the run has made, in order
	// restoredFP says that the last change to the frame pointer was to load it, as an epilogue does.
	restoredFP bool
	// inst is the instruction at which the run has stopped, which it has not executed.
	inst *flow.Inst
	pc   uint64

	branches []branch
	visited  map[uint64]bool
	fakes    uint64
}

type store struct {
	addr, value uint64
	known       bool
}

// A branch is a path that is yet to be tried.
type branch struct {
	pc         uint64
	regs       regs.Set
	stores     int
	restoredFP bool
}

// fakeSP is where the stack pointer is taken to be after a change that we do not follow. What
// is then pushed can be popped again, but nothing else can be read there.
const fakeSP = 1 << 62

// run reports whether it came to an instruction that stop accepts, within so many.
// It offers stop those that leave the blob too, but follows none of them.
func (a *lookahead) run(b *codeBlob, stack remote.Reader, from *regs.Set, budget int, stop func() bool) bool {
	if a.visited == nil {
		a.visited = map[uint64]bool{}
	}
	clear(a.visited)
	a.stack, a.fakes = stack, 0
	a.branches = append(a.branches[:0], branch{pc: from.PC(), regs: *from})
	for len(a.branches) > 0 {
		last := &a.branches[len(a.branches)-1]
		a.pc, a.regs, a.stores, a.restoredFP = last.pc, last.regs, a.stores[:last.stores], last.restoredFP
		a.branches = a.branches[:len(a.branches)-1]
		for b.holds(a.pc) && !a.visited[a.pc] {
			if budget == 0 {
				return false
			}
			budget--
			a.inst = a.vm.decode(b, a.pc)
			if a.inst == nil {
				break
			}
			if stop() {
				return true
			}
			if !a.advance() {
				break
			}
		}
	}
	return false
}

// advance executes an instruction, and reports whether the path goes on.
func (a *lookahead) advance() bool {
	arch, inst := a.regs.Arch, a.inst
	a.move()
	if inst.Control != flow.Next { // every loop has one such
		a.visited[a.pc] = true
	}
	a.pc += uint64(inst.Len)
	switch {
	case inst.Control == flow.Jump:
		a.pc = inst.Target
	case inst.Ends():
		return false
	case inst.Control == flow.Call:
		a.regs.Keep(arch.CalleeSaved | 1<<arch.SP | 1<<regs.ThreadPointer)
	case isBranch(inst):
		a.branches = append(a.branches, branch{inst.Target, a.regs, len(a.stores), a.restoredFP})
	}
	return true
}

// move makes an instruction's changes to registers and memory.
func (a *lookahead) move() {
	for _, m := range a.inst.Moves {
		base, known := a.regs.Get(m.Base)
		addr := base + uint64(m.Offset)
		if m.Reg == a.regs.Arch.FP && (m.Op == flow.Load || m.Op == flow.Set) {
			a.restoredFP = m.Op == flow.Load
		}
		switch m.Op {
		case flow.Set:
			a.set(m.Reg, addr, known || m.Base == regs.None)
		case flow.Add:
			index, hasIndex := a.regs.Get(m.Index)
			a.set(m.Reg, base+uint64(m.Offset)*index, known && hasIndex)
		case flow.Load:
			value, loaded := a.load(addr)
			// Code that has saved every register restores the frame pointer to what it is, before it takes its frame down.
			if !loaded && m.Reg == a.regs.Arch.FP && addr >= fakeSP && a.regs.Arch.Link != regs.None {
				a.restoredFP = false
				continue
			}
			a.set(m.Reg, value, known && loaded)
		case flow.Store:
			if value, hasValue := a.regs.Get(m.Reg); known {
				a.stores = append(a.stores, store{addr, value, hasValue})
			}
		}
	}
	if sp := a.regs.Arch.SP; a.inst.Clobbers == 1<<sp { // some stubs count on an alignment's changing nothing
		value, known := a.regs.Get(a.vm.machine.alignsSP(a.vm.codeAt(a.pc)))
		a.set(sp, value&^15, known)
		return
	}
	for rest := a.inst.Clobbers; rest != 0; rest &= rest - 1 {
		a.set(regs.Reg(bits.TrailingZeros64(rest)), 0, false)
	}
}

func (a *lookahead) set(reg regs.Reg, value uint64, known bool) {
	switch {
	case known:
		a.regs.Put(reg, value)
	case reg == a.regs.Arch.SP:
		a.fakes++
		a.regs.Put(reg, fakeSP+a.fakes<<32)
	default:
		a.regs.Forget(reg)
	}
}

// load reads the stack as the run has left it.
func (a *lookahead) load(addr uint64) (uint64, bool) {
	for i := len(a.stores) - 1; i >= 0; i-- {
		if s := &a.stores[i]; s.addr == addr {
			return s.value, s.known
		}
	}
	return a.stack.Word(addr)
}

// restoresFP reports whether the instruction loads the frame pointer.
func (a *lookahead) restoresFP() bool {
	return slices.ContainsFunc(a.inst.Moves, func(m flow.Move) bool { return m.Op == flow.Load && m.Reg == a.regs.Arch.FP })
}

// jumpsOut reports whether the instruction is a jump to a fixed place in another blob.
func (a *lookahead) jumpsOut(b *codeBlob) bool {
	if a.inst.Control == flow.IndirectJump && a.regs.Arch == regs.ARM64 {
		before, ok := a.vm.memory.Uint32(a.pc - 8)
		return ok && before&0x9f000000 == 0x90000000 // a far jump is adrp, add, br
	}
	return a.inst.Control == flow.Jump && !b.holds(a.inst.Target)
}

// jumpTarget returns where an indirect jump goes, if that is in a register whose value is known.
func (a *lookahead) jumpTarget() (uint64, bool) {
	code := a.vm.codeAt(a.pc)
	if a.inst.Control != flow.IndirectJump || len(code) < int(a.inst.Len) {
		return 0, false
	}
	return a.regs.Get(a.vm.machine.jumpRegister(code))
}

// returnAddress takes the instruction for a return or a tail call, and gives the caller's pc and sp.
func (a *lookahead) returnAddress() (pc, sp uint64, ok bool) {
	if link := a.regs.Arch.Link; link != regs.None {
		a.move() // a return may be to another register
		pc, ok = a.regs.Get(link)
		return pc, a.regs.SP(), ok
	}
	pc, ok = a.load(a.regs.SP())
	return pc, a.regs.SP() + word, ok
}

// throwingPC takes the instruction for the jump to a caller's exception handler,
// for which the return address has just been popped, or copied from the link register.
func (a *lookahead) throwingPC() (uint64, bool) {
	pc, ok := a.regs.Get(a.vm.machine.throwingPC)
	if !ok || a.inst.Control != flow.IndirectJump {
		return 0, false
	}
	last, _ := a.load(a.regs.SP() - word)
	lastButOne, _ := a.load(a.regs.SP() - 2*word)
	link, _ := a.regs.Get(a.regs.Arch.Link)
	return pc, (pc == last || pc == lastButOne || pc == link) && a.vm.isCallSite(pc)
}
