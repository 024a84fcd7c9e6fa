package core

import (
	"cmp"
	"debug/elf"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/vmem"
)

// A segment is one mapping as the core records it.
type segment struct {
	start, end uint64
	perm       vmem.Perm
	dumped     uint64 // bytes from start that were written to the core
	data       []byte // those of them that are still there
}

func (f *File) addSegment(p elfview.Segment) {
	if end := p.Vaddr + p.MemSize; end > p.Vaddr {
		dumped := min(p.FileSize, p.MemSize)
		f.segments = append(f.segments, segment{p.Vaddr, end, permissions(p.Flags), dumped, slice(f.data, p.Offset, dumped)})
	}
}

func permissions(flags elf.ProgFlag) (perm vmem.Perm) {
	for i, flag := range [...]elf.ProgFlag{elf.PF_R, elf.PF_W, elf.PF_X} {
		if flags&flag != 0 {
			perm |= vmem.Read << i
		}
	}
	return perm
}

// sortSegments puts the segments in order, without any that overlap.
func (f *File) sortSegments() {
	slices.SortStableFunc(f.segments, func(a, b segment) int { return cmp.Compare(a.start, b.start) })
	var end uint64
	f.segments = slices.DeleteFunc(f.segments, func(s segment) bool {
		if s.start < end {
			return true
		}
		end = s.end
		return false
	})
}

func (f *File) segmentAt(addr uint64) *segment {
	i := sort.Search(len(f.segments), func(i int) bool { return f.segments[i].end > addr })
	if i == len(f.segments) || f.segments[i].start > addr {
		return nil
	}
	return &f.segments[i]
}

// Bytes implements [vmem.Frozen].
func (f *File) Bytes(addr uint64) []byte {
	if s := f.segmentAt(addr); s != nil {
		return slice(s.data, addr-s.start, s.dumped)
	}
	return nil
}

// ReadAt implements io.ReaderAt; the offset is an address.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return memory{core: f}.ReadAt(p, offset) }

// Memory returns the process's memory: what the core holds, and the code and
// constants that it leaves to the mapped files. mapped gives a file's content
// from an address on, or nil if the right file is not at hand.
func (f *File) Memory(mapped func(addr uint64) []byte) io.ReaderAt { return memory{f, mapped} }

type memory struct {
	core   *File
	mapped func(addr uint64) []byte
}

func (m memory) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		addr := uint64(offset) + uint64(n)
		data := m.core.Bytes(addr)
		if data == nil && m.mapped != nil {
			// A file says nothing of what the process could write to.
			if c := m.core.constant.Find(addr); c != nil {
				data = slice(m.mapped(addr), 0, c.End-addr)
			}
		}
		if len(data) == 0 {
			return n, fmt.Errorf("%#x is %s", addr, m.core.Absence(addr))
		}
		n += copy(p[n:], data)
	}
	return n, nil
}

// Absence says why the core does not hold an address, in words that follow "is".
func (f *File) Absence(addr uint64) string {
	if s := f.segmentAt(addr); s != nil && addr-s.start < s.dumped {
		return "in the part of the core that is cut off"
	}
	if f.Map.Find(addr) == nil {
		return "not mapped"
	}
	return "mapped, but left out of the core"
}
