package patch

import (
	"slices"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Stack is what a stopped thread has above its stack pointer, and on the stacks that signals have taken it from.
type Stack struct {
	// Words has each stack, from its pointer up.
	Words [][]uint64
	// Interrupted is where its signal frames return to. One may be stale.
	Interrupted []Context
}

// A Context is where a thread goes on.
type Context struct{ PC, SP uint64 }

// ReadStack reads a thread's stack as far as its mapping or its thread pointer, where the C libraries end it.
func (p *Process) ReadStack(mappings vmem.Map, sp, threadPointer uint64) (s Stack) {
	// A stack that is neither the main one nor a thread's own is somewhere in a heap.
	const longest, longestInHeap, mostStacks = 64 << 20, 256 << 10, 8
	var read []vmem.Mapping
	size := p.Arch.WordSize
	misaligned := uint64(size - 1)
	for starts := []uint64{sp &^ misaligned}; len(starts) > 0 && len(read) < mostStacks; starts = starts[1:] {
		start := starts[0]
		m := mappings.Find(start)
		if m == nil || slices.ContainsFunc(read, func(r vmem.Mapping) bool { return start >= r.Start && start < r.End }) {
			continue
		}
		end := min(m.End, start+longestInHeap)
		if m.Path == "[stack]" {
			end = min(m.End, start+longest)
		} else if threadPointer > start && threadPointer < m.End {
			end = min(threadPointer, start+longest)
		}
		read = append(read, vmem.Mapping{Start: start, End: end})
		raw := make([]byte, end-start)
		n, _ := p.Memory.ReadAt(raw, int64(start))
		words := make([]uint64, n/size)
		for i := range words {
			words[i] = p.Arch.Word(raw[size*i:])
			if pc, sp, found := signalFrame(p.Arch, words[:i+1]); found {
				s.Interrupted, starts = append(s.Interrupted, Context{pc, sp}), append(starts, sp&^misaligned)
			}
		}
		s.Words = append(s.Words, words)
	}
	return s
}

// InterruptedAnywhere returns the pcs of the signal frames in all private memory. It reports false if there is too much.
func (p *Process) InterruptedAnywhere(mappings vmem.Map) (pcs []uint64, whole bool) {
	const most, piece, frameEnd = 1 << 30, 1 << 20, 5
	var total uint64
	private := slices.DeleteFunc(slices.Clone(mappings), func(m vmem.Mapping) bool { return m.Perm&(vmem.Write|vmem.Shared) != vmem.Write })
	for _, m := range private {
		total += m.End - m.Start
	}
	if total > most {
		return nil, false
	}
	raw, size := make([]byte, piece), p.Arch.WordSize
	var words []uint64
	for _, m := range private {
		for at := m.Start; at < m.End; at += piece {
			n, _ := p.Memory.ReadAt(raw[:min(piece, m.End-at)], int64(at))
			words = slices.Delete(words, 0, max(len(words)-frameEnd, 0))
			for i := range n / size {
				words = append(words, p.Arch.Word(raw[size*i:]))
				if pc, _, found := signalFrame(p.Arch, words); found {
					pcs = append(pcs, pc)
				}
			}
		}
	}
	return pcs, true
}

// signalFrame reports whether some words end as the registers in a signal frame do: on
// x86 with the flags and the segments, and on arm64 with the header of the vector registers.
func signalFrame(arch *regs.Arch, words []uint64) (pc, sp uint64, found bool) {
	const userSegment, alwaysSet, vectorHeader = 0x33, 2, 0x210<<32 | 0x46508001
	last := len(words) - 1
	switch {
	case last < 4:
	case arch == regs.ARM64:
		return words[last-3], words[last-4], words[last] == vectorHeader
	case arch == regs.Loong64: // nothing is patched there, and a marker's pointer is never cleared
	case arch == regs.I386:
		const code, data = 0x23, 0x2b
		return words[last-4], words[last-1], uint16(words[last]) == data && uint16(words[last-3]) == code && words[last-2]&alwaysSet != 0
	case uint16(words[last]) == userSegment && words[last-1]&alwaysSet != 0 && words[last-1] < 1<<22:
		return words[last-2], words[last-3], true
	}
	return 0, 0, false
}

// Has reports whether any word of the stack passes a test.
func (s *Stack) Has(test func(uint64) bool) bool {
	return slices.ContainsFunc(s.Words, func(words []uint64) bool { return slices.ContainsFunc(words, test) })
}
