package hotspot

import (
	"io"

	"github.com/fpstack/fpstack/internal/remote"
)

// Classes, Methods and nmethods are read after the thread has moved on, when they may have been freed and their
// addresses used again. But the VM frees nothing that was on a stack until it has looked at all the stacks, or has
// unloaded a class, and it counts both. A capture has those counts, so if they have not moved since, nothing has changed.
// If they have, or if this JVM shows none, what we had read before the capture still holds if it is there afterwards.

// A history is the VM's counters at one moment.
type history struct {
	unloads uint32
	scans   [3]uint32
}

// counters is where those are, and what they last were.
type counters struct {
	unloads uint64
	scans   []uint64 // none if they cannot be found

	seen history
	era  uint64 // counts the changes of seen
	// trusted is the era of the capture that is being walked, or zero. What was on a stack in it is still there.
	trusted uint64
	// captures counts those, and learntIn is the last after which a new nmethod or Method was read.
	captures, learntIn uint64
	searchedIn         uint64 // the capture before which scans was last looked for
}

const safepointCounter = "_ZN20SafepointSynchronize18_safepoint_counterE"

// findUnloads returns the address of a counter that moves before any class is freed.
func (v *vm) findUnloads() (uint64, bool) {
	if addr, ok := v.perfCounter("java.cls.unloadedClasses"); ok {
		return addr, true
	}
	// Where that is turned off, any collection might unload one. Shenandoah does not count its collections.
	if !v.heap.forwarding {
		return v.heap.addr + v.layout.heap.totalCollections.offset, true
	}
	safepoints, ok := v.libjvm.Lookup(safepointCounter)
	return v.libjvm.Bias + safepoints.Addr, ok
}

// searchForScans looks for those counters ever less often, since a JVM that is starting has yet to make them.
func (v *vm) searchForScans() {
	c := &v.counters
	if c.scans != nil || c.captures < 2*c.searchedIn {
		return
	}
	c.searchedIn = c.captures
	if scans := v.findScans(); scans != nil {
		c.scans = append(scans, v.heap.addr+v.layout.heap.totalCollections.offset)
	}
}

func (v *vm) findScans() []uint64 {
	// Up to JDK 11 the stacks are scanned at safepoints. From 13 it takes an operation of the VM thread, which may need none.
	name := "sun.threads.vmOperationTime"
	if v.layout.jdk < 12 {
		name = "sun.rt.safepoints"
	}
	if addr, ok := v.perfCounter(name); ok && v.layout.jdk != 12 {
		return []uint64{addr}
	}
	name = "_ZN9CodeCache9_gc_epochE"
	if v.layout.jdk < 20 {
		name = "_ZN14NMethodSweeper11_traversalsE"
	}
	scans, hasScans := v.libjvm.Lookup(name)
	safepoints, hasSafepoints := v.libjvm.Lookup(safepointCounter)
	if !hasScans || !hasSafepoints {
		return nil
	}
	return []uint64{v.libjvm.Bias + scans.Addr, v.libjvm.Bias + safepoints.Addr}
}

func (c *counters) read(memory remote.Reader) (h history, ok bool) {
	h.unloads, ok = memory.Uint32(c.unloads)
	for i := 0; ok && i < len(c.scans); i++ {
		h.scans[i], ok = memory.Uint32(c.scans[i])
	}
	return h, ok
}

func (c *counters) trusts(era uint64) bool { return era != 0 && era == c.trusted }

type countedMemory struct {
	io.ReaderAt
	reads int
}

func (m *countedMemory) ReadAt(data []byte, addr int64) (int, error) {
	m.reads++
	return m.ReaderAt.ReadAt(data, addr)
}

// noteHistory takes the counters of a capture that is about to be walked.
func (v *vm) noteHistory(then history) {
	c := &v.counters
	if then != c.seen {
		v.noteUnloads(then.unloads)
		c.seen = then
		c.era++
	}
	if c.scans != nil || v.process.PID == 0 {
		c.trusted = c.era
	}
	v.late.reads = 0
}

// noteUnloads takes a value of the counter of unloaded classes, and reports whether it is the same as the last.
func (v *vm) noteUnloads(count uint32) bool {
	c := &v.counters
	if count == c.seen.unloads {
		return true
	}
	c.seen.unloads, v.methods, v.klasses = count, nil, nil
	c.era++
	return false
}

// noneUnloaded reports whether no class has been unloaded since the counter was last noted.
func (v *vm) noneUnloaded() bool {
	count, ok := v.now.Uint32(v.counters.unloads)
	return !ok || v.keptClasses(count)
}

func (v *vm) keptClasses(count uint32) bool {
	if !v.noteUnloads(count) {
		v.forgetBlobs() // their sites may have come from a Method that was already another
		return false
	}
	return true
}

// prove reports whether all that was read for the frames of a walk is as it was at its capture.
func (v *vm) prove(frames []*frame, whole bool) bool {
	c := &v.counters
	if c.trusted != 0 && v.late.reads == 0 {
		return true // all was known, and of this era
	}
	now, ok := c.read(v.now)
	if ok && !v.keptClasses(now.unloads) {
		return false
	}
	if v.process.PID == 0 || ok && c.scans != nil && now == c.seen {
		for _, f := range frames {
			// A walk that ends early may have strayed into dead code, and java.lang.foreign frees its stubs at any time.
			if b := f.blob; whole && b != nil && (b.nmethod != nil || b.kind == interpreterBlob || b.holds(v.callStubReturn)) {
				b.onStackIn = c.era
			}
		}
		return true
	}
	v.expire()
	proved := c.learntIn != c.captures
	for _, f := range frames {
		b := f.blob
		if b == nil || b.nmethod == nil {
			continue
		}
		if b.readIn == c.captures && c.scans != nil {
			b.identity = blobIdentity{} // it may have been half written
		}
		proved = proved && v.isCurrent(b)
	}
	return proved
}
