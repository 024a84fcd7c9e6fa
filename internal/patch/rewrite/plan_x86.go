package rewrite

import (
	"bytes"
	"errors"
	"slices"
)

// The sizes of x86's jumps, and the reach of the short one.
const longJump, shortJump, shortReach = 5, 2, 127

// around is how far from an instruction a short branch may be that leads into its region or its hop.
const around = 2*shortReach + 64

// A planner looks for regions near one instruction.
type planner struct {
	*Code
	Limits
	f     *function
	near  map[uint64]bool
	alone bool // only single instructions may move
	calls bool // a region may end in a call, which costs a mispredicted return
}

func (c *Code) planX86(vaddr uint64, limits Limits) (*Plan, error) {
	c.Prepare()
	p := &planner{Code: c, Limits: limits, f: c.functionAt(vaddr)}
	n, decoded := p.f.find(vaddr)
	switch {
	case !decoded:
		return nil, errors.New("its function has an unknown instruction")
	case p.f.instructions[n].dead && !c.distant.has(vaddr):
		return nil, nil
	case isSignalReturn(c.module.Bytes(vaddr)):
		return nil, errors.New("unwinders know it by its instructions")
	case p.f.instructions[n].fixed || p.isEnteredPastLock(&p.f.instructions[n]):
		return nil, errors.New("its instruction must stay in place")
	case limits.Go && p.f.instructions[n].mayFault && p.f.instructions[n].onStack:
		return nil, errFaultInGo
	}
	// The kernel knows a restartable sequence by its addresses.
	if sequences, _ := c.module.Section("__rseq_cs"); sequences != nil && n > 0 {
		return nil, errors.New("it may be in a restartable sequence")
	}
	p.alone, p.near = p.f.opaque, c.shortTargets(p.f, vaddr-min(vaddr, around), vaddr+around)
	for _, p.calls = range []bool{false, true} {
		if r := p.regionAround(n, longJump); r != nil {
			return &Plan{Region: r}, nil
		}
		if r := p.regionAround(n, shortJump); r != nil {
			if plan := p.findHop(r); plan != nil {
				return plan, nil
			}
		}
	}
	return nil, errors.New("there is no room for a jump before the next instruction that is branched to")
}

// isSignalReturn knows x86-64's, and the two of i386.
func isSignalReturn(code []byte) bool {
	all := []string{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", "\xb8\xad\x00\x00\x00\xcd\x80", "\x58\xb8\x77\x00\x00\x00\xcd\x80"}
	return slices.ContainsFunc(all, func(known string) bool { return bytes.HasPrefix(code, []byte(known)) })
}

// regionAround returns the region that has instruction n and room for a jump, and starts the latest.
func (p *planner) regionAround(n int, size uint64) *Region {
	for first := n; first >= 0 && p.f.instructions[n].addr-p.f.instructions[first].addr <= longJump+8; first-- {
		if r := p.region(first, n, size); r != nil && !crossesPage(r.Start, size) {
			return r
		}
	}
	return nil
}

// crossesPage says that one write would not do: the kernel could kill us between the pages.
func crossesPage(start, size uint64) bool { return start/4096 != (start+size-1)/4096 }

// region returns the instructions from first to at least last that take up size bytes, if they can all go.
func (p *planner) region(first, last int, size uint64) *Region {
	all := p.f.instructions
	r := &Region{Start: all[first].addr, End: all[first].addr}
	for n := first; n <= last || r.End-r.Start < size; n++ {
		if n == len(all) || n > first && p.isEntry(&all[n]) {
			return nil
		}
		i := all[n]
		if i.dead && n > first {
			r.End = min(i.end(), r.Start+size)
			continue
		}
		if i.fixed || i.dead || i.isCall() && !p.calls || p.alone && n > first && !i.prologue || p.isEnteredPastLock(&i) {
			return nil
		}
		i.panics = p.Go && i.mayFault
		if i.panics && i.onStack {
			return nil
		}
		r.End, r.moved = i.end(), append(r.moved, i)
	}
	if p.Taken(r.Start, r.End) || p.parking > r.Start && p.parking < r.Start+size {
		return nil
	}
	r.Original = bytes.Clone(p.module.Bytes(r.Start)[:r.End-r.Start])
	return r
}

// isEnteredPastLock is for old C libraries, which jump over a lock prefix.
func (p *planner) isEnteredPastLock(i *instruction) bool {
	return i.bytes[0] == 0xf0 && (!p.f.whole || p.near[i.addr+1] || p.distant.has(i.addr+1))
}

func (p *planner) isEntry(i *instruction) bool {
	return i.entry || p.near[i.addr] || p.distant.has(i.addr) || p.Resumed(i.addr)
}

// findHop looks for five bytes that a short jump from r can reach.
func (p *planner) findHop(r *Region) *Plan {
	if hop := p.hopInPadding(r); hop != 0 {
		return &Plan{Region: r, Hop: hop}
	}
	first, last := p.inReachOf(r)
	for n := first; n < last; n++ {
		if host := p.region(n, n, 2*longJump); host != nil && r.canHop(host.Start, host.End, host.Start+longJump) {
			return &Plan{Region: r, Hop: host.Start + longJump, Host: host}
		}
	}
	for at := r.Start - min(r.Start, shortReach); at < r.Start+shortReach; at++ {
		_, end, bounded := p.bounds(at)
		if !bounded || end <= at {
			continue
		}
		if f := p.functionAt(at); f != p.f && f.whole {
			neighbour := &planner{Code: p.Code, Limits: p.Limits, f: f, near: p.shortTargets(f, r.Start-min(r.Start, around), r.Start+around)}
			if hop := neighbour.hopInPadding(r); hop != 0 {
				return &Plan{Region: r, Hop: hop}
			}
		}
		at = end - 1
	}
	return nil
}

// inReachOf returns the range of the function's instructions that a short jump from r may reach.
func (p *planner) inReachOf(r *Region) (first, last int) {
	from := r.Start + shortJump
	first, _ = p.f.find(from - min(from, shortReach))
	last, _ = p.f.find(from + shortReach - longJump)
	return first, last
}

// canHop reports whether some bytes can be written to hold the region's hop.
func (r *Region) canHop(start, end, hop uint64) bool {
	return (end <= r.Start || start >= r.End) && hop-r.Start-shortJump+shortReach <= 2*shortReach && !crossesPage(start, end-start)
}

// hopInPadding returns zero if the function has none to spare.
func (p *planner) hopInPadding(r *Region) uint64 {
	all := p.f.instructions
	first, last := p.inReachOf(r)
	var run uint64 // where the padding so far begins
	for n := first; n < last; n++ {
		if all[n].dead && p.isEntry(&all[n]) {
			for n < last && all[n].dead { // the rest of it is reached from there
				n++
			}
		}
		if n == last || !all[n].dead {
			run = 0
			continue
		}
		if run == 0 && (n == 0 || all[n-1].dead) {
			continue // its start is out of sight
		}
		if run == 0 {
			run = all[n].addr
		}
		for hop := run; hop+longJump <= all[n].end(); hop++ {
			if r.canHop(hop, hop+longJump, hop) && !p.Taken(hop, hop+longJump) {
				return hop
			}
		}
	}
	return 0
}
