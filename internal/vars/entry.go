package vars

import (
	"debug/dwarf"

	"github.com/fpstack/fpstack/internal/debuginfo"
)

// An entry is a debugging information entry, which remembers what was read of it.
// A nil one has no attributes and no children.
type entry struct {
	raw         debuginfo.Entry
	tag         dwarf.Tag
	pool        pool
	inner       []*entry
	calls       []*entry
	enumeration *enumeration
	typeName    string
	// adopted says that it is among some entry's children. Damaged DWARF can give it
	// many parents, and a search of such a tree would never end.
	adopted bool
}

// A pool gives each entry one identity.
type pool map[debuginfo.Entry]*entry

func (p pool) entry(raw debuginfo.Entry) *entry {
	if raw.Valid() && p[raw] == nil {
		p[raw] = &entry{raw: raw, tag: raw.Tag, pool: p}
	}
	return p[raw]
}

// attribute looks in the entry and then, for what its copies share, in the one that it is a copy of.
func (e *entry) attribute(attr dwarf.Attr) (none debuginfo.Value) {
	if e == nil {
		return none
	}
	switch attr {
	case dwarf.AttrName, dwarf.AttrType, dwarf.AttrConstValue, dwarf.AttrDeclLine, dwarf.AttrArtificial:
		return e.raw.Inherited(attr)
	}
	return e.raw.Own(attr)
}

func (e *entry) has(attr dwarf.Attr) bool { return e.attribute(attr).Valid() }

func (e *entry) number(attr dwarf.Attr) (uint64, bool) { return e.attribute(attr).Number() }

func (e *entry) block(attr dwarf.Attr) []byte { return e.attribute(attr).Bytes() }

func (e *entry) text(attr dwarf.Attr) string {
	const maxName = 1024
	text := e.attribute(attr).Text()
	if len(text) > maxName {
		return text[:maxName] + "..."
	}
	return text
}

func (e *entry) name() string { return e.text(dwarf.AttrName) }

func (e *entry) follow(attr dwarf.Attr) *entry {
	if e == nil {
		return nil
	}
	return e.pool.entry(e.attribute(attr).Entry())
}

func (e *entry) ranges() [][2]uint64 {
	if e == nil {
		return nil
	}
	return e.raw.Ranges()
}

func (e *entry) children() []*entry {
	if e == nil {
		return nil
	}
	if e.inner == nil {
		e.inner = []*entry{}
		for raw := range e.raw.Children() {
			child := e.pool.entry(raw)
			if child.adopted || len(e.inner) == maxChildren {
				break
			}
			e.inner, child.adopted = append(e.inner, child), true
		}
	}
	return e.inner
}

// location returns the expression that holds at vaddr, or nil.
func (e *entry) location(attr dwarf.Attr, vaddr uint64) ([]byte, error) {
	if !e.has(attr) {
		return nil, nil
	}
	expression, err := e.attribute(attr).Location(vaddr)
	if err != nil {
		return nil, errDamaged
	}
	return expression, nil
}
