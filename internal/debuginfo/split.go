package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"path"

	"github.com/fpstack/fpstack/internal/elfview"
)

// unsplit returns the unit that has the entries: for a skeleton, the one in a .dwo or .dwp file.
func (u *Unit) unsplit() *Unit {
	if u.full != nil {
		return u.full
	}
	u.full = u
	root, d := u.Root(), u.file.owner
	name := cmp.Or(root.Own(dwarf.AttrDwoName).Text(), root.Own(attrGNUDwoName).Text())
	if name == "" {
		return u
	}
	if split := d.findSplit(u.splitID(), root.Own(dwarf.AttrCompDir).Text(), name); split != nil {
		split.skeleton, u.full = u, split
	} else {
		d.warnOnce("split", "%s is missing or from another build, so inlined calls are not shown; use --debug-dir", name)
	}
	return u.full
}

func (u *Unit) splitID() uint64 {
	if u.version >= 5 {
		return u.id
	}
	return u.Root().Own(attrGNUDwoID).number
}

func (d *Data) findSplit(id uint64, directory, name string) *Unit {
	if !d.packsSought {
		d.packsSought = true
		for found := range d.source.Packages {
			d.packs = append(d.packs, d.newPack(found))
		}
	}
	for _, p := range d.packs {
		if u := p.unit(p.compiled, id); u != nil {
			return u
		}
	}
	for found := range d.source.Objects(directory, name) {
		for u := range d.newFile(found, path.Base(name), ".dwo").units {
			if u.typeOffset == 0 && u.splitID() == id {
				return u
			}
		}
	}
	return nil
}

// A pack is a .dwp file: the sections of many .dwo files end to end, and an index of each unit's share.
type pack struct {
	whole           *file
	compiled, types *elfview.Content
	units           map[packKey]*Unit
}

type packKey struct {
	index *elfview.Content
	id    uint64
}

func (d *Data) newPack(from *elfview.File) *pack {
	return &pack{
		whole: d.newFile(from, "the .dwp file", ".dwo"), units: map[packKey]*Unit{},
		compiled: from.Content(".debug_cu_index"), types: from.Content(".debug_tu_index"),
	}
}

// unit finds a unit in one of the two indexes, or returns nil.
func (p *pack) unit(index *elfview.Content, id uint64) *Unit {
	key := packKey{index, id}
	u, ok := p.units[key]
	if !ok {
		if f := p.share(index, id); f != nil && len(f.lists) > 0 {
			u = f.info().at(0)
		}
		p.units[key] = u
	}
	return u
}

func (p *pack) share(index *elfview.Content, id uint64) *file {
	const header, maxColumns, maxProbes = 16, 16, 4096
	word := func(base, i uint64) uint64 {
		value, _ := element(index, base, i, 4)
		return value
	}
	version, columns, units, slots := word(0, 0), word(0, 1), word(0, 2), word(0, 3)
	var row uint64
	for probe := range min(slots, maxProbes) {
		slot := (id + probe*(id>>32|1)) & (slots - 1)
		found, _ := element(index, header, slot, 8)
		if at := word(header+8*slots, slot); at == 0 || found == id {
			row = at
			break
		}
	}
	if row == 0 || row > units || columns > maxColumns {
		return nil
	}
	whole, table := p.whole, header+12*slots
	f := &file{owner: whole.owner, name: whole.name, isSplit: true, pack: p, str: whole.str, abbrevs: map[abbrevKey]*abbrevTable{}}
	for column := range columns {
		cut := func(section *elfview.Content) *elfview.Content {
			offset, size := word(table, row*columns+column), word(table, (units+row)*columns+column)
			c := cursorAt(section, offset, size)
			return elfview.Plain(c.bytes(size))
		}
		switch kind := word(table, column); {
		case kind == 1:
			f.addList(cut(whole.info().section), false)
		case kind == 2:
			f.addList(cut(whole.lists[len(whole.lists)-1].section), true)
		case kind == 3:
			f.abbrev = cut(whole.abbrev)
		case kind == 5 && version == 2:
			f.loc = cut(whole.loc)
		case kind == 5:
			f.loclists = cut(whole.loclists)
		case kind == 6:
			f.strOffsets = cut(whole.strOffsets)
		case kind == 8 && version != 2:
			f.rnglists = cut(whole.rnglists)
		}
	}
	return f
}
