package vars

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/symbols"
)

const tagParameterPack dwarf.Tag = 0x4108

// A site is what DWARF says of one address, whichever frame is there.
type site struct {
	vaddr    uint64
	function *entry   // nil if no DWARF covers the address
	levels   []*level // the function, then the calls inlined in it

	call       *entry // see pendingCall
	callSought bool

	size                 uint64 // see flow.PrologueSize
	anchored, sizeSought bool
}

type siteKey struct {
	module *symbols.Module
	vaddr  uint64
}

// A level is the variables in scope in one call.
type level struct {
	call         *entry
	args, locals []*entry
}

func (r *Reader) siteOf(f *frame) *site {
	if f.Image == nil {
		return &site{}
	}
	key := siteKey{f.Image.Module, f.Address() - f.Image.Bias}
	if known := r.sites[key]; known != nil {
		return known
	}
	if r.sites == nil {
		r.reset()
	}
	r.sites[key] = &site{} // in case the file has been cut short
	r.sites[key] = r.newSite(debuginfo.Of(key.module), key.vaddr)
	return r.sites[key]
}

func (r *Reader) reset() {
	r.sites, r.pool, r.reentrant = map[siteKey]*site{}, pool{}, map[*entry]bool{}
	r.goTypes = map[*symbols.Module]*goTypes{}
}

func (r *Reader) newSite(data *debuginfo.Data, vaddr uint64) *site {
	const maxInlined = 1024
	s := &site{vaddr: vaddr, function: r.pool.entry(data.FunctionAt(vaddr))}
	for call := s.function; call != nil && len(s.levels) < maxInlined; {
		l := &level{call: call}
		s.levels = append(s.levels, l)
		call = l.collect(call, vaddr, 0)
	}
	return s
}

// collect adds the variables of a function or a block, and of its blocks around
// vaddr. It returns the inlined call that vaddr is in, if any.
func (l *level) collect(block *entry, vaddr uint64, depth int) (inlined *entry) {
	children := withOmitted(block)
	for _, e := range children {
		switch {
		case e.name() == "" || e.has(dwarf.AttrDeclaration):
		case e.tag == dwarf.TagFormalParameter && len(l.args) < maxVariables:
			l.args = append(l.args, e)
		case e.tag == dwarf.TagVariable && !isCompilers(e) && len(l.locals) < maxVariables:
			shadowed := func(outer *entry) bool { return outer.name() == e.name() }
			l.locals = append(slices.DeleteFunc(l.locals, shadowed), e)
		}
	}
	for _, e := range block.children() {
		switch {
		case e.tag == dwarf.TagInlinedSubroutine && inlined == nil && e.covers(vaddr):
			inlined = e
		case e.tag == tagParameterPack, e.tag == dwarf.TagLexDwarfBlock && (len(e.ranges()) == 0 || e.covers(vaddr)):
			if depth < maxBlocks {
				if found := l.collect(e, vaddr, depth+1); inlined == nil {
					inlined = found
				}
			}
		}
	}
	return inlined
}

// isCompilers tells such as __func__ and __for_range from a lambda's captures, which are artificial too.
func isCompilers(e *entry) bool {
	return e.has(dwarf.AttrArtificial) && strings.HasPrefix(e.name(), "__")
}

// withOmitted returns the children of a block in the order of the source. A
// compiler may leave out of an inlined or cloned copy what it optimised away.
func withOmitted(block *entry) []*entry {
	origin := block.follow(dwarf.AttrAbstractOrigin)
	if origin == nil || origin.start() != 0 { // one with code has locations of its own
		return block.children()
	}
	copies := map[*entry]*entry{}
	var all, own []*entry
	for _, e := range block.children() {
		if from := e.follow(dwarf.AttrAbstractOrigin); from != nil {
			copies[from] = e
		}
	}
	used := map[*entry]bool{}
	for _, e := range origin.children() {
		if concrete := copies[e]; concrete != nil {
			e, used[concrete] = concrete, true
		}
		all = append(all, e)
	}
	for _, e := range block.children() {
		if !used[e] {
			own = append(own, e)
		}
	}
	return append(all, own...)
}

func (e *entry) covers(vaddr uint64) bool {
	return slices.ContainsFunc(e.ranges(), func(r [2]uint64) bool { return r[0] <= vaddr && vaddr < r[1] })
}

// start returns the address at which a function is entered, or 0.
func (e *entry) start() uint64 {
	if ranges := e.ranges(); len(ranges) > 0 {
		return ranges[0][0]
	}
	return 0
}
