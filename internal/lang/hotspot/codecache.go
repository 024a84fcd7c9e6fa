package hotspot

// The CodeCache is one or three CodeHeaps. Each holds blobs of generated code, every one in a run of segments that
// begins with a HeapBlock. A map has a byte for each segment: zero for a blob's first, else how many segments to go back.
type codeCacheLayout struct {
	heap, heaps          field // static: JDK 8 has the one, and the others a GrowableArray
	length, data         field // of that array
	space, segmap, shift field // of a CodeHeap
	low, high            field // of a VirtualSpace
	blockUsed            field
	blockSize            uint64
}

func (l *codeCacheLayout) read(v *vmStructs) {
	l.heap = v.optional("CodeCache::_heap")
	if !l.heap.exists() {
		l.heaps = v.field("CodeCache::_heaps")
		l.length, l.data = v.field("GrowableArrayBase::_len", "GenericGrowableArray::_len"), v.field("GrowableArray<int>::_data")
	}
	l.space, l.segmap, l.shift = v.field("CodeHeap::_memory"), v.field("CodeHeap::_segmap"), v.field("CodeHeap::_log2_segment_size")
	l.low, l.high = v.field("VirtualSpace::_low_boundary"), v.field("VirtualSpace::_high_boundary")
	l.blockUsed, l.blockSize = v.field("HeapBlock::Header::_used"), v.sizeOf("HeapBlock")
}

type codeHeap struct {
	start, end, segmap uint64
	shift              uint64 // of a segment's size
}

func (v *vm) readCodeHeaps() (heaps []codeHeap, ok bool) {
	const maxHeaps = 8
	l := &v.layout.codeCache
	count, array := uint64(1), v.libjvm.Bias+l.heap.offset
	if l.heaps.exists() {
		list, hasList := v.static(l.heaps)
		length, hasLength := l.length.read(v.now, list)
		data, hasData := l.data.read(v.now, list)
		if !hasList || !hasLength || !hasData || length > maxHeaps {
			return nil, false
		}
		count, array = length, data
	}
	for i := range count {
		addr, hasHeap := v.now.Word(array + i*word)
		start, hasStart := l.low.read(v.now, addr+l.space.offset)
		end, hasEnd := l.high.read(v.now, addr+l.space.offset)
		segmap, hasMap := l.low.read(v.now, addr+l.segmap.offset)
		shift, hasShift := l.shift.read(v.now, addr)
		if !hasHeap || !hasStart || !hasEnd || !hasMap || !hasShift {
			return nil, false
		}
		heaps = append(heaps, codeHeap{start, end, segmap, shift})
	}
	return heaps, true
}

// codeHeapOf returns nil for an address outside the code cache.
func (v *vm) codeHeapOf(pc uint64) *codeHeap {
	for i := range v.codeHeaps {
		if h := &v.codeHeaps[i]; h.start <= pc && pc < h.end {
			return h
		}
	}
	return nil
}

// findBlob returns the blob that holds pc now, or nil.
func (v *vm) findBlob(pc uint64) *codeBlob {
	if b := v.blobs[pc]; b != nil && v.isCurrent(b) {
		return b
	}
	addr, ok := v.blobStart(pc)
	if !ok {
		return nil
	}
	b := v.blobs[addr]
	if b == nil || b.addr != addr || !v.isCurrent(b) {
		b = v.readBlob(addr)
	}
	if b == nil || pc < b.codeBegin || pc >= b.codeEnd {
		return nil
	}
	if b.nmethod != nil {
		v.counters.learntIn = max(v.counters.learntIn, b.readIn)
	}
	v.blobs.Put(addr, b)
	return v.blobs.Put(pc, b)
}

func (v *vm) blobStart(pc uint64) (uint64, bool) {
	const free, maxHops = 0xff, 1 << 12
	h := v.codeHeapOf(pc)
	if h == nil {
		return 0, false
	}
	segment := (pc - h.start) >> h.shift
	for range maxHops {
		back, ok := v.memory.Uint(h.segmap+segment, 1)
		if !ok || back == free || back > segment {
			break
		}
		if back == 0 {
			return h.start + segment<<h.shift + v.layout.codeCache.blockSize, true
		}
		segment -= back
	}
	return 0, false
}

// holdBlobBytes counts what a blob has read, so that a long recording stays flat.
func (v *vm) holdBlobBytes(size int) {
	const most = 64 << 20
	v.blobBytes += size
	if v.blobBytes > most {
		v.forgetBlobs()
	}
}

func (v *vm) forgetBlobs() { v.blobs, v.blobBytes = nil, 0 }
