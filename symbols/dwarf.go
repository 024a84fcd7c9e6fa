package symbols

import (
	"bytes"
	"encoding/hex"
	"iter"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/internal/elfview"
)

// dwarfHolder lets the other packages of fpstack reach a Module's DWARF, which is not exported.
type dwarfHolder = debuginfo.Holder

type dwarfState struct {
	sought bool
	data   *debuginfo.Data
}

// loadDWARF returns the module's DWARF, or nil. It may ask debuginfod.
func (m *Module) loadDWARF() *debuginfo.Data {
	if !m.dwarf.sought {
		m.dwarf.sought = true
		m.read(m.findDWARF)
	}
	if m.broken {
		return nil
	}
	return m.dwarf.data
}

func hasDWARF(f *elfview.File) bool { return f != nil && f.Section(".debug_info") != nil }

func (m *Module) findDWARF() {
	m.fetchDebugFile()
	f, at := m.elf, m.home
	if !hasDWARF(f) {
		f, at = m.debugFile(), m.debug.at
	}
	if !hasDWARF(f) {
		return
	}
	m.dwarf.data = debuginfo.New(debuginfo.Source{
		File: f, CodeStart: f.CodeStart(),
		Supplement: func() *elfview.File { return m.supplement(f, at) },
		Packages:   m.eachOf(m.packageLocations(at)),
		Objects: func(directory, name string) iter.Seq[*elfview.File] {
			return m.eachOf(m.objectLocations(directory, name))
		},
		Warn: func(text string) { m.warn("%s", text) },
	})
}

// eachOf opens the files that exist, as they are asked for.
func (m *Module) eachOf(locations []location) iter.Seq[*elfview.File] {
	return func(yield func(*elfview.File) bool) {
		for i := range locations {
			if f, _ := m.firstOf(locations[i:i+1], func(*file) bool { return true }); f != nil && !yield(f) {
				return
			}
		}
	}
}

func (m *Module) packageLocations(debugFile location) []location {
	locations := []location{{m.home.root, m.home.path + ".dwp"}}
	if debugFile != m.home {
		locations = append(locations, location{debugFile.root, debugFile.path + ".dwp"})
	}
	return append(locations, m.inUserDirs(m.home.path+".dwp")...)
}

// objectLocations lists where a .dwo file may be: where it was built, beside the module, or in a user's directory.
func (m *Module) objectLocations(directory, name string) []location {
	built := name
	if !path.IsAbs(name) {
		built = path.Join(directory, name)
	}
	beside := path.Dir(m.home.path)
	var locations []location
	if path.IsAbs(built) {
		locations = m.inBothRoots(m.home.root, built)
	} else {
		locations = []location{{m.home.root, path.Join(beside, built)}}
	}
	locations = append(locations, location{m.home.root, path.Join(beside, path.Base(name))})
	for _, dir := range m.cache.options.DebugDirs {
		locations = append(locations, location{&root{}, path.Join(dir, path.Join("/", name))})
	}
	return append(locations, m.inUserDirs(name)...)
}

func (m *Module) inBothRoots(theirs *root, path string) []location {
	if theirs.tree == nil {
		return []location{{theirs, path}}
	}
	return []location{{theirs, path}, {&root{}, path}}
}

// supplementLink returns the name and the ID of the file that dwz moved a file's shared entries to.
func supplementLink(f *elfview.File) (name, id string) {
	link, rest, _ := bytes.Cut(f.Content(".gnu_debugaltlink").All(), []byte{0})
	// DWARF 5 has a version and a flag before the name, and a length before the ID.
	if standard := f.Content(".debug_sup").All(); len(standard) > 3 {
		link, rest, _ = bytes.Cut(standard[3:], []byte{0})
		rest = rest[min(1, len(rest)):]
	}
	const maxPath, maxID = 4096, 64
	return string(link[:min(len(link), maxPath)]), hex.EncodeToString(rest[:min(len(rest), maxID)])
}

func (m *Module) supplement(of *elfview.File, at location) *elfview.File {
	name, id := supplementLink(of)
	if !validBuildID(id) {
		m.warn("damaged DWARF (it refers to a shared file, but names none); some names are missing")
		return nil
	}
	locations := append(m.byBuildID(id), m.inUserDirs(name)...)
	if path.IsAbs(name) {
		locations = append(locations, m.inBothRoots(m.home.root, name)...)
	} else {
		locations = append(locations, location{at.root, path.Dir(at.path) + "/" + name})
	}
	// A package that is unpacked elsewhere has its /usr/lib/debug/.dwz under the user's directory.
	if _, inner, ok := strings.Cut(name, "/.dwz/"); ok {
		for _, dir := range m.debugDirs() {
			locations = append(locations, location{dir.root, dir.path + "/.dwz" + path.Join("/", inner)})
		}
	}
	accept := func(f *file) bool {
		_, own := supplementLink(f.File)
		return f.buildID == id || (own == id && f.Section(".debug_sup") != nil && f.CodeStart() == 0)
	}
	found, _ := m.firstOf(locations, accept)
	if found == nil {
		found, _ = m.fetch(id, accept)
	}
	if found == nil {
		m.warn("its DWARF needs %s (build ID %s), which was not found, so some names are missing; use --debug-dir", name, id)
	}
	return found
}
