package debuginfo

import (
	"debug/dwarf"
	"sort"

	"github.com/fpstack/fpstack/internal/elfview"
)

// GNU's forerunners of DWARF 5's attributes.
const (
	attrMIPSLinkageName dwarf.Attr = 0x2007
	attrGNUDwoName      dwarf.Attr = 0x2130
	attrGNUDwoID        dwarf.Attr = 0x2131
	attrGNURangesBase   dwarf.Attr = 0x2132
	attrGNUAddrBase     dwarf.Attr = 0x2133
)

// The kinds of unit whose headers have more fields.
const (
	unitType         = 2
	unitSkeleton     = 4
	unitSplitCompile = 5
	unitSplitType    = 6
)

const maxUnitHeader = 48

// A Unit is a compilation unit, a partial unit or a type unit.
type Unit struct {
	file *file
	format
	start, end uint64 // in its section
	first      uint64 // the offset in the unit of its root
	id         uint64 // the signature of a type, or what a split unit shares with its skeleton
	typeOffset uint64 // not zero in a type unit

	section      *elfview.Content
	abbrevOffset uint64

	// These are set by load.
	data                                  []byte
	abbrevs                               *abbrevTable
	root                                  Entry
	base                                  uint64 // what lists of addresses are relative to
	strOffsetsBase, addrBase              uint64
	rangesBase, locationsBase, splitRange uint64

	skeleton *Unit // of a split unit: it has the addresses and the lines
	full     *Unit // of a skeleton: the split unit, or itself
	index    *unitIndex
	lines    *lineTable
}

// A unitList is the units of one section, whose headers are read as they are needed.
type unitList struct {
	file    *file
	section *elfview.Content
	isTypes bool // DWARF 4's .debug_types
	known   map[uint64]*Unit
	starts  []uint64 // of the units that have been walked over, from the first
	walked  uint64   // where the walk goes on
	// released is how far the pages that the walk touched have been given back.
	released uint64
}

// at returns the unit that starts at an offset, or nil.
func (l *unitList) at(start uint64) *Unit {
	u, ok := l.known[start]
	if !ok {
		u = l.parseHeader(start)
		l.known[start] = u
	}
	return u
}

func (l *unitList) parseHeader(start uint64) *Unit {
	c := cursorAt(l.section, start, maxUnitHeader)
	u := &Unit{file: l.file, section: l.section, start: start}
	u.end, u.offsetSize = c.length()
	var kind byte
	u.version = c.fixed(2)
	if u.version >= 5 {
		kind, u.addressSize, u.abbrevOffset = c.byte(), c.fixed(1), c.fixed(u.offsetSize)
	} else {
		u.abbrevOffset, u.addressSize = c.fixed(u.offsetSize), c.fixed(1)
	}
	switch {
	case l.isTypes, kind == unitType, kind == unitSplitType:
		u.id, u.typeOffset = c.fixed(8), c.fixed(u.offsetSize)
	case kind == unitSkeleton, kind == unitSplitCompile:
		u.id = c.fixed(8)
	}
	u.first = c.at - start
	if c.failed || u.end < c.at || u.end > l.section.Size() || u.version < 2 || u.version > 5 || (u.addressSize != 4 && u.addressSize != 8) {
		u.damaged("the header")
		return nil
	}
	return u
}

// startOf returns the offset of the i'th unit. A damaged header does not end the walk if its length is sound.
func (l *unitList) startOf(i int) (start uint64, ok bool) {
	for len(l.starts) <= i && l.walked < l.section.Size() && l.file.owner.spend(unitCost) {
		const releaseEvery = 1 << 20
		if l.walked > l.released+releaseEvery {
			l.section.Release(l.released, l.walked)
			l.file.releaseTables()
			l.released = l.walked
		}
		l.starts = append(l.starts, l.walked)
		c := cursorAt(l.section, l.walked, maxUnitHeader)
		l.walked, _ = c.length()
		if c.failed {
			l.walked = l.section.Size()
		}
	}
	if i >= len(l.starts) {
		return 0, false
	}
	return l.starts[i], true
}

// all yields the units whose headers are sound.
func (l *unitList) all(yield func(*Unit) bool) {
	for i := 0; ; i++ {
		start, ok := l.startOf(i)
		if !ok {
			return
		}
		if u := l.at(start); u != nil && !yield(u) {
			return
		}
	}
}

// around returns the unit that holds an offset, or nil.
func (l *unitList) around(offset uint64) *Unit {
	for ok := true; ok && l.walked <= offset; {
		_, ok = l.startOf(len(l.starts))
	}
	if i := sort.Search(len(l.starts), func(i int) bool { return l.starts[i] > offset }); i > 0 {
		return l.at(l.starts[i-1])
	}
	return nil
}

func (u *Unit) cursor(offset uint64) cursor {
	if u.abbrevs == nil {
		u.load()
	}
	return cursor{data: u.data, at: offset}
}

// load reads the root entry, and the bases that the other entries depend on.
func (u *Unit) load() {
	c := cursorAt(u.section, u.start, u.end-u.start)
	u.data = c.bytes(min(u.end, max(uint64(len(c.data)), u.start)) - u.start)
	u.abbrevs = u.file.abbrevsAt(u.abbrevOffset, u.format)
	u.root = u.EntryAt(u.first)
	if u.file.isSplit {
		// The tables of a split unit are its own, and start after their headers.
		if u.version >= 5 {
			u.strOffsetsBase = 2 * u.offsetSize
			u.rangesBase, u.locationsBase = u.strOffsetsBase+4, u.strOffsetsBase+4
		}
		return
	}
	number := func(attr dwarf.Attr) uint64 { return u.root.Own(attr).number }
	u.strOffsetsBase, u.addrBase = number(dwarf.AttrStrOffsetsBase), number(dwarf.AttrAddrBase)|number(attrGNUAddrBase)
	u.rangesBase, u.locationsBase = number(dwarf.AttrRnglistsBase), number(dwarf.AttrLoclistsBase)
	u.splitRange = number(attrGNURangesBase)
	u.base, _ = u.root.Own(dwarf.AttrLowpc).address()
}

// Root returns the entry that describes the unit.
func (u *Unit) Root() Entry {
	if u.abbrevs == nil {
		u.load()
	}
	return u.root
}

// linked returns the unit that the linker saw: the skeleton of a split unit, or else u.
func (u *Unit) linked() *Unit {
	if u.skeleton != nil {
		return u.skeleton
	}
	return u
}

// Address returns an element of the unit's table of addresses.
func (u *Unit) Address(index uint64) (uint64, bool) {
	u = u.linked()
	return element(u.file.addr, u.addrBase, index, u.addressSize)
}

func (u *Unit) damaged(what string) {
	u.file.owner.damaged(u.file, u.start, what)
}
