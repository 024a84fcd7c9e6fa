package core

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/vmem"
)

// describeFiles completes the list of mapped files from their program headers.
// gcore writes no segment for code, so nothing else says what is executable.
func (f *File) describeFiles(options Options) {
	f.files = disjoint(f.files)
	// If the code at the entry point has been copied to huge pages, the file's next segment follows it.
	if i := slices.IndexFunc(f.files, func(m vmem.Mapping) bool { return m.End > f.Entry }); i >= 0 && f.Entry != 0 {
		f.Exe = f.files[i].Path
	}
	var head *elfview.Header
	var first vmem.Mapping
	rejected := map[string]bool{}
	for i := range f.files {
		m := &f.files[i]
		if m.Offset == 0 {
			// A small file's first page is mapped once for each segment that shares it.
			if again := head != nil && m.Path == first.Path && segmentFor(head, first.Start, m) != nil; !again {
				var err error
				first = *m
				head, err = f.headerOf(m, options)
				if err != nil && !rejected[m.Path] {
					rejected[m.Path] = true
					f.reject(m.Path, options, err)
				}
			}
		}
		m.Perm = vmem.Read
		if head == nil || m.Path != first.Path {
			continue
		}
		if p := segmentFor(head, first.Start, m); p != nil {
			m.Perm = permissions(p.Flags)
			f.noteConstant(*m)
		}
	}
	f.files = slices.DeleteFunc(f.files, func(m vmem.Mapping) bool { return rejected[m.Path] })
}

// headerOf returns the headers of the ELF file whose start m maps, or nil. If the
// core lacks them they come from the file, and the error says that it is the wrong one.
func (f *File) headerOf(m *vmem.Mapping, options Options) (*elfview.Header, error) {
	if page := f.Bytes(m.Start); page != nil {
		return f.moduleHeader(page), nil
	}
	file, err := f.openModule(m.Path, options)
	if err != nil {
		return nil, nil // it is data, or it is missing, which matters only if a stack leads there
	}
	defer file.Close()
	first := file.Segment(elf.PT_LOAD)
	file.bias = m.Start - first.Vaddr + first.Offset
	switch next := vmem.Map(f.files).Find(m.End); {
	case f.laidOutAs(file, m.Path) && f.agrees(file):
		return file.Header, nil
	case next == nil || next.Path != m.Path:
		return nil, nil // a program may map a library whole, to read it
	}
	return nil, errMismatch
}

// laidOutAs reports whether the core lists the mappings that a loader makes of a module.
func (f *File) laidOutAs(m *module, path string) bool {
	for _, p := range m.Programs {
		if p.Type != elf.PT_LOAD || p.FileSize == 0 {
			continue
		}
		end := m.bias + p.Vaddr + p.FileSize
		last := vmem.Map(f.files).Find(end - 1)
		if last == nil || last.Path != path || end-last.Start+last.Offset != p.Offset+p.FileSize {
			return false
		}
		if p.Flags&(elf.PF_X|elf.PF_W) != 0 && last.End != f.pageEnd(end) {
			return false
		}
	}
	return true
}

// segmentFor returns the segment that m maps, of a file whose first byte is at base; nil if it is a gap.
func segmentFor(h *elfview.Header, base uint64, m *vmem.Mapping) (found *elfview.Segment) {
	first := h.Segment(elf.PT_LOAD)
	start := m.Start - base + first.Vaddr - first.Offset
	for i := range h.Programs {
		p := &h.Programs[i]
		// Where two segments share a page, the later one is mapped over the earlier.
		if p.Type == elf.PT_LOAD && p.Vaddr-p.Offset == start-m.Offset && p.Vaddr < start+m.End-m.Start && start < p.Vaddr+p.FileSize {
			found = p
		}
	}
	return found
}

// noteConstant records a mapping, with the permissions that its file asks for, if the process cannot have changed it.
func (f *File) noteConstant(m vmem.Mapping) {
	if s := f.segmentAt(m.Start); m.Perm&vmem.Write == 0 && (s == nil || s.perm&vmem.Write == 0) {
		f.constant = append(f.constant, m)
	}
}

// buildMap lays the files over the segments.
func (f *File) buildMap() {
	files := disjoint(f.files)
	f.constant = disjoint(f.constant)
	var edges []uint64
	for _, m := range files {
		edges = append(edges, m.Start, m.End)
	}
	for _, s := range f.segments {
		edges = append(edges, s.start, s.end)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i := 1; i < len(edges); i++ {
		m := vmem.Mapping{Start: edges[i-1], End: edges[i]}
		file, s := files.Find(m.Start), f.segmentAt(m.Start)
		if file != nil {
			m.Path, m.Deleted, m.Perm, m.Offset = file.Path, file.Deleted, file.Perm, file.Offset+m.Start-file.Start
		}
		if s != nil {
			m.Perm = s.perm
		}
		if file != nil || s != nil {
			f.Map = append(f.Map, m)
		}
	}
	f.label(f.aux(atVDSO), "[vdso]")
	f.label(f.aux(atRandom), "[stack]")
}

func (f *File) label(addr uint64, name string) {
	if m := f.Map.Find(addr); m != nil && addr != 0 && m.Path == "" {
		m.Path = name
	}
}

// disjoint puts mappings in order, without any that are empty or overlap.
func disjoint(mappings []vmem.Mapping) vmem.Map {
	slices.SortStableFunc(mappings, func(a, b vmem.Mapping) int { return cmp.Compare(a.Start, b.Start) })
	kept := mappings[:0]
	for _, m := range mappings {
		if m.Start < m.End && (len(kept) == 0 || kept[len(kept)-1].End <= m.Start) {
			kept = append(kept, m)
		}
	}
	return kept
}
