package diagnose

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"os"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// Mappings returns the mappings of a live process, with their flags and residency.
func (in *Inspector) Mappings() []stack.Mapping {
	mappings := make([]stack.Mapping, len(in.space.Map()))
	for i := range mappings {
		mappings[i] = in.details(&in.space.Map()[i])
	}
	return mappings
}

func (in *Inspector) details(m *vmem.Mapping) stack.Mapping {
	if in.smaps == nil {
		text, _ := os.ReadFile(in.proc + "/smaps") // without it there is still what maps says
		in.smaps = parseSmaps(text)
	}
	i, found := slices.BinarySearchFunc(in.smaps, stack.Hex(m.Start), func(s stack.Mapping, start stack.Hex) int {
		return cmp.Compare(s.Start, start)
	})
	if found {
		return in.smaps[i]
	}
	return plainMapping(m)
}

func plainMapping(m *vmem.Mapping) stack.Mapping {
	return stack.Mapping{
		Start: stack.Hex(m.Start), End: stack.Hex(m.End), Perm: m.Perm.String(), Offset: stack.Hex(m.Offset),
		Path: m.Path, Deleted: m.Deleted, Flags: []string{},
	}
}

func parseSmaps(text []byte) []stack.Mapping {
	mappings := []stack.Mapping{}
	for line := range bytes.Lines(text) {
		if m, ok := procfs.ParseMapping(line); ok {
			mappings = append(mappings, plainMapping(&m))
			continue
		}
		if len(mappings) == 0 {
			continue
		}
		m := &mappings[len(mappings)-1]
		switch key, value, _ := bytes.Cut(line, []byte(":")); string(key) {
		case "Rss", "Shared_Hugetlb", "Private_Hugetlb":
			m.Resident += stack.Size(procfs.Status(line).Int(string(key))) << 10
		case "Swap":
			m.Swapped = stack.Size(procfs.Status(line).Int(string(key))) << 10
		case "VmFlags":
			m.Flags = strings.Fields(string(value))
		}
	}
	return mappings
}

// page says where the page at addr is, by its entry in the page table; "" if that cannot be read.
func (in *Inspector) page(m *vmem.Mapping, addr uint64) string {
	pagemap, err := os.Open(in.proc + "/pagemap")
	if err != nil {
		return ""
	}
	defer pagemap.Close()
	var entry [8]byte
	if _, err := pagemap.ReadAt(entry[:], int64(addr/uint64(os.Getpagesize())*8)); err != nil {
		return ""
	}
	return pageState(binary.NativeEndian.Uint64(entry[:]), m)
}

func pageState(entry uint64, m *vmem.Mapping) string {
	const present, swapped, guard = 1 << 63, 1 << 62, 1 << 58
	switch {
	case entry&guard != 0:
		return stack.PageGuard
	case entry&present != 0:
		return stack.PageResident
	case entry&swapped != 0:
		return stack.PageSwapped
	case m.Inode != 0 || strings.HasPrefix(m.Path, "[v"): // the vDSO and its data come from the kernel
		return stack.PageNotLoaded
	}
	return stack.PageUntouched
}
