package python

import (
	"cmp"
	"slices"
)

// Nothing lists the greenlets, so they are sought among all the objects that the garbage collector tracks.
// A suspended one has the innermost of its Python frames, which links to the others.

const greenletClass = "greenlet.greenlet"

// listGreenlets returns the addresses of an interpreter's greenlets.
func (d *inspection) listGreenlets(l *look, interpreter uint64) (greenlets []uint64, complete bool) {
	const collectorHead = 16
	if l.freeThreaded {
		d.runtime.process.Warn("suspended greenlets are not shown: a free-threaded Python keeps no list of its objects")
		return nil, true
	}
	var heads []uint64
	for _, offset := range l.generations {
		heads = append(heads, interpreter+l.interpreter.collector+offset)
	}
	isGreenlet := map[uint64]bool{} // by the address of the class
	complete = true
	// The youngest come first, since a collection moves objects to the older lists.
	for _, head := range heads {
		walked := l.walkList(head, heads, func(node uint64) {
			addr := node + collectorHead
			class, _ := l.Word(addr + l.object.class)
			is, known := isGreenlet[class]
			if !known {
				is = l.at(addr).as(greenletClass) != nil
				isGreenlet[class] = is
			}
			if is {
				greenlets = append(greenlets, addr)
			}
		})
		complete = complete && walked
	}
	slices.Sort(greenlets)
	return greenlets, complete
}

// greenletFields returns the end of a greenlet's native stack, and the frame object at which it is suspended.
func (h *heap) greenletFields(o object) (stackStop uint64, top object) {
	class := o.as(greenletClass)
	if class == nil {
		return 0, object{}
	}
	const pointers = 24 // from greenlet 2: the weak references, the dict and the C++ object
	if class.basicSize > h.head+pointers {
		stackStop, _ = h.Word(o.addr + h.head + 8)
		return stackStop, h.field(o, h.head+56)
	}
	inner, ok := h.Follow(o.addr, h.head+16)
	if !ok {
		return 0, object{}
	}
	// It has its table of methods and, from greenlet 3.1, its object; then the state of its exceptions, and its arguments.
	stackState := inner + 8 + 8 + since[uint64](h.version, 32, 32, 16) + 16
	if self, _ := h.Word(inner + 8); self == o.addr {
		stackState += 8
	}
	stackStop, _ = h.Word(stackState + 8)
	return stackStop, h.pointedToBy(stackState + 40 + 8) // past its context
}

// readGreenlet reports false for one that has no suspended Python frames: it is new, has ended, or is on its thread.
func (l *look) readGreenlet(t *task) bool {
	stackStop, top := l.greenletFields(t.object)
	if !top.is("frame") {
		return false
	}
	addr := top.addr
	if l.version >= v3_11 {
		addr, _ = l.Word(top.addr + l.head + 8)
	}
	for addr != 0 {
		f, ok := l.frameAt(l.Reader, addr)
		l.effort--
		// Before greenlet 3.0.2, the links lead through a native stack that others have overwritten.
		if !ok || l.isEntry(&f) || !l.resolve(&f) || len(t.frames) == maxFrames || l.effort < 0 {
			t.End = "its callers cannot be read"
			break
		}
		t.frames, addr = append(t.frames, f), f.previous
	}
	t.State, t.Name = "suspended", cmp.Or(l.str(l.attribute(t.object, "name").addr), t.object.class.shortName())
	if isMain := stackStop == ^uint64(0); isMain {
		t.Name = "main"
	}
	return len(t.frames) > 0
}
