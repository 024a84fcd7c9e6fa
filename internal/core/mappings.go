package core

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/fpstack/fpstack/vmem"
)

// describeFiles completes the list of mapped files from their program headers.
// gcore writes no segment for code, so nothing else says what is executable.
func (f *File) describeFiles(options Options) {
	f.files = disjoint(f.files)
	if m := vmem.Map(f.files).Find(f.Entry); m != nil {
		f.Exe = m.Path
	}
	var head *header
	var first vmem.Mapping
	for i := range f.files {
		m := &f.files[i]
		if m.Offset == 0 {
			// A small file's first page is mapped once for each segment that shares it.
			if again := head != nil && m.Path == first.Path && head.segmentFor(first.Start, m) != nil; !again {
				head, first = f.headerOf(m, options), *m
			}
		}
		m.Perm = vmem.Read
		if head == nil || m.Path != first.Path {
			continue
		}
		if p := head.segmentFor(first.Start, m); p != nil {
			m.Perm = permissions(p.Flags)
			f.noteConstant(*m)
		}
	}
}

// headerOf returns the headers of the ELF file whose start m maps, or nil.
func (f *File) headerOf(m *vmem.Mapping, options Options) *header {
	page := f.Bytes(m.Start)
	if page == nil && !m.Deleted {
		page = readStart(f.locate(m.Path, options))
	}
	return f.moduleHeader(page)
}

// moduleHeader parses the start of a program or library of the core's architecture; nil if it is none.
func (f *File) moduleHeader(start []byte) *header {
	head, err := parseHeader(slice(start, 0, headerSize))
	if err != nil || head.arch != f.Arch || head.kind == elf.ET_CORE || head.find(elf.PT_LOAD) == nil {
		return nil
	}
	return head
}

// segmentFor returns the segment that m maps, of a file whose first byte is at base; nil if it is a gap.
func (h *header) segmentFor(base uint64, m *vmem.Mapping) (found *elf.ProgHeader) {
	first := h.find(elf.PT_LOAD)
	start := m.Start - base + first.Vaddr - first.Off
	for i := range h.programs {
		p := &h.programs[i]
		// Where two segments share a page, the later one is mapped over the earlier.
		if p.Type == elf.PT_LOAD && p.Vaddr-p.Off == start-m.Offset && p.Vaddr < start+m.End-m.Start && start < p.Vaddr+p.Filesz {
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
