package hotspot

import "github.com/fpstack/fpstack/internal/lang"

// A codeHeap holds blobs of generated code, each in a run of segments. It has a byte
// for each segment: zero for a blob's first, else a number of segments to go back.
type codeHeap struct {
	start, end, segments uint64
	shift                uint64 // of a segment's size
}

func (m *memory) readHeaps(need func(...string) uint64) []codeHeap {
	const maxHeaps = 8 // there are one or three
	list := m.word(need("CodeCache::_heaps"))
	heaps := make([]codeHeap, min(m.number(list+need("GrowableArrayBase::_len", "GenericGrowableArray::_len"), 4), maxHeaps))
	for i := range heaps {
		heap := m.word(m.word(list+need("GrowableArray<int>::_data")) + uint64(i)*word)
		space, low := heap+need("CodeHeap::_memory"), need("VirtualSpace::_low_boundary")
		heaps[i] = codeHeap{
			start: m.word(space + low), end: m.word(space + need("VirtualSpace::_high_boundary")),
			segments: m.word(heap + need("CodeHeap::_segmap") + low), shift: m.number(heap+need("CodeHeap::_log2_segment_size"), 4),
		}
	}
	return heaps
}

// blobAt returns the CodeBlob that holds addr, or zero.
func (r *runtime) blobAt(addr uint64) uint64 {
	const free, maxHops = 0xff, 1024
	for _, h := range r.vm.heaps {
		if addr < h.start || addr >= h.end {
			continue
		}
		segment := (addr - h.start) >> h.shift
		for range maxHops {
			back := r.number(h.segments+segment, 1)
			if r.err != nil || back == free || back > segment {
				break
			}
			if back == 0 {
				return h.start + segment<<h.shift + r.vm.blockHeader
			}
			segment -= back
		}
	}
	return 0
}

// A compilation is what an address was found to be part of.
type compilation struct {
	blob, id uint64 // no two compilations have one ID, though they may have one address
	site     *lang.Site
}

// compiled names an address in the code cache, or returns nil.
func (r *runtime) compiled(addr uint64) *lang.Site {
	r.err = nil
	if c, ok := r.compilations[addr]; ok && r.number(c.blob+r.vm.compileID, 4) == c.id {
		return c.site
	}
	blob := r.blobAt(addr)
	c := compilation{blob: blob, id: r.number(blob+r.vm.compileID, 4)}
	switch name := string(r.literal(r.word(blob + r.vm.blobName))); {
	case name == "" || r.err != nil:
		return nil
	case name == "nmethod" || name == "native nmethod":
		c.site = r.method(r.word(blob + r.vm.blobMethod))
	default:
		c.site = r.site(name)
	}
	if c.site != nil {
		r.compilations.Put(addr, c)
	}
	return c.site
}
