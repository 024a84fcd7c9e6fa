package ruby

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// A namer turns frames into functions and lines. It reads iseqs and method entries after
// the thread has moved on, and takes one to be what it was at the capture in three cases:
//
//   - The collector is still in the epoch of the capture, so nothing has been freed that was in use.
//   - The object is of the old generation, and there has not been one collection to free
//     what was there before and then another to make it old.
//   - The object is of the old generation and has the same fields as when it was read before the
//     capture. Code that comes and goes does not grow old, and so never passes for what it replaced.
type namer struct {
	heap
	cache *remote.Cache
	now   remote.Reader

	iseqs     lang.Cache[uint64, *iseq]
	methods   lang.Cache[uint64, *method]
	sites     lang.Cache[siteKey, *lang.Site]
	lineBytes uint64 // of the tables in iseqs
	searching lang.Allowance

	reading uint64   // the number of the capture that is being named
	epoch   epoch    // of that capture
	fresh   []*proof // what has been read for it
	rests   []basis  // of each activation
}

// A proof says what is known of an object's age.
type proof struct {
	epoch epoch // in which it is known to be in use
	old   bool
	// reading is the number of the capture after which it was read.
	reading uint64
}

// A basis is what must be true of the collector, once all is read, for a name to hold.
type basis uint8

const (
	always basis = iota
	ifNoneGrewOld
	ifSameEpoch
)

func (n *namer) basisOf(p *proof) basis {
	switch {
	case p.epoch == n.epoch:
		return always
	case p.old:
		return ifNoneGrewOld
	}
	return ifSameEpoch
}

// holding returns the weakest basis that is true now.
func (n *namer) holding() basis {
	now, _ := n.collector(n.now)
	switch {
	case now == 0 || now < n.epoch:
		return always
	case now == n.epoch:
		return ifSameEpoch
	case now <= (n.epoch+2)&^1: // the epoch that follows the next marking
		return ifNoneGrewOld
	}
	return always
}

// current reports whether an object need not be read for this capture.
func (n *namer) current(p *proof) bool { return p.epoch == n.epoch || p.reading == n.reading }

func (n *namer) noteRead(p *proof, old bool) {
	*p = proof{old: old, reading: n.reading}
	n.fresh = append(n.fresh, p)
}

func newNamer(v *vm, p *lang.Process) namer {
	cache := remote.NewCache(p.Memory, p.Arch)
	return namer{
		heap: heap{vm: v, Reader: cache.Reader}, cache: cache, now: remote.New(p.Memory, p.Arch), searching: lang.Allowance{Warn: p.Warn},
	}
}

var (
	unknownSite    = &lang.Site{Calls: []stack.Frame{{Lang: stack.Ruby}}}
	collectingSite = &lang.Site{Calls: []stack.Frame{{Function: "(garbage collection)", Lang: stack.Ruby}}}
)

// A capture is the frames of one moment.
type capture struct {
	frames []frame
	copied vmem.Frozen
	epoch  epoch
	// compiled says that the innermost frame runs in a JIT's code, which stores its pc only before a call.
	compiled bool
}

// name appends an activation for each frame. It reports false if any is unknown.
func (n *namer) name(into []interp.Activation, c capture) (_ []interp.Activation, known bool) {
	n.cache.Expire()
	n.reading++
	n.epoch, n.fresh, n.rests = c.epoch, n.fresh[:0], n.rests[:0]
	known = true
	for i := 0; i < len(c.frames); i++ {
		f := &c.frames[i]
		// A rescue or ensure clause has a frame of its own, which gives the line of the one that it is in.
		first := i
		for c.frames[i].is(magicRescue) && i+1 < len(c.frames) && !c.frames[i+1].is(magicCFunc) {
			i++
		}
		a, rests := n.activation(f, &c.frames[i], c.copied, first == 0 && c.compiled)
		n.rests = append(n.rests, rests)
		if a.Site == nil {
			a.Site, known = unknownSite, false
		}
		into = append(into, a)
	}
	if len(n.rests) == 0 || slices.Max(n.rests) == always {
		return into, known
	}
	holding, named := n.holding(), into[len(into)-len(n.rests):]
	for i, rests := range n.rests {
		if rests > holding {
			named[i].Site, named[i].Builtin, known = unknownSite, 0, false
		}
	}
	for _, p := range n.fresh {
		if n.basisOf(p) <= holding {
			p.epoch = c.epoch
		}
	}
	return into, known
}

// activation names the frame outer, at the line of inner. The Site is nil if they make no sense.
func (n *namer) activation(inner, outer *frame, copied vmem.Frozen, compiled bool) (a interp.Activation, rests basis) {
	m, rests := n.methodOf(outer.method, copied)
	if inner.late || outer.late {
		rests = ifSameEpoch
	}
	if outer.is(magicCFunc) {
		if m != nil {
			a.Site, a.Builtin = m.site, m.function
		}
		return a, rests
	}
	a.EntersLoop, a.Record = outer.flags&frameFinish != 0, outer.env
	code, at := n.iseqAt(outer.iseq), n.iseqAt(inner.iseq)
	if code == nil || at == nil {
		return a, always
	}
	line, ok := 0, true
	if !compiled {
		line, ok = at.lineOf(inner.pc)
	}
	if ok {
		a.Site = n.siteOf(code, m, line)
	}
	return a, max(rests, n.basisOf(&code.proof), n.basisOf(&at.proof))
}

type siteKey struct {
	function, file  string
	line, startLine int
}

type lineKey struct {
	method *lang.Site
	line   int
}

func (n *namer) siteOf(code *iseq, m *method, line int) *lang.Site {
	key := lineKey{line: line}
	if m != nil {
		key.method = m.site
	}
	if site := code.sites[key]; site != nil {
		return site
	}
	// A label is "name", or for a block "block (2 levels) in name".
	label := code.label
	if m != nil {
		if prefix, ok := strings.CutSuffix(label, m.name); ok && (prefix == "" || strings.HasSuffix(prefix, " in ")) {
			label = prefix + m.site.Calls[0].Function
		}
	}
	return code.sites.Put(key, n.intern(siteKey{label, code.file, line, code.firstLine}))
}

// intern gives all the instructions of a line one Site, under which their samples add up.
func (n *namer) intern(key siteKey) *lang.Site {
	if site := n.sites[key]; site != nil {
		return site
	}
	call := stack.Frame{Function: key.function, File: key.file, Line: key.line, StartLine: key.startLine, Lang: stack.Ruby}
	return n.sites.Put(key, &lang.Site{Calls: []stack.Frame{call}})
}
