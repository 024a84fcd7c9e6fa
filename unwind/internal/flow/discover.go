package flow

import (
	"slices"

	"github.com/fpstack/fpstack/unwind/internal/cfi"
)

// How far the search for a function's entry goes around the pc.
const (
	nearBefore = 1 << 10
	farBefore  = 32 << 10
	after      = 2 << 10
)

// fromLikelyEntry describes the frame at pc in code that has no symbols. It tries
// as the entry each block before pc that nothing leads to, nearest first, until
// one behaves as a function does.
func (a *Analyser) fromLikelyEntry(gap Extent, pc uint64, exact bool) (cfi.Row, bool) {
	at := address(pc, exact)
	tried := at + 1
	for _, reach := range [...]uint64{nearBefore, farBefore} {
		start := max(gap.Start, at-min(at, reach))
		for _, entry := range slices.Backward(a.orphans(start, min(gap.End, at+after), start == gap.Start)) {
			if entry >= tried {
				continue
			}
			tried = entry
			r := a.newRun(pc, exact)
			if !r.explore(entry, initialState(a.arch)) {
				return cfi.Row{}, false
			}
			if r.watched == nil && len(r.switches) > 0 && r.balanced() && r.callsAreSound() {
				if r.exploreCases(entry, at+1) && r.watched != nil && r.behaves() && r.caseIsSound() {
					return r.row(true)
				}
			} else if r.watched != nil && r.balanced() && r.behaves() {
				return r.row(r.partial || len(r.switches) > 0)
			}
		}
	}
	return cfi.Row{}, false
}

// behaves reports whether a run has shown that it began with an empty frame. A
// return shows it. So does a call on an aligned stack: a call leaves the stack
// out of alignment, or the return address in a register, and only an entry mends that.
func (r *run) behaves() bool {
	return len(r.exits) > 0 || len(r.calls) > 0 && r.callsAreSound()
}

// caseIsSound guards against taking for a case the next function, one that shows nothing of its frame.
func (r *run) caseIsSound() bool {
	if r.joined || r.isEmpty(r.dispatch()) {
		return true
	}
	for _, states := range [...]map[uint64]*state{r.exits, r.calls} {
		for addr := range states {
			if addr >= r.lastCase {
				return true
			}
		}
	}
	return false
}

// orphans returns the blocks between start and end that no instruction there
// falls or jumps into: entries, and the cases of switches.
func (a *Analyser) orphans(start, end uint64, atBoundary bool) (blocks []uint64) {
	// Decoding from any byte falls into step with the real instructions before long.
	const settled = 64
	targets, unreached := map[uint64]bool{}, atBoundary
	for addr := start + -start%uint64(a.model.MinLen); addr < end && a.budget > 0; a.budget-- {
		inst := a.decode(addr)
		if inst == nil {
			addr, unreached = addr+uint64(a.model.MinLen), false
			continue
		}
		if inst.Control != Padding {
			if unreached && (atBoundary || addr-start >= settled) {
				blocks = append(blocks, addr)
			}
			unreached = ends(inst) || inst.Control == Call && a.afterCall(inst, addr).returns == never
		}
		// An unconditional jump may be a tail call.
		if inst.Control != Call && inst.Control != Jump {
			targets[inst.Target] = true
		}
		addr += uint64(inst.Len)
	}
	return slices.DeleteFunc(blocks, func(addr uint64) bool { return targets[addr] })
}
