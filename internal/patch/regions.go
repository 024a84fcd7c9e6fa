package patch

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
)

// An Image is a module's code at its place in the process.
type Image struct {
	Code       *rewrite.Code
	Bias       uint64
	Start, End uint64 // of all that it has mapped
}

// Threads is the threads of the process, all of which are stopped.
type Threads interface {
	// Resumed reports whether some thread may go on at an address, and cannot be moved: as after a signal handler.
	Resumed(addr uint64) bool
	// Move puts the threads that are at some addresses at others.
	Move(to map[uint64]uint64)
}

// A Request asks for a call of the handler at an address.
type Request struct {
	Image Image
	Addr  uint64
	Site  *handler.Site
	// Changed reports whether someone else has a breakpoint in a range.
	Changed func(start, end uint64) bool
	Threads Threads
	Caller  Caller
}

// A region is some instructions that have moved. It is shared with forked children, and so never changes.
type region struct {
	*rewrite.Region
	image Image
	hop   uint64 // where its long jump is, if that is not at its start
	sites map[uint64]placed
}

// placed is a site, under the address that it was asked for at.
type placed struct {
	addr uint64
	site *handler.Site
}

func (r *region) start() uint64 { return r.image.Bias + r.Start }

// A call is a call of the handler in a trampoline.
type call struct {
	at       uint64
	addr     uint64 // that the site was asked for at
	original uint64 // the instruction that it comes before; zero in a marker
	// restartable says that a thread can be put at original, to come here again.
	restartable bool
}

// Add makes the handler run at an address, in place of any site that was there.
func (p *Patcher) Add(req Request) error {
	image := req.Image
	addr := image.Bias + image.Code.SkipLandingPad(req.Addr-image.Bias)
	if old := p.regions[addr]; old != nil {
		if !old.Has(addr - image.Bias) {
			return nil // it is padding, where no thread comes
		}
		if other, has := old.sites[addr]; has && other.addr != req.Addr {
			return errors.New("another patch is in its way")
		}
		r := *old
		r.sites = maps.Clone(r.sites)
		r.sites[addr] = placed{req.Addr, req.Site}
		return p.divert(&r, &req)
	}
	plan, err := image.Code.Plan(addr-image.Bias, rewrite.Limits{
		Taken: func(start, end uint64) bool {
			return p.Covers(image.Bias+start, image.Bias+end) || req.Changed(image.Bias+start, image.Bias+end)
		},
		Resumed: func(vaddr uint64) bool { return req.Threads.Resumed(image.Bias + vaddr) },
		Go:      req.Site.Flags&handler.Go != 0,
	})
	if plan == nil {
		return err
	}
	for _, r := range []*rewrite.Region{plan.Host, plan.Region} {
		if r != nil && !p.holds(image.Bias+r.Start, r.Original) {
			return errors.New("its code is not as in its file")
		}
	}
	if plan.Host != nil {
		if err := p.divert(&region{Region: plan.Host, image: image, sites: map[uint64]placed{}}, &req); err != nil {
			return err
		}
	}
	r := &region{Region: plan.Region, image: image, sites: map[uint64]placed{addr: {req.Addr, req.Site}}}
	if plan.Hop != 0 {
		r.hop = image.Bias + plan.Hop
	}
	return p.divert(r, &req)
}

// Covers reports whether any byte of a range belongs to a patch.
func (p *Patcher) Covers(start, end uint64) bool {
	for at := start; at < end; at++ {
		if p.regions[at] != nil {
			return true
		}
	}
	return false
}

// divert writes a region's trampoline, and then the jumps to it. An earlier trampoline stays, as a thread may be in it.
func (p *Patcher) divert(r *region, req *Request) error {
	a, err := p.areaFor(r.image.Start, r.image.End, req.Caller)
	if err != nil {
		return err
	}
	calls := map[uint64]rewrite.Call{}
	for addr, s := range r.sites {
		calls[addr], err = p.encode(s.site, a)
		if err != nil {
			return err
		}
	}
	t, err := rewrite.NewTrampoline(p.Arch, r.Region, r.image.Bias, a.next, calls)
	if err != nil {
		return err
	}
	from := cmp.Or(r.hop, r.start())
	jump, err := rewrite.Jump(p.Arch, from, t.Addr)
	if err == nil {
		err = p.place(t, a)
	}
	if err != nil {
		return err
	}
	for addr, at := range t.Calls {
		// Go's scheduler may move a goroutine that it finds in its own code, and then we would not know it again.
		restartable := addr == r.start() && r.sites[addr].site.Flags&handler.Go == 0
		p.noteCall(calls[addr].Site, &call{at: at, addr: r.sites[addr].addr, original: addr, restartable: restartable})
	}
	req.Threads.Move(movesInto(r, t))
	if err := p.change(from, jump, r.hop != 0); err != nil {
		return err
	}
	if r.hop != 0 {
		err = p.change(r.start(), rewrite.ShortJump(r.start(), r.hop), false)
	}
	p.claim(r, uint64(len(jump)))
	return err
}

func (p *Patcher) noteCall(site uint32, c *call) { p.calls[site], p.callAt[c.at] = c, c }

// movesInto returns where a thread must go that is at one of a region's later instructions.
func movesInto(r *region, t *rewrite.Trampoline) map[uint64]uint64 {
	to := map[uint64]uint64{}
	for _, step := range slices.Backward(t.Steps) {
		if !step.Pushed && step.Original != r.start() && r.Has(step.Original-r.image.Bias) {
			to[step.Original] = step.At
			if at, probed := t.Calls[step.Original]; probed {
				to[step.Original] = at
			}
		}
	}
	return to
}

func (p *Patcher) claim(r *region, jumpSize uint64) {
	for at := r.start(); at < r.image.Bias+r.End; at++ {
		p.regions[at] = r
	}
	for at := r.hop; r.hop != 0 && at < r.hop+jumpSize; at++ {
		if host := p.regions[at]; host == nil || host.start() == r.start() {
			p.regions[at] = r
		}
	}
}

func (p *Patcher) place(t *rewrite.Trampoline, a *area) error {
	const alignment = 16
	a.next = (a.next + uint64(len(t.Code)) + alignment - 1) &^ (alignment - 1)
	for _, step := range t.Steps {
		p.steps[step.At] = step
	}
	return p.write(t.Addr, t.Code)
}

// AddMarker returns the address of a new function that only calls the handler.
func (p *Patcher) AddMarker(near uint64, site *handler.Site, caller Caller) (uint64, error) {
	a, err := p.areaFor(near, near, caller)
	if err != nil {
		return 0, err
	}
	encoded, err := p.encode(site, a)
	if err != nil {
		return 0, err
	}
	t := rewrite.NewMarker(p.Arch, a.next, encoded)
	p.noteCall(encoded.Site, &call{at: t.Addr, addr: t.Addr})
	return t.Addr, p.place(t, a)
}

// Unload forgets the patches of code that is no longer mapped.
func (p *Patcher) Unload(start, end uint64) {
	maps.DeleteFunc(p.regions, func(at uint64, _ *region) bool { return at >= start && at < end })
	if p.Buffer != nil {
		p.Buffer.ForgetReturns(start, end)
	}
}

// Lift puts back the region that has an address, and those that hop through it. It returns the addresses of their sites.
func (p *Patcher) Lift(addr uint64, threads Threads) (sites []uint64) {
	r := p.regions[addr]
	if r == nil {
		return nil
	}
	const hopAt = 5
	for _, guest := range p.regions {
		if guest.hop == r.start()+hopAt && guest.hop < r.image.Bias+r.End {
			sites = p.Lift(guest.start(), threads)
		}
	}
	if r.hop != 0 {
		threads.Move(map[uint64]uint64{r.hop: r.start()})
	}
	_ = p.write(r.start(), r.Original)
	maps.DeleteFunc(p.regions, func(_ uint64, other *region) bool { return other.start() == r.start() })
	for _, s := range r.sites {
		sites = append(sites, s.addr)
	}
	return sites
}
