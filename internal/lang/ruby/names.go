package ruby

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// A namer turns frames into functions and lines. It reads iseqs and method entries after
// the thread has moved on, and takes one to be what it was at the capture in two cases:
//
//   - The collector is still in the epoch of the capture, so nothing has been freed that was in use.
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

	reading  uint64   // the number of the capture that is being named
	epoch    epoch    // of that capture
	fresh    []*proof // what has been read for it
	unproved []int    // the activations that rest on that
}

// A proof says what is known of an object's age.
type proof struct {
	epoch epoch // in which it is known to be in use
	old   bool
	// reading is the number of the capture after which it was read.
	reading uint64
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
	n.epoch, n.fresh, n.unproved = c.epoch, n.fresh[:0], n.unproved[:0]
	known = true
	for i := 0; i < len(c.frames); i++ {
		f := &c.frames[i]
		// A rescue or ensure clause has a frame of its own, which gives the line of the one that it is in.
		first := i
		for c.frames[i].is(magicRescue) && i+1 < len(c.frames) && !c.frames[i+1].is(magicCFunc) {
			i++
		}
		a, proved := n.activation(f, &c.frames[i], c.copied, first == 0 && c.compiled)
		if !proved {
			n.unproved = append(n.unproved, len(into))
		}
		if a.Site == nil {
			a.Site, known = unknownSite, false
		}
		into = append(into, a)
	}
	if len(n.unproved) == 0 {
		return into, known
	}
	if now, _ := n.collector(n.now); now != c.epoch || now == 0 {
		for _, i := range n.unproved {
			into[i].Site, into[i].Builtin = unknownSite, 0
		}
		return into, false
	}
	for _, p := range n.fresh {
		p.epoch = c.epoch
	}
	return into, known
}

// activation names the frame outer, at the line of inner. The Site is nil if they make no sense.
// proved says that it holds whatever the collector has done since.
func (n *namer) activation(inner, outer *frame, copied vmem.Frozen, compiled bool) (a interp.Activation, proved bool) {
	m, proved := n.methodOf(outer.method, copied)
	proved = proved && !inner.late && !outer.late
	if outer.is(magicCFunc) {
		if m != nil {
			a.Site, a.Builtin = m.site, m.function
		}
		return a, proved
	}
	a.EntersLoop = outer.flags&frameFinish != 0
	code, at := n.iseqAt(outer.iseq), n.iseqAt(inner.iseq)
	if code == nil || at == nil {
		return a, true
	}
	proved = proved && code.epoch == n.epoch && at.epoch == n.epoch
	line, ok := 0, true
	if !compiled {
		line, ok = at.lineOf(inner.pc)
	}
	if ok {
		a.Site = n.siteOf(code, m, line)
	}
	return a, proved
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

// A method is what we know of one method entry.
type method struct {
	proof
	methodFields
	name string
	site *lang.Site // has the qualified name
}

type methodFields struct{ definition, owner, id, function uint64 }

// methodOf returns the method of a frame, or nil if it is in none.
func (n *namer) methodOf(addr uint64, copied vmem.Frozen) (m *method, proved bool) {
	if !isObject(addr) {
		return nil, true
	}
	if m := n.methods[addr]; m != nil && m.epoch == n.epoch {
		return m, true
	}
	head := remote.Struct{Data: copied.Bytes(addr), Arch: n.Arch()}
	proved = len(head.Data) >= svarMethod+8
	if !proved {
		head, _ = n.Struct(addr, svarMethod+8)
	}
	switch {
	case head.Data == nil:
		return nil, false
	case head.Word(0)&imemoMask == imemoMent:
		proved = true
	case head.Word(0)&imemoMask == imemoSvar && isObject(head.Word(svarMethod)):
		addr = head.Word(svarMethod)
	default:
		return nil, proved
	}
	m = n.methodAt(addr)
	return m, proved && m != nil && m.epoch == n.epoch
}

func (n *namer) methodAt(addr uint64) *method {
	m := n.methods[addr]
	if m != nil && n.current(&m.proof) {
		return m
	}
	entry, ok := n.Struct(addr, objectSize)
	if !ok || entry.Word(0)&imemoMask != imemoMent {
		delete(n.methods, addr)
		return nil
	}
	definition, ok := n.Struct(entry.Word(methodDefinition), definitionID+8)
	if !ok {
		return nil
	}
	fields := methodFields{definition: entry.Word(methodDefinition), owner: entry.Word(methodOwner), id: definition.Word(definitionID)}
	if definition.Data[0]&0xf == typeCFunc {
		fields.function = definition.Word(definitionCFunc)
	}
	old := entry.Word(0)&n.flagOld == n.flagOld
	if m != nil && m.old && old && m.methodFields == fields {
		m.epoch = n.epoch
		return m
	}
	name, ok := n.idName(fields.id)
	if !ok {
		return nil
	}
	m = &method{methodFields: fields, name: name}
	m.site = n.intern(siteKey{function: n.qualifier(fields.owner) + name})
	n.noteRead(&m.proof, old)
	return n.methods.Put(addr, m)
}
