package symbols

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/elfview"
)

const systemDebugDir = "/usr/lib/debug"

// debugFiles is what a module has found of its separate debug data.
type debugFiles struct {
	searched bool
	asked    bool // of debuginfod
	file     *elfview.File
	at       location
}

func isDebugSection(name string) bool { return strings.HasPrefix(name, ".debug_") }

// debugFile returns the separate debug file, or nil. It does not use the network.
func (m *Module) debugFile() *elfview.File {
	if m.debug.searched || (hasDWARF(m.elf) && m.elf.Symtab() != nil) {
		return m.debug.file
	}
	m.debug.searched = true
	link, checksum := m.debugLink()
	var stale bool
	m.debug.file, m.debug.at = m.firstOf(append(m.byBuildID(m.buildID), m.byName(link)...), func(f *file) bool {
		if !m.gainsFrom(f) {
			return false // a link can name the stripped file itself
		}
		matches := f.buildID == m.buildID
		if m.buildID == "" || f.buildID == "" {
			matches = link != "" && crc32.ChecksumIEEE(f.Data) == checksum
		}
		stale = stale || !matches
		return matches
	})
	if m.debug.file == nil && stale && !hasDWARF(m.elf) {
		m.warn("the debug file that was found for it is from another build, and is not used")
	}
	return m.debug.file
}

func (m *Module) gainsFrom(f *file) bool {
	return hasDWARF(f.File) || (f.Symtab() != nil && m.elf.Symtab() == nil)
}

// firstOf opens the first of some files that is accepted.
func (m *Module) firstOf(locations []location, accept func(*file) bool) (*elfview.File, location) {
	for _, at := range locations {
		f, err := m.cache.openELF(at)
		if err != nil {
			continue
		}
		accepted := false
		if elfview.Guard(func() { accepted = accept(f) }) == nil && accepted {
			m.cache.held = append(m.cache.held, f)
			return f.File, at
		}
		_ = f.Close()
	}
	return nil, location{}
}

func (m *Module) debugLink() (name string, checksum uint32) {
	if s := m.elf.Section(".gnu_debuglink"); s != nil && len(s.Raw) > 4 {
		text, _, _ := bytes.Cut(s.Raw, []byte{0})
		return path.Base(string(text)), binary.LittleEndian.Uint32(s.Raw[len(s.Raw)-4:])
	}
	return "", 0
}

// debugDirs lists the directories of debug files: the user's, the target's, ours.
func (m *Module) debugDirs() []location {
	var dirs []location
	for _, dir := range m.cache.options.DebugDirs {
		dirs = append(dirs, location{&root{}, dir})
	}
	if m.home.tree != nil {
		dirs = append(dirs, location{m.home.root, systemDebugDir})
	} else if top := m.cache.sysroot(); top.tree != nil {
		dirs = append(dirs, location{top, systemDebugDir})
	}
	return append(dirs, location{&root{}, systemDebugDir})
}

func (m *Module) byBuildID(id string) []location {
	if id == "" {
		return nil
	}
	locations := m.debugDirs()
	for i := range locations {
		locations[i].path += "/.build-id/" + id[:2] + "/" + id[2:] + ".debug"
	}
	return locations
}

// byName lists where .gnu_debuglink may lead, and what a user's directory may hold under the module's own name.
func (m *Module) byName(link string) []location {
	var locations []location
	dir, base := path.Split(m.home.path)
	if link != "" {
		locations = append(locations, location{m.home.root, dir + link}, location{m.home.root, dir + ".debug/" + link})
		for _, top := range m.debugDirs() {
			locations = append(locations, location{top.root, top.path + path.Join("/", dir, link)})
		}
	}
	locations = append(locations, m.inUserDirs(link)...)
	return append(append(locations, m.inUserDirs(base+".debug")...), m.inUserDirs(base)...)
}

func (m *Module) inUserDirs(name string) []location {
	var locations []location
	for _, dir := range m.cache.options.DebugDirs {
		locations = append(locations, location{&root{}, dir + "/" + path.Base(name)})
	}
	return locations
}
