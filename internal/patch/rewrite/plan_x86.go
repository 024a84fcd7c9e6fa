package rewrite

import (
	"bytes"
	"errors"
)

// The sizes of x86's jumps, and the reach of the short one.
const longJump, shortJump, shortReach = 5, 2, 127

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
	const signalReturn = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
	c.Prepare()
	p := &planner{Code: c, Limits: limits, f: c.functionAt(vaddr)}
	n, decoded := p.f.find(vaddr)
	switch {
	case !decoded:
		return nil, errors.New("its function has an unknown instruction")
	case p.f.instructions[n].dead && !c.distant.has(vaddr):
		return nil, nil
	case bytes.HasPrefix(c.module.Bytes(vaddr), []byte(signalReturn)):
		return nil, errors.New("unwinders know it by its instructions")
	case p.f.instructions[n].fixed:
		return nil, errors.New("its instruction must stay in place")
	case limits.NoFaults && p.f.instructions[n].mayFault:
		return nil, errors.New("its instruction may fault, which Go must see in place")
	}
	// The kernel knows a restartable sequence by its addresses.
	if sequences, _ := c.module.Section("__rseq_cs"); sequences != nil && n > 0 {
		return nil, errors.New("it may be in a restartable sequence")
	}
	const around = 2*shortReach + 64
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
		if i.fixed || i.dead || i.isCall() && !p.calls || i.mayFault && p.NoFaults || p.alone && n > first {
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

func (p *planner) isEntry(i *instruction) bool {
	return i.entry || p.near[i.addr] || p.distant.has(i.addr) || p.Resumed(i.addr)
}

// findHop looks for five bytes that a short jump from r can reach.
func (p *planner) findHop(r *Region) *Plan {
	all, from := p.f.instructions, r.Start+shortJump
	first, _ := p.f.find(from - min(from, shortReach))
	last, _ := p.f.find(from + shortReach - longJump)
	usable := func(start, end, hop uint64) bool {
		return (end <= r.Start || start >= r.End) && hop-from+shortReach <= 2*shortReach && !crossesPage(start, end-start)
	}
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
			if usable(hop, hop+longJump, hop) && !p.Taken(hop, hop+longJump) {
				return &Plan{Region: r, Hop: hop}
			}
		}
	}
	for n := first; n < last; n++ {
		if host := p.region(n, n, 2*longJump); host != nil && usable(host.Start, host.End, host.Start+longJump) {
			return &Plan{Region: r, Hop: host.Start + longJump, Host: host}
		}
	}
	return nil
}
