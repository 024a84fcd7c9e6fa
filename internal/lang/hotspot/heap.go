package hotspot

import (
	"reflect"
	"time"

	"github.com/fpstack/fpstack/internal/remote"
)

type heapLayout struct {
	collectedHeap                            field // static
	totalCollections, gcActive               field // of the CollectedHeap
	extent                                   uint64
	oopBase, oopShift, klassBase, klassShift field // static
	compactKlassShift                        uint64
	// ZGC exports pointers to its masks. JDK 21 has the collector of one generation beside that of two, with X for Z.
	z, zBadMask, zLoadBadMask, zLoadShift, x, xBadMask field
}

func (l *heapLayout) read(v *vmStructs) {
	l.collectedHeap, l.totalCollections = v.field("Universe::_collectedHeap"), v.field("CollectedHeap::_total_collections")
	l.gcActive = v.field("CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active")
	l.extent = v.extent(l.totalCollections, l.gcActive)
	oops := func(name string) field {
		return v.field("CompressedOops::"+name, "CompressedOops::_narrow_oop."+name, "Universe::_narrow_oop."+name)
	}
	klasses := func(name string) field {
		return v.field("CompressedKlassPointers::"+name, "CompressedKlassPointers::_narrow_klass."+name, "Universe::_narrow_klass."+name)
	}
	l.oopBase, l.oopShift, l.klassBase, l.klassShift = oops("_base"), oops("_shift"), klasses("_base"), klasses("_shift")
	l.compactKlassShift = uint64(v.constants["markWord::klass_shift"])
	l.z, l.zBadMask = v.optional("ZGlobalsForVMStructs::_instance_p"), v.optional("ZGlobalsForVMStructs::_ZAddressBadMask")
	l.zLoadBadMask, l.zLoadShift = v.optional("ZGlobalsForVMStructs::_ZPointerLoadBadMask"), v.optional("ZGlobalsForVMStructs::_ZPointerLoadShift")
	l.x, l.xBadMask = v.optional("XGlobalsForVMStructs::_instance_p"), v.optional("XGlobalsForVMStructs::_XAddressBadMask")
}

// A heap decodes oops, the VM's pointers to Java objects.
type heap struct {
	vm            *vm
	addr          uint64 // of the CollectedHeap
	oops, klasses compression
	alignment     uint64 // of objects
	// compact says that an object's Klass is in its mark word, and not in the word after.
	compact bool
	// forwarding says that an object may have been copied while Java runs, as by Shenandoah.
	forwarding bool
	// badMask is where ZGC has the colours of the pointers that may be out of date, and
	// colourShift where it has the number of bits that the colour takes, if that comes first.
	badMask, colourShift uint64
	// stalePointer and keptMoving say why something has been left out.
	stalePointer, keptMoving bool
	// collecting says that a dump has given up waiting for collections.
	collecting bool
	waited     time.Duration
	// steady is the state at steadyAt, the end of the last reads that it held for.
	steady   gcState
	steadyAt time.Time
}

// colourBits is the most that ZGC puts below an address.
const colourBits = 16

type compression struct {
	on          bool
	base, shift uint64
}

func (c compression) size() int {
	if c.on {
		return 4
	}
	return word
}

func (c compression) decode(value uint64) uint64 {
	if c.on && value != 0 {
		return c.base + value<<c.shift
	}
	return value
}

func (c compression) encode(addr uint64) uint64 {
	if c.on {
		return (addr - c.base) >> c.shift
	}
	return addr
}

func (h *heap) open(v *vm) bool {
	l, all := &v.layout.heap, true
	static := func(f field) uint64 {
		value, ok := v.static(f)
		all = all && ok
		return value
	}
	pointer := func(globals, f field) uint64 {
		value, ok := f.read(v.now, static(globals))
		all = all && ok
		return value
	}
	*h = heap{
		vm: v, addr: static(l.collectedHeap), compact: v.flag("UseCompactObjectHeaders"), forwarding: v.flag("UseShenandoahGC"),
		oops:    compression{v.flag("UseCompressedOops"), static(l.oopBase), static(l.oopShift)},
		klasses: compression{v.flag("UseCompressedClassPointers"), static(l.klassBase), static(l.klassShift)},
	}
	alignment, _ := v.static(v.layout.flags["ObjectAlignmentInBytes"]) // its low byte
	h.alignment = max(alignment, word)
	switch {
	case !v.flag("UseZGC"):
	case l.x.exists() && !v.flag("ZGenerational"):
		h.badMask = pointer(l.x, l.xBadMask)
	case l.zLoadBadMask.exists():
		h.badMask, h.colourShift = pointer(l.z, l.zLoadBadMask), pointer(l.z, l.zLoadShift)
	default:
		h.badMask = pointer(l.z, l.zBadMask)
	}
	return all
}

// resolve gives the address at which the object of a full-size oop is now. It fails for null.
func (h *heap) resolve(memory remote.Reader, oop uint64) (uint64, bool) {
	const lockBits, forwarded = 3, 3
	if h.badMask != 0 {
		bad, ok := memory.Word(h.badMask)
		var shift uint64
		if ok && h.colourShift != 0 {
			shift, ok = memory.Word(h.colourShift)
		}
		null := oop>>colourBits == 0
		h.stalePointer = h.stalePointer || !null && oop&bad != 0
		return oop >> shift, ok && !null && oop&bad == 0
	}
	if h.forwarding && oop != 0 {
		mark, ok := memory.Word(oop)
		if mark&lockBits == forwarded && mark != forwarded {
			oop = mark &^ lockBits
		}
		return oop, ok
	}
	return oop, oop != 0
}

// loadRoot reads an oop that is outside the heap, and so is never compressed.
func (h *heap) loadRoot(memory remote.Reader, addr uint64) (uint64, bool) {
	oop, ok := memory.Word(addr)
	if !ok {
		return 0, false
	}
	return h.resolve(memory, oop)
}

// load reads an oop in an object.
func (h *heap) load(memory remote.Reader, addr uint64) (uint64, bool) {
	oop, ok := memory.Uint(addr, h.oops.size())
	if !ok {
		return 0, false
	}
	return h.resolve(memory, h.oops.decode(oop))
}

// isNull reports whether a reference in an object is null, which under ZGC may have a colour.
func (h *heap) isNull(memory remote.Reader, addr uint64) bool {
	oop, ok := memory.Uint(addr, h.oops.size())
	return ok && (oop == 0 || h.colourShift != 0 && oop>>colourBits == 0)
}

// A gcState changes whenever objects may have moved.
type gcState struct {
	collections, badMask uint64
	active               bool // the world is stopped, and objects may be half moved
}

func (h *heap) state(memory remote.Reader) gcState {
	l := &h.vm.layout.heap
	s, ok := memory.Struct(h.addr, l.extent)
	if !ok {
		return gcState{active: true}
	}
	state := gcState{collections: l.totalCollections.of(s), active: l.gcActive.of(s) != 0}
	if h.badMask != 0 {
		state.badMask, _ = memory.Word(h.badMask) // without it no oop resolves
	}
	return state
}

// awaitCollection lets a collection of ordinary length come to its end.
func (h *heap) awaitCollection() {
	const longest, longestInAll, step = 300 * time.Millisecond, 2 * time.Second, time.Millisecond
	start := time.Now()
	for !h.collecting && h.state(h.vm.now).active {
		time.Sleep(step)
		h.collecting = h.vm.process.PID == 0 || time.Since(start) > min(longest, longestInAll-h.waited)
	}
	h.waited += time.Since(start)
}

// atOnce runs reads of the heap, and gives their result only if no object has moved between the first and the last.
func atOnce[T any](h *heap, read func() (T, bool)) (T, bool) {
	result, ok, _ := tryAtOnce(h, read)
	return result, ok
}

func tryAtOnce[T any](h *heap, read func() (T, bool)) (none T, ok, steady bool) {
	v := h.vm
	// One look can end one run of reads and begin the next.
	before, recent := h.steady, time.Since(h.steadyAt) < time.Millisecond
	h.steadyAt = time.Time{}
	if !recent {
		before = h.state(v.now)
		v.noneUnloaded()
	}
	if before.active {
		return none, false, false
	}
	v.memory.Expire()
	result, ok := read()
	if h.forwarding { // nothing says when an old copy's memory is used again
		v.memory.Expire()
		if again, _ := read(); !reflect.DeepEqual(result, again) {
			return none, false, false
		}
	}
	if h.state(v.now) != before || !v.noneUnloaded() {
		return none, false, false
	}
	h.steady, h.steadyAt = before, time.Now()
	return result, ok, true
}

// inDump is atOnce for a dump, which can wait for a collection, and says so if it gives up.
func inDump[T any](h *heap, read func() (T, bool)) (none T, ok bool) {
	const tries = 9
	for range tries {
		if result, ok, steady := tryAtOnce(h, read); steady {
			return result, ok
		}
		h.awaitCollection()
	}
	h.keptMoving = true
	return none, false
}
