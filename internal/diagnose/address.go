package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// An Inspector says what is at the addresses of a process. It never reads a live
// process's page to find out, since that would fault the page in.
type Inspector struct {
	space *symbols.Space
	proc  string
	smaps []stack.Mapping
}

// NewInspector returns an inspector of a live process or a core.
func NewInspector(space *symbols.Space) *Inspector {
	return &Inspector{space: space, proc: space.Target().Proc}
}

// Address returns all that is known of an address, and the mapping that holds it, if any.
func (in *Inspector) Address(addr uint64) (*stack.Address, []stack.Mapping) {
	a := &stack.Address{Address: stack.Hex(addr), Reason: in.WhyUnreadable(addr)}
	a.Readable = a.Reason == ""
	m := in.space.Map().Find(addr)
	if m == nil {
		return a, []stack.Mapping{}
	}
	a.Page = in.page(m, addr) // first: a module whose file is gone is read from memory
	if image := in.space.Find(addr); image != nil {
		a.Module, a.Offset, a.Symbol = image.Path, stack.Hex(addr-image.Bias), in.symbol(addr)
	}
	return a, []stack.Mapping{in.details(m)}
}

// WhyUnreadable says why an address of a live process cannot be read, or "" if nothing stands in the way.
func (in *Inspector) WhyUnreadable(addr uint64) string {
	m := in.space.Map().Find(addr)
	if m == nil || m.Perm&vmem.Read == 0 {
		return in.where(addr)
	}
	flags, page := in.details(m).Flags, in.page(m, addr)
	switch {
	case slices.Contains(flags, "io") || slices.Contains(flags, "pf"):
		return "device or kernel memory (VM_IO or VM_PFNMAP), which the kernel lets no other process read"
	case m.Path == "/secretmem":
		return "secret memory (memfd_secret), which the kernel lets no other process read"
	case page == stack.PageGuard:
		return "a guard page (MADV_GUARD_INSTALL)"
	case page == stack.PageResident || page == stack.PageSwapped:
	case strings.HasPrefix(m.Path, "[vvar"):
		return "the kernel's data for the vDSO, which it maps only for the process itself"
	case in.pastEndOfFile(m, addr):
		return "past the end of the mapped file " + m.Path
	case slices.Contains(flags, "um") && page == stack.PageUntouched:
		return "the page is missing, and only the process's userfaultfd handler can supply it"
	}
	return ""
}

// where puts an address in words, by its mapping.
func (in *Inspector) where(addr uint64) string {
	mappings := in.space.Map()
	next := sort.Search(len(mappings), func(i int) bool { return mappings[i].End > addr })
	if next == len(mappings) || mappings[next].Start > addr {
		return unmapped(addr, mappings[:next], mappings[next:])
	}
	m := &mappings[next]
	what := mappingName(m)
	if symbol := in.symbol(addr); symbol != "" {
		what = symbol + " in " + what
	}
	switch {
	case m.Perm&^vmem.Shared == 0:
		return fmt.Sprintf("%s, mapped with no access (%v)", what, m.Perm)
	case m.Perm&vmem.Read == 0:
		return fmt.Sprintf("%s, mapped without read permission (%v)", what, m.Perm)
	case m.Perm&vmem.Write == 0:
		return fmt.Sprintf("%s, mapped read-only (%v)", what, m.Perm)
	}
	return fmt.Sprintf("%s, mapped %v", what, m.Perm)
}

// unmapped names a mapping that the address only just misses, as an overrun does.
func unmapped(addr uint64, below, above vmem.Map) string {
	const near = 1 << 20
	past, before := uint64(near), uint64(near)
	if len(below) > 0 {
		past = addr - below[len(below)-1].End
	}
	if len(above) > 0 {
		before = above[0].Start - addr
	}
	switch {
	case addr < nullReach:
		return "unmapped: null, or a small offset from it"
	case addr>>63 != 0:
		return "unmapped: in the kernel's half of the address space"
	case past < min(before, near):
		return fmt.Sprintf("unmapped, %v past the end of %s", stack.Size(past), mappingName(&below[len(below)-1]))
	case before < near:
		return fmt.Sprintf("unmapped, %v below %s", stack.Size(before), mappingName(&above[0]))
	}
	return "unmapped, and far from any mapping"
}

func mappingName(m *vmem.Mapping) string {
	return cmp.Or(m.Path, fmt.Sprintf("anonymous memory at %#x", m.Start))
}

func (in *Inspector) symbol(addr uint64) string {
	name, _, offset := symbolAt(in.space, addr)
	if name == "" || offset == 0 {
		return name
	}
	return name + "+" + stack.Hex(offset).String()
}

// pastEndOfFile reports whether the page at addr lies wholly beyond its file, which must be there to ask.
func (in *Inspector) pastEndOfFile(m *vmem.Mapping, addr uint64) bool {
	if in.proc == "" || m.Inode == 0 {
		return false
	}
	// Only root may follow map_files. Others reach the file by its name, or by a descriptor if it has none.
	paths := []string{fmt.Sprintf("%s/map_files/%x-%x", in.proc, m.Start, m.End), in.proc + "/root" + m.Path, m.Path}
	if m.Deleted {
		for path, link := range openFiles(in.proc) {
			if link == m.Path+" (deleted)" {
				paths = append(paths, path)
			}
		}
	}
	for _, path := range paths {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil && stat.Ino == m.Inode && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			return (addr-m.Start+m.Offset)&^uint64(unix.Getpagesize()-1) >= uint64(stat.Size)
		}
	}
	return false
}
