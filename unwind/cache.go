package unwind

import (
	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// maxCached bounds each table of addresses. One that fills up starts again.
const maxCached = 1 << 17

// A Cache holds what is known of each module, for all the processes that map it.
// It is not safe for concurrent use, and nor are its walkers with each other.
type Cache struct {
	modules map[moduleKey]*module
}

type moduleKey struct {
	file *symbols.Module
	arch *regs.Arch
}

// NewCache returns an empty cache. Modules are read as walks reach them.
func NewCache() *Cache { return &Cache{modules: map[moduleKey]*module{}} }

// FunctionStart returns the start of the function that holds vaddr, according to
// the module's call frame information. It serves for code that has no symbol.
func (c *Cache) FunctionStart(m *symbols.Module, vaddr uint64) (start uint64, ok bool) {
	if arch := m.Arch(); arch != nil {
		guard(func() {
			if fde, found := c.module(m, arch).findFDE(vaddr); found {
				start, ok = fde.Start, true
			}
		})
	}
	return start, ok
}

func (c *Cache) module(file *symbols.Module, arch *regs.Arch) *module {
	key := moduleKey{file, arch}
	if c.modules[key] == nil {
		c.modules[key] = &module{Module: file, arch: arch, rules: map[uint64]*rule{}, implied: map[framePC]*rule{}}
	}
	return c.modules[key]
}

// A module is the unwinding side of one ELF file. Its addresses are the file's own.
type module struct {
	*symbols.Module
	arch       *regs.Arch
	ehFrame    *cfi.Table
	debugFrame *cfi.Table // opened at the first miss in ehFrame, since it may be in a debug file
	rules      map[uint64]*rule

	flow    *flow.Analyser
	implied map[framePC]*rule // by the instructions; nil where they leave it open

	cancellable struct{ at, link uint64 } // the last answer of returnOfCancellable
}

func (m *module) openEHFrame() {
	header, vaddr := m.Section(".eh_frame_hdr")
	m.ehFrame = cfi.FromHeader(header, vaddr, m.arch.WordSize, m.Bytes)
	if m.ehFrame == nil {
		data, vaddr := m.Section(".eh_frame")
		m.ehFrame = cfi.FromEHFrame(data, vaddr, m.arch.WordSize)
	}
}

func (m *module) findFDE(vaddr uint64) (cfi.FDE, bool) {
	if m.ehFrame == nil {
		m.openEHFrame()
	}
	if fde, ok := m.ehFrame.Find(vaddr); ok {
		return fde, true
	}
	if m.debugFrame == nil {
		data, _ := m.Section(".debug_frame")
		m.debugFrame = cfi.FromDebugFrame(data, m.arch.WordSize)
	}
	return m.debugFrame.Find(vaddr)
}

// cfiRule returns the rule at vaddr, or the reason that there is none.
func (m *module) cfiRule(vaddr uint64) (*rule, Reason) {
	if r := m.rules[vaddr]; r != nil {
		return r, 0
	}
	fde, ok := m.findFDE(vaddr)
	if !ok {
		return nil, NoUnwindInfo
	}
	row, err := m.row(&fde, vaddr)
	if err != nil {
		return nil, BadUnwindInfo
	}
	if len(m.rules) == maxCached {
		clear(m.rules)
	}
	r := compile(&row, m.arch)
	m.rules[vaddr] = r
	return r, 0
}

// guard runs read, and gives up on it if a mapped file has been cut short under it.
// The module tells of that when it is next asked for a name.
func guard(read func()) { _ = elfview.Guard(read) }
