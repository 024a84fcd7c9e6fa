package debuginfo

import (
	"github.com/fpstack/fpstack/internal/elfview"
)

// A file is the DWARF sections of an ELF file, or one unit's share of those of a package.
type file struct {
	owner   *Data
	name    string // empty for the module's own DWARF
	isSplit bool
	pack    *pack // that the file is a share of

	// lists starts with .debug_info. A .dwo file has a section for each type unit.
	lists []*unitList

	abbrev, str, lineStr, strOffsets, addr, line *elfview.Content
	aranges, ranges, rnglists, loc, loclists     *elfview.Content

	abbrevs   map[abbrevKey]*abbrevTable
	typeUnits map[uint64]*Unit
}

// newFile takes the sections whose names end in suffix.
func (d *Data) newFile(from *elfview.File, name, suffix string) *file {
	section := func(name string) *elfview.Content { return from.Content(".debug_" + name + suffix) }
	f := &file{
		owner: d, name: name, isSplit: suffix != "", abbrevs: map[abbrevKey]*abbrevTable{},
		abbrev: section("abbrev"), str: section("str"), lineStr: section("line_str"), strOffsets: section("str_offsets"),
		addr: section("addr"), line: section("line"), aranges: section("aranges"),
		ranges: section("ranges"), rnglists: section("rnglists"), loc: section("loc"), loclists: section("loclists"),
	}
	for _, content := range from.Contents(".debug_info" + suffix) {
		f.addList(content, false)
	}
	if len(f.lists) == 0 {
		f.addList(nil, false) // what dwz shares may be strings alone
	}
	for _, content := range from.Contents(".debug_types" + suffix) {
		f.addList(content, true)
	}
	d.budget += workPerByte * uint64(len(from.Data))
	return f
}

func (f *file) addList(section *elfview.Content, isTypes bool) {
	f.lists = append(f.lists, &unitList{file: f, section: section, isTypes: isTypes, known: map[uint64]*Unit{}})
}

// releaseTables gives back the pages that asking units for their addresses has touched.
func (f *file) releaseTables() {
	for _, section := range [...]*elfview.Content{f.abbrev, f.addr, f.ranges, f.rnglists} {
		section.Release(0, section.Size())
	}
}

func (f *file) info() *unitList { return f.lists[0] }

// units yields every unit of the file.
func (f *file) units(yield func(*Unit) bool) {
	for _, list := range f.lists {
		for u := range list.all {
			if !yield(u) {
				return
			}
		}
	}
}

// entryAt returns the entry at an offset of .debug_info.
func (f *file) entryAt(offset uint64) Entry {
	if u := f.info().around(offset); u != nil {
		return u.EntryAt(offset - u.start)
	}
	return Entry{}
}

// typeUnit finds a type by its signature, or returns nil.
func (f *file) typeUnit(signature uint64) *Unit {
	if f.pack != nil {
		return f.pack.unit(f.pack.types, signature)
	}
	if f.typeUnits == nil {
		f.typeUnits = map[uint64]*Unit{}
		for u := range f.units {
			if u.typeOffset != 0 {
				f.typeUnits[u.id] = u
			}
		}
	}
	return f.typeUnits[signature]
}
