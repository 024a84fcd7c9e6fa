package symbols

import (
	"debug/elf"
	"fmt"
	"os"
	"slices"

	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/regs"
)

// A Module is one ELF file with its debug files. All its addresses are vaddrs.
//
// The slices that it returns point into mapped files. Reading one faults if
// the file has since been cut short; see [runtime/debug.SetPanicOnFault].
type Module struct {
	dwarfHolder

	cache     *Cache
	elf       *elfview.File
	buildID   string
	home      location
	dynsym    *elfview.Table
	symbols   symbolSet
	debug     debugFiles
	dwarf     dwarfState
	demangled map[string]Call
	shortened map[string]string
	bodies    map[uint64]string // the symbol that starts at an address, or ""
	broken    bool              // the file changed under us, so nothing more is read from it
	warnings  warnings
}

func (c *Cache) newModule(f *elfview.File, buildID string, home location) *Module {
	m := &Module{cache: c, elf: f, buildID: buildID, home: home}
	m.demangled, m.shortened, m.bodies = map[string]Call{}, map[string]string{}, map[uint64]string{}
	m.dwarfHolder = debuginfo.Hold(m.loadDWARF)
	// These two are read at once, since the process's memory and its mounts are gone when it exits.
	m.read(func() { m.dynsym = f.Dynsym() })
	if home.tree != nil {
		m.read(func() { m.debugFile() })
	}
	return m
}

// read runs a function that touches the module's mapped files, unless they have changed.
func (m *Module) read(touch func()) {
	if m.broken {
		return
	}
	if err := elfview.Guard(touch); err != nil {
		m.broken = true
		m.warn("%v", err)
	}
}

// intact checks that the file has not been overwritten in place, which changes our mapping too.
func (m *Module) intact() bool {
	m.read(func() {
		if m.elf.Data != nil && (m.elf.HeaderChanged() || m.elf.BuildID() != m.buildID) {
			m.broken = true
			m.warn("the file was overwritten while it was in use, so its names are lost")
		}
	})
	return !m.broken
}

// BuildID returns the GNU build ID in hex, or "".
func (m *Module) BuildID() string { return m.buildID }

// Arch returns the architecture of the module's code, or nil if it is not one of package regs.
func (m *Module) Arch() *regs.Arch {
	arch, _ := m.elf.Arch()
	return arch
}

// Entry returns the entry point.
func (m *Module) Entry() uint64 { return m.elf.Entry }

// Bytes returns the file's loaded content from vaddr to the end of its segment.
// It comes from the target's memory if the file is gone.
func (m *Module) Bytes(vaddr uint64) []byte {
	if m.broken {
		return nil
	}
	return m.elf.Bytes(vaddr)
}

// Section returns a section's inflated content and its address, or nil.
// It finds ".eh_frame_hdr" without section headers too, and ".debug_*" in a local debug file.
func (m *Module) Section(name string) (data []byte, vaddr uint64) {
	m.read(func() {
		f := m.elf
		if f.Section(name) == nil && isDebugSection(name) && m.debugFile() != nil {
			f = m.debugFile()
		}
		if s := f.Section(name); s != nil {
			data, vaddr = f.Content(name).All(), s.Addr
		} else if s := m.elf.Segment(elf.PT_GNU_EH_FRAME); s != nil && name == ".eh_frame_hdr" {
			data, vaddr = m.elf.Bytes(s.Vaddr), s.Vaddr
			data = data[:min(uint64(len(data)), s.FileSize)]
		}
	})
	return data, vaddr
}

// Text returns the span of the executable segments, and the file offset of its start.
func (m *Module) Text() (start, end, fileOffset uint64) {
	for _, s := range m.elf.Loads {
		if s.Flags&elf.PF_X != 0 {
			if end == 0 {
				start, fileOffset = s.Vaddr, s.Offset
			}
			end = max(end, s.Vaddr+s.MemSize)
		}
	}
	return start, end, fileOffset
}

// Warnings tells of damage found so far in the module's files, in words that may change.
func (m *Module) Warnings() []string { return slices.Clone(m.warnings) }

// loads reports whether a segment is mapped at vaddr. Its mapping starts with its first page, in which lld and mold start it anywhere.
func (m *Module) loads(vaddr uint64) bool {
	return slices.ContainsFunc(m.elf.Loads, func(s elfview.Segment) bool {
		padding := s.Vaddr % uint64(os.Getpagesize())
		return vaddr-(s.Vaddr-padding) < padding+s.MemSize
	})
}

func (m *Module) warn(format string, args ...any) {
	const maxPerModule = 4
	if len(m.warnings) < maxPerModule {
		m.warnings.add("%s: %s", m.label(), fmt.Sprintf(format, args...))
	}
}

func (m *Module) label() string {
	if m.home.path == "" {
		return "build ID " + m.buildID
	}
	return m.home.path
}

// warnings is a bounded list with no repeats.
type warnings []string

func (w *warnings) add(format string, args ...any) {
	const maxWarnings = 200
	if text := fmt.Sprintf(format, args...); len(*w) < maxWarnings && !slices.Contains(*w, text) {
		*w = append(*w, text)
	}
}
