package debuginfo

import (
	"debug/dwarf"
	"iter"
)

// maxOrigins bounds a chain of references from a copy of a function to its declaration.
const maxOrigins = 16

// An Entry is a debugging information entry. Entries can be compared; the zero Entry is none.
type Entry struct {
	Unit *Unit
	Tag  dwarf.Tag

	abbrev *abbrev
	at     uint64 // the offset in the unit of its attributes
}

// Valid reports whether there is an entry.
func (e Entry) Valid() bool { return e.abbrev != nil }

// EntryAt returns the entry at an offset from the start of the unit.
func (u *Unit) EntryAt(offset uint64) Entry {
	c := u.cursor(offset)
	if offset < u.first {
		c.fail()
	}
	e := u.begin(&c)
	if !e.Valid() {
		u.damaged("an entry")
	}
	return e
}

// begin reads the code of an entry. There is none at the end of a list of children.
func (u *Unit) begin(c *cursor) Entry {
	code := c.unsigned()
	if code == 0 {
		return Entry{}
	}
	a := u.abbrevs.find(code)
	if a == nil {
		c.fail()
		return Entry{}
	}
	return Entry{Unit: u, Tag: a.tag, abbrev: a, at: c.at}
}

// next reads an entry and steps over its attributes.
func (u *Unit) next(c *cursor) Entry {
	e := u.begin(c)
	if e.Valid() {
		e.skipAttributes(c)
	}
	if c.failed {
		u.damaged("an entry")
		return Entry{}
	}
	return e
}

func (e Entry) skipAttributes(c *cursor) {
	if e.abbrev.size != variableSize {
		c.bytes(e.abbrev.size)
		return
	}
	e.Unit.skip(c, e.abbrev.fields)
}

func (u *Unit) skip(c *cursor, fields []field) {
	for i := range fields {
		if f := &fields[i]; f.size != variableSize {
			c.at += f.size
		} else {
			u.read(c, f.form)
		}
	}
	c.bytes(0) // it fails past the end
}

// inside returns a cursor at the first child.
func (e Entry) inside() cursor {
	c := e.Unit.cursor(e.at)
	e.skipAttributes(&c)
	return c
}

// skipChildren moves a cursor from the first child of e to its next sibling.
func (e Entry) skipChildren(c *cursor) {
	if !e.abbrev.hasChildren {
		return
	}
	if v := e.Own(dwarf.AttrSibling); v.isLocalReference() && v.number > c.at {
		c.at = v.number
		return
	}
	for depth := 1; depth > 0 && c.more(); {
		if child := e.Unit.next(c); !child.Valid() {
			depth--
		} else if child.abbrev.hasChildren {
			depth++
		}
	}
}

// Children yields the entries directly under e.
func (e Entry) Children() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if !e.Valid() || !e.abbrev.hasChildren {
			return
		}
		for c := e.inside(); c.more(); {
			child := e.Unit.next(&c)
			if !child.Valid() || !yield(child) {
				return
			}
			child.skipChildren(&c)
		}
	}
}

// Own returns an attribute of the entry itself.
func (e Entry) Own(attr dwarf.Attr) Value {
	if !e.Valid() {
		return Value{}
	}
	for i := range e.abbrev.fields {
		f := &e.abbrev.fields[i]
		if f.attr != attr {
			continue
		}
		c := e.Unit.cursor(e.at)
		e.Unit.skip(&c, e.abbrev.fields[:i])
		v := e.Unit.read(&c, f.form)
		v.unit = e.Unit
		if v.form == formImplicitConst {
			v.number = uint64(f.implicit)
		}
		return v
	}
	return Value{}
}

// Inherited returns an attribute of the entry, or else of what it is a copy or the definition of.
func (e Entry) Inherited(attr dwarf.Attr) Value {
	for from := range e.origins() {
		if v := from.Own(attr); v.Valid() {
			return v
		}
	}
	return Value{}
}

// origins yields e, then the abstract entry that it is a copy of, then the declaration.
func (e Entry) origins() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for range maxOrigins {
			if !e.Valid() || !yield(e) {
				return
			}
			origin := e.Own(dwarf.AttrAbstractOrigin)
			if !origin.Valid() {
				origin = e.Own(dwarf.AttrSpecification)
			}
			e = origin.Entry()
		}
	}
}
