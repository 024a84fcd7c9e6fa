package hotspot

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/remote"
)

// Serial, Parallel and G1 keep their objects end to end in spaces, each of which is full from its bottom to its top.
// Only the rest of each thread's allocation buffer, its TLAB, is a gap.
type spaceLayout struct {
	regionManager, regionTable, regions, regionCount field // G1's
	young, old                                       field // Serial's generations
	parallelYoung, parallelOld                       field // static
	g1                                               spaceFields
	serial, parallel                                 generationFields

	tlab, tlabTop, tlabEnd field
	prefetchReserve        field // static: the words of a TLAB beyond its end
	mirrorsSize            field // static: where a java.lang.Class has its size
}

type spaceFields struct{ bottom, top field }

type generationFields struct {
	spaceFields
	eden, from, to, old field
}

func (l *spaceLayout) read(v *vmStructs) {
	o := v.optional
	l.regionManager, l.regionTable = o("G1CollectedHeap::_hrm"), o("G1HeapRegionManager::_regions", "HeapRegionManager::_regions")
	l.regions, l.regionCount = o("G1HeapRegionTable::_base"), o("G1HeapRegionTable::_length")
	l.g1.bottom = o("G1HeapRegion::_bottom", "HeapRegion::_bottom", "Space::_bottom")
	l.g1.top = o("G1HeapRegion::_top", "HeapRegion::_top", "G1ContiguousSpace::_top", "G1OffsetTableContigSpace::_top")

	l.young, l.old = o("SerialHeap::_young_gen", "GenCollectedHeap::_young_gen"), o("SerialHeap::_old_gen", "GenCollectedHeap::_old_gen")
	if both := o("GenCollectedHeap::_gens"); both.exists() {
		l.young, l.old = both, field{both.offset + word, word}
	}
	l.serial = generationFields{
		spaceFields{o("ContiguousSpace::_bottom", "Space::_bottom"), o("ContiguousSpace::_top")},
		o("DefNewGeneration::_eden_space"), o("DefNewGeneration::_from_space"), o("DefNewGeneration::_to_space"),
		o("TenuredGeneration::_the_space", "OneContigSpaceCardGeneration::_the_space"),
	}
	l.parallelYoung, l.parallelOld = o("ParallelScavengeHeap::_young_gen"), o("ParallelScavengeHeap::_old_gen")
	l.parallel = generationFields{
		spaceFields{o("MutableSpace::_bottom", "ImmutableSpace::_bottom"), o("MutableSpace::_top")},
		o("PSYoungGen::_eden_space"), o("PSYoungGen::_from_space"), o("PSYoungGen::_to_space"), o("PSOldGen::_object_space"),
	}
	l.tlab, l.tlabTop, l.tlabEnd = o("Thread::_tlab"), o("ThreadLocalAllocBuffer::_top"), o("ThreadLocalAllocBuffer::_end")
	l.prefetchReserve = o("ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch", "Abstract_VM_Version::_reserve_for_allocation_prefetch")
	l.mirrorsSize = o("java_lang_Class::_oop_size_offset")
}

// spaces fails for any other collector. It runs within atOnce.
func (h *heap) spaces() (spaces []remote.Range, ok bool) {
	const maxRegions = 1 << 18
	v, l := h.vm, &h.vm.layout.space
	ok = true
	get := func(f field, base uint64) uint64 {
		value, has := f.read(v.memory.Reader, base)
		ok = ok && has
		return value
	}
	add := func(f spaceFields, space uint64) {
		if r := (remote.Range{Start: get(f.bottom, space), End: get(f.top, space)}); r.Start < r.End {
			spaces = append(spaces, r)
		}
	}
	addGenerations := func(f generationFields, young, old uint64) {
		for _, space := range [...]uint64{get(f.eden, young), get(f.from, young), get(f.to, young), get(f.old, old)} {
			add(f.spaceFields, space)
		}
	}
	switch {
	case v.flag("UseG1GC"):
		table := h.addr + l.regionManager.offset + l.regionTable.offset
		regions, count := get(l.regions, table), get(l.regionCount, table)
		data, has := v.memory.Bytes(regions, min(count, maxRegions)*word)
		ok = ok && has && count <= maxRegions
		for ; ok && len(data) > 0; data = data[word:] {
			if region := v.process.Arch.Word(data); region != 0 {
				add(l.g1, region)
			}
		}
	case v.flag("UseSerialGC"):
		addGenerations(l.serial, get(l.young, h.addr), get(l.old, h.addr))
	case v.flag("UseParallelGC"):
		addGenerations(l.parallel, get(l.parallelYoung, v.libjvm.Bias), get(l.parallelOld, v.libjvm.Bias))
	default:
		return nil, false
	}
	return spaces, ok
}

// filled returns the ranges that hold objects end to end, and so all the objects that were there before the call.
func (h *heap) filled() (ranges []remote.Range, ok bool) {
	spaces, ok := h.spaces()
	byStart := func(a, b remote.Range) int { return cmp.Compare(a.Start, b.Start) }
	gaps := h.gaps()
	slices.SortFunc(spaces, byStart)
	slices.SortFunc(gaps, byStart)
	for _, rest := range spaces {
		for ; len(gaps) > 0 && gaps[0].Start < rest.End; gaps = gaps[1:] {
			if gaps[0].Start >= rest.Start {
				ranges = append(ranges, remote.Range{Start: rest.Start, End: gaps[0].Start})
				rest.Start = min(gaps[0].End, rest.End)
			}
		}
		ranges = append(ranges, rest)
	}
	return ranges, ok
}

// gaps returns the unused part of each TLAB.
func (h *heap) gaps() (gaps []remote.Range) {
	v, l := h.vm, &h.vm.layout.space
	words, _ := v.static(l.prefetchReserve) // zero is as likely as any
	// It also leaves room for what the VM fills a gap with: an empty array, or from JDK 12 any object.
	filler := h.align(h.headerSize() + 4)
	if v.layout.jdk >= 12 {
		filler = h.align(h.headerSize())
		if filler == h.alignment {
			filler = 0
		}
	}
	reserve := max(h.align(words*word), filler)
	for _, thread := range v.threadAddresses() {
		top, hasTop := l.tlabTop.read(v.memory.Reader, thread+l.tlab.offset)
		end, hasEnd := l.tlabEnd.read(v.memory.Reader, thread+l.tlab.offset)
		if hasTop && hasEnd && top != 0 && top <= end {
			gaps = append(gaps, remote.Range{Start: top, End: end + reserve})
		}
	}
	return gaps
}

func (h *heap) align(size uint64) uint64 { return (size + h.alignment - 1) &^ (h.alignment - 1) }

// sizeAt returns the size of the object at addr.
func (h *heap) sizeAt(memory remote.Reader, addr uint64) (uint64, bool) {
	v := h.vm
	o, ok := h.objectIn(memory, addr)
	if !ok {
		return 0, false
	}
	size := o.klass.instanceSize()
	switch start, element, isArray := o.klass.elements(); {
	case isArray:
		length, hasLength := memory.Uint32(addr + h.headerSize())
		size, ok = start+uint64(length)*element, hasLength
	case o.klass.name == classClass: // it holds the static fields
		offset, hasOffset := v.layout.space.mirrorsSize.read(v.memory.Reader, v.libjvm.Bias)
		words, hasWords := memory.Uint32(addr + offset)
		size, ok = uint64(words)*word, hasOffset && hasWords
	case o.klass.name == stackChunkClass: // it holds the frames, and a bit for each place in them that could hold an oop
		words, hasWords := h.number(o, member{stackChunkClass, "size"}, 4)
		bits := words * word / uint64(h.oops.size())
		size, ok = size+(words+(bits+63)/64)*word, hasWords
	}
	return h.align(size), ok && size > 0
}
