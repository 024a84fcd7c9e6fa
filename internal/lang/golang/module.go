package golang

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// The minor versions of Go 1 whose runtime is known.
const (
	oldestMinor = 21
	newestMinor = 27
)

// maxSection bounds what is searched of a program's static data.
const maxSection = 64 << 20

// The words of runtime.moduledata.
const (
	moduleTable = 0
	moduleNames = 1 // a slice, whose data follows the table's header
	moduleMinPC = 20
	moduleMaxPC = 21
	moduleText  = 22
	moduleData  = 26 // and its end
	moduleBSS   = 28 // and its end
	moduleTypes = 37 // and their end; from Go 1.27, the size of the unnamed ones, which come first
	moduleWords = 48

	moduleFuncData, moduleFuncDataFrom27 = 40, 43
	// A slice, which Go 1.27 does without.
	moduleTypeLinks, moduleTypeLinksIn26 = 44, 45
)

// A span is the addresses from lo up to hi.
type span struct{ lo, hi uint64 }

func (s span) holds(addr uint64) bool { return s.lo <= addr && addr < s.hi }

// A goFile is an ELF file that holds Go code, at its place in a process.
type goFile struct {
	arch   *regs.Arch
	memory remote.Reader
	space  *symbols.Space
	image  *symbols.Image
	// file returns the image's bytes from addr on, as they are before relocation.
	file func(addr uint64) []byte
}

func newGoFile(p *lang.Process, image *symbols.Image) goFile {
	file := func(addr uint64) []byte { return image.Bytes(addr - image.Bias) }
	return goFile{arch: p.Arch, memory: remote.New(p.Memory, p.Arch), space: p.Space, image: image, file: file}
}

// section reads some of the program's static data, up to maxSection of it.
func (m *goFile) section(s span) []byte {
	return m.memory.Prefix(s.lo, min(s.hi-min(s.lo, s.hi), maxSection))
}

// A module is what the linker tells the runtime about its own program.
type module struct {
	*goFile
	table                  *table
	wrapperID              byte
	text, data, bss, types span
	typeLinks              uint64
	typeCount              int // zero if there are no links
}

// buildVersion returns the toolchain in a build record, such as "go1.24.3", or "" if it is not Go.
func buildVersion(info []byte) string {
	const (
		flags, header = 15, 32
		inlineStrings = 2 // from Go 1.18
		maxVersion    = 200
	)
	if len(info) < header {
		return ""
	}
	size, n := binary.Uvarint(info[header:])
	if info[flags]&inlineStrings == 0 || n <= 0 || size == 0 || size > uint64(min(maxVersion, len(info)-header-n)) {
		return "a Go older than 1.18"
	}
	return string(info[header+n:][:size])
}

// buildInfo returns the record that "go version" reads, or nil.
func buildInfo(space *symbols.Space, image *symbols.Image) []byte {
	const magic, nearStart = "\xff Go buildinf:", 64 << 10
	if info, _ := image.Section(".go.buildinfo"); bytes.HasPrefix(info, []byte(magic)) {
		return info
	}
	if code, _ := image.Section(".text"); code != nil {
		return nil
	}
	// Without section headers, it is early in the writable data.
	for _, area := range writableAreas(space, image) {
		data := image.Bytes(area.lo - image.Bias)
		if at := bytes.Index(data[:min(len(data), nearStart)], []byte(magic)); at >= 0 {
			return data[at:min(len(data), at+nearStart)]
		}
	}
	return nil
}

func writableAreas(space *symbols.Space, image *symbols.Image) (areas []span) {
	for _, m := range space.Map() {
		if m.Perm&vmem.Write != 0 && m.Path == image.Path {
			areas = append(areas, span{m.Start, m.End})
		}
	}
	return areas
}

// minorVersion returns N of "go1.N...", or zero for anything else, such as a development build.
func minorVersion(version string) int {
	rest, ok := strings.CutPrefix(version, "go1.")
	if !ok || strings.Contains(rest, "devel") {
		return 0
	}
	minor, _ := strconv.Atoi(strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789")))
	return minor
}

// findModule searches the program's data for runtime.moduledata, which starts with
// a pointer to the function table. It reads the process, where pointers are relocated.
func (m *goFile) findModule(minor int) (*module, error) {
	size := uint64(m.arch.WordSize)
	for _, area := range m.moduleAreas() {
		data := m.section(area)
		for at := uint64(0); at+moduleWords*size <= uint64(len(data)); at += size {
			word := func(i uint64) uint64 { return m.arch.Word(data[at+i*size:]) }
			const maxHeader = 256
			if gap := word(moduleNames) - word(moduleTable); gap == 0 || gap > maxHeader || word(moduleNames+1) != word(moduleNames+2) {
				continue
			}
			if u32(m.file(word(moduleTable)), 0) == tableMagic {
				return m.decodeModule(word, minor)
			}
		}
	}
	return nil, errors.New("its runtime's module data was not found")
}

// moduleAreas returns where runtime.moduledata can be.
func (m *goFile) moduleAreas() []span {
	for _, name := range []string{".go.module", ".noptrdata"} {
		if data, vaddr := m.image.Section(name); len(data) > 0 {
			return []span{{vaddr + m.image.Bias, vaddr + m.image.Bias + uint64(len(data))}}
		}
	}
	return writableAreas(m.space, m.image)
}

func (m *goFile) decodeModule(word func(uint64) uint64, minor int) (*module, error) {
	found := &module{
		goFile: m,
		text:   span{word(moduleText), word(moduleMaxPC)},
		data:   span{word(moduleData), word(moduleData + 1)},
		bss:    span{word(moduleBSS), word(moduleBSS + 1)},
		types:  span{word(moduleTypes), word(moduleTypes + 1)},
	}
	funcData := word(moduleFuncData)
	links := func(at uint64) { found.typeLinks, found.typeCount = word(at), int(min(word(at+1), maxSection/4)) }
	switch {
	case minor < 26:
		links(moduleTypeLinks)
	case minor == 26:
		links(moduleTypeLinksIn26)
	default:
		found.types.hi += found.types.lo
		// These data lie between the function table and the end of pclntab, which is the next word.
		funcData = word(moduleFuncDataFrom27)
		if !(span{word(moduleTable), word(moduleFuncDataFrom27 + 1)}).holds(funcData) {
			return nil, errors.New("its runtime's module data is not laid out as expected")
		}
	}
	table, err := parseTable(m.arch, m.file(word(moduleTable)), m.file(funcData))
	if err != nil {
		return nil, err
	}
	if text := found.text; word(moduleMinPC) != text.lo+table.entry(0) || text.hi != text.lo+table.entry(table.count) {
		return nil, errors.New("its code is not in one piece where its function table says")
	}
	found.table, found.wrapperID = table, wrapperID(table)
	return found, nil
}
