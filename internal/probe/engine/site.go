package engine

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/probe"
)

// mostSites bounds the sites of one address space.
const mostSites = 100_000

// A site is an address that is watched, by a patch or by a breakpoint.
type site struct {
	addr  uint64
	image image
	purpose

	patched  bool
	compiled *handler.Site // if it is
	hardware bool
	stepped  bool  // a thread is taken past it, though the processor could go on by itself
	plan     *plan // made at the first hit, by when the code has been relocated
	marker   bool  // it is what a marker points at, and stands for a function that only returns
}

// A purpose is all the reasons for a site, and what they have told us of it.
type purpose struct {
	probes    []binding
	resolvers []binding // the IFUNCs that this is the resolver of, until they are resolved
	guard     guard
	endsCalls bool // a thread here is no longer in any call that its frame has made

	unsure     bool // it may be inside an instruction, where a trap must not go
	inGo       bool
	smallStack bool
}

// A binding is a point in an image.
type binding struct {
	point *probe.Point
	bias  uint64
}

func (site *site) clone() *site {
	c := *site
	c.probes, c.resolvers = slices.Clip(c.probes), slices.Clip(c.resolvers)
	return &c
}

func (site *site) has(p *probe.Probe) bool {
	return slices.ContainsFunc(site.probes, func(b binding) bool { return b.point.Probe == p })
}

// siteOf returns the site at an address, or nil.
func (s *space) siteOf(addr uint64) *site {
	if s.sites[addr] != nil {
		return s.sites[addr]
	}
	return s.patched[addr]
}

func (s *space) newSite(addr uint64) (*site, error) {
	i := slices.IndexFunc(s.images, func(i image) bool { return i.holds(addr) })
	switch {
	case i < 0 || addr%uint64(len(s.isa.Trap)) != 0:
		return nil, fmt.Errorf("%#x is not the address of any module's code", addr)
	case len(s.sites)+len(s.patched) >= mostSites:
		return nil, fmt.Errorf("there are more than %d places", mostSites)
	}
	return &site{addr: addr, image: s.images[i]}, nil
}

// A reason is one more thing that an address is to be watched for.
type reason struct {
	// name is what the user is told has a breakpoint. Without one, it gets none where there are patches.
	name     string
	addr     uint64
	hardware bool // a breakpoint may take a debug register
	edit     func(*site)
}

// attach watches an address, by a patch if it can.
func (e *engine) attach(t *task, why reason) (*site, error) {
	s := t.space()
	if s.sites[why.addr] == nil {
		err := s.refusal
		if s.patcher != nil {
			var site *site
			site, err = e.patch(t, why)
			if err == nil || why.name == "" || s.patched[why.addr] != nil {
				return site, err
			}
		}
		if err := e.fallBack(t, why.name, err); err != nil {
			return nil, err
		}
	}
	site, err := e.siteAt(s, why.addr, why.hardware)
	if err == nil {
		why.edit(site)
	}
	return site, err
}

func (e *engine) patch(t *task, why reason) (site *site, err error) {
	s := t.space()
	if old := s.patched[why.addr]; old != nil {
		site = old.clone()
	} else {
		site, err = s.newSite(why.addr)
	}
	if err != nil {
		return nil, err
	}
	site.patched = true
	why.edit(site)
	return site, e.patchSite(t, site)
}

// count adds some probes at a site to the outcome.
func (e *engine) count(site *site, probes int) {
	switch {
	case site.patched:
		e.Patched += probes
	case site.hardware:
		e.Hardware += probes
	default:
		e.Software += probes
	}
}
