package symbols

import (
	"errors"
	"path"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/symbols/internal/debuginfod"
)

// fetch asks debuginfod for the debug file with a build ID. It returns nil if that gives none.
func (m *Module) fetch(buildID string, accept func(*file) bool) (found *elfview.File, at location) {
	c := m.cache
	if len(c.options.Debuginfod) == 0 || buildID == "" || m.home.path == vdso {
		return nil, location{}
	}
	if c.servers == nil {
		urls := c.options.Debuginfod
		if c.options.Offline {
			urls = nil
		}
		c.servers = debuginfod.New(urls, c.options.Progress)
		c.held = append(c.held, c.servers)
	}
	err := c.servers.Fetch(buildID, path.Base(m.label()), func(path string) bool {
		found, at = m.firstOf([]location{{&root{}, path}}, accept)
		return found != nil
	})
	if err != nil && !errors.Is(err, debuginfod.ErrNotFound) {
		m.warn("no debug file from debuginfod at %v", err)
	}
	return found, at
}

// fetchDebugFile asks debuginfod, once, for a module that has no DWARF here.
func (m *Module) fetchDebugFile() {
	if m.debug.asked || hasDWARF(m.elf) || hasDWARF(m.debugFile()) {
		return
	}
	m.debug.asked = true
	if f, at := m.fetch(m.buildID, func(f *file) bool { return f.buildID == m.buildID && m.gainsFrom(f) }); f != nil {
		m.debug.file, m.debug.at, m.symbols = f, at, symbolSet{}
	}
}
