package debuginfo

import "debug/dwarf"

const (
	maxAttributes = 256 // in one entry
	// maxAbbrevBytes is what an abbreviation with maxAttributes takes, with room to spare.
	maxAbbrevBytes = 32 * maxAttributes
)

// An abbrev is the layout that a kind of entry shares.
type abbrev struct {
	tag           dwarf.Tag
	hasChildren   bool
	hasCode       bool // it has an address or ranges
	isDeclaration bool
	size          uint64 // of all its attributes, or variableSize
	fields        []field
}

type field struct {
	attr     dwarf.Attr
	form     form
	size     uint64
	implicit int64
}

// An abbrevTable is parsed only as far as the codes that have been asked for:
// of most units, only the first entry is ever read.
type abbrevTable struct {
	file *file
	format
	next     uint64 // the offset of what is not parsed yet
	ended    bool
	inOrder  []*abbrev // codes 1, 2, 3...
	unsorted map[uint64]*abbrev
}

type abbrevKey struct {
	offset uint64
	format
}

func (f *file) abbrevsAt(offset uint64, with format) *abbrevTable {
	key := abbrevKey{offset, with}
	if f.abbrevs[key] == nil {
		f.abbrevs[key] = &abbrevTable{file: f, format: with, next: offset}
	}
	return f.abbrevs[key]
}

// find returns nil for a code that the table lacks.
func (t *abbrevTable) find(code uint64) *abbrev {
	for {
		if code-1 < uint64(len(t.inOrder)) {
			return t.inOrder[code-1]
		}
		if found := t.unsorted[code]; found != nil || t.ended {
			return found
		}
		t.ended = !t.parseNext()
	}
}

func (t *abbrevTable) parseNext() bool {
	c := cursorAt(t.file.abbrev, t.next, maxAbbrevBytes)
	code := c.unsigned()
	if code == 0 {
		return false
	}
	a := &abbrev{tag: dwarf.Tag(c.unsigned()), hasChildren: c.byte() != 0}
	fields := make([]field, 0, 32)
	for len(fields) <= maxAttributes {
		f := field{attr: dwarf.Attr(c.unsigned()), form: form(c.unsigned())}
		if f.attr == 0 && f.form == 0 {
			break
		}
		if f.form == formImplicitConst {
			f.implicit = c.signed()
		}
		f.size = t.sizeOf(f.form)
		if f.size == variableSize || a.size == variableSize {
			a.size = variableSize
		} else {
			a.size += f.size
		}
		a.hasCode = a.hasCode || f.attr == dwarf.AttrLowpc || f.attr == dwarf.AttrRanges
		a.isDeclaration = a.isDeclaration || f.attr == dwarf.AttrDeclaration
		fields = append(fields, f)
	}
	if c.failed || len(fields) > maxAttributes || !t.file.owner.spend(c.at-t.next) {
		return false
	}
	a.fields, t.next = append(a.fields, fields...), c.at
	if code == uint64(len(t.inOrder))+1 {
		t.inOrder = append(t.inOrder, a)
		return true
	}
	if t.unsorted == nil {
		t.unsorted = map[uint64]*abbrev{}
	}
	t.unsorted[code] = a
	return true
}
