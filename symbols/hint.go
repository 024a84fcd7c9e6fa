package symbols

import (
	"path"

	"github.com/fpstack/fpstack/symbols/internal/debuginfod"
)

// Hint returns one line on how to get the symbols of a stripped module, or "" if it has them.
// It is for the user of the fpstack command, whose flags it names, and its words may change.
func (m *Module) Hint() string {
	stripped := false
	m.read(func() { stripped = m.tables().full == nil && m.home.path != vdso })
	name := path.Base(m.label())
	urls, advice := debuginfod.Usable(m.cache.options.Debuginfod)
	switch {
	case !stripped:
		return ""
	case m.elf.Data == nil && m.buildID == "":
		return name + " could not be opened and has no build ID, so only its exported names are known"
	case m.elf.Data == nil:
		return name + " could not be opened: for its names, give --debug-dir a directory with a copy or its debug file (build ID " + m.buildID + ")"
	case m.buildID == "":
		return name + " is stripped and has no build ID: run a build that is not stripped"
	case advice != "":
		return name + " is stripped, and " + advice
	case len(urls) > 0 && m.cache.options.Offline:
		return name + " is stripped, and a download would hold up the program: fill debuginfod's cache with a dump or a recording (build ID " + m.buildID + ")"
	case len(urls) > 0:
		return name + " is stripped, and debuginfod did not supply it: install its debug package, or use --debug-dir (build ID " + m.buildID + ")"
	}
	return name + " is stripped: install its debug package, set DEBUGINFOD_URLS, or use --debug-dir (build ID " + m.buildID + ")"
}
