package golang

import (
	"iter"
	"strings"
)

// A stripped program does not say where the runtime's variables are, so they are
// found by their shape. The linker orders variables by size, which puts these early.

const (
	maxGoroutines = 1 << 22
	maxThreads    = 1 << 16
	maxCandidates = 1 << 18 // pointers followed in one search
)

// pointers yields each offset in data that holds what may be an address of the
// runtime's, with the data from there on, which is at least three words.
func (r *Runtime) pointers(data []byte) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		size := r.arch.WordSize
		for at := 0; at+3*size <= len(data); at += size {
			if r.mayFollow(r.arch.Word(data[at:])) && !yield(uint64(at), data[at:]) {
				return
			}
		}
	}
}

// mayFollow keeps a search out of other files: reading a device's memory can have effects.
func (r *Runtime) mayFollow(addr uint64) bool {
	const firstPage = 4096
	if addr < firstPage || addr%uint64(r.arch.WordSize) != 0 {
		return false
	}
	m := r.space.Map().Find(addr) // the heap may have grown since the mappings were read
	return m == nil || !strings.HasPrefix(m.Path, "/") || m.Path == r.image.Path
}

// leadsTo reports whether following a pointer at each offset in turn, from a candidate address, ends at want.
func (r *Runtime) leadsTo(want, candidate uint64, offsets ...uint64) bool {
	for _, offset := range offsets {
		if !r.mayFollow(candidate) {
			return false
		}
		next, ok := r.memory.Word(candidate + offset)
		if !ok {
			return false
		}
		candidate = next
	}
	return candidate == want
}

// search returns the address of the first pointer in the runtime's zeroed data that
// matches, or zero. It reads a piece at a time, as the rest can be large.
func (r *Runtime) search(matches func(words []byte) bool) uint64 {
	const piece, overlap = 16 << 10, 3 * 8
	bss, budget := r.module.bss, maxCandidates
	for lo := bss.lo; lo < bss.hi && lo-bss.lo < maxSection; lo += piece {
		for at, words := range r.pointers(r.section(span{lo, min(lo+piece+overlap, bss.hi)})) {
			budget--
			if budget < 0 {
				return 0
			}
			if matches(words) {
				return lo + at
			}
		}
	}
	return 0
}

// findThreadList finds runtime.allm: a pointer to an m, which its system g points back to.
func (r *Runtime) findThreadList() uint64 {
	return r.search(func(words []byte) bool {
		thread := r.arch.Word(words)
		return r.leadsTo(thread, thread, r.layout.m.system, r.layout.g.m)
	})
}

// findGoroutineList finds runtime.allgs: a slice whose first and middle elements are each a g, which points to itself.
func (r *Runtime) findGoroutineList() uint64 {
	size := r.arch.WordSize
	return r.search(func(words []byte) bool {
		length, capacity := r.arch.Word(words[size:]), r.arch.Word(words[2*size:])
		if length == 0 || length > capacity || capacity > 16*maxGoroutines {
			return false
		}
		isG := func(index uint64) bool {
			g, ok := r.memory.Follow(r.arch.Word(words), index*uint64(size))
			return ok && r.leadsTo(g, g, r.layout.g.self)
		}
		return isG(0) && isG((length-1)/2)
	})
}

// findWaitReasons returns runtime.waitReasonStrings and what follows it. Its
// numbering changes with most releases, but it always opens with the same words.
func (r *Runtime) findWaitReasons() []byte {
	const first, second = "GC assist marking", "IO wait"
	data, size := r.section(r.module.data), r.arch.WordSize
	for at := 0; at+6*size <= len(data); at += size {
		if r.arch.Word(data[at+3*size:]) == uint64(len(first)) &&
			r.stringAt(data[at:], 1) == first && r.stringAt(data[at:], 2) == second {
			return data[at:]
		}
	}
	return nil
}

// stringAt returns element i of an array of short constant strings, or "".
func (r *Runtime) stringAt(array []byte, i byte) string {
	const maxLength = 64
	size := r.arch.WordSize
	header := from(array, uint64(2*size*int(i)))
	if len(header) < 2*size {
		return ""
	}
	content, length := r.file(r.arch.Word(header)), r.arch.Word(header[size:])
	if length > uint64(min(len(content), maxLength)) {
		return ""
	}
	return string(content[:length])
}
