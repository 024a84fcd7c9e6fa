package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"strings"
)

const maxQualifiers, maxSourceName = 16, 16 << 10

// A Call is a function at an address, and the place in it that the address belongs to.
type Call struct {
	Function Entry // none where there is a line table alone
	File     string
	Line     int
}

// CallsAt returns the calls at vaddr, innermost first: all but the last are inlined.
func (d *Data) CallsAt(vaddr uint64) []Call {
	u := d.unitAt(vaddr)
	if u == nil {
		return nil
	}
	lines := u.lineTable()
	row := lines.rowAt(vaddr)
	place := Call{File: lines.path(uint64(row.file)), Line: int(row.Line)}
	if row.Address == 0 {
		place = Call{}
	}
	function := u.functionAt(vaddr)
	if !function.Valid() {
		if place.Line == 0 {
			return nil
		}
		return []Call{place}
	}
	chain := function.inlinedAt(vaddr)
	calls := make([]Call, len(chain))
	for i := range calls {
		e := chain[len(chain)-1-i]
		place.Function = e
		calls[i], place = place, Call{}
		if file, ok := e.Own(dwarf.AttrCallFile).Number(); ok {
			place.File = lines.path(file)
		}
		line, _ := e.Own(dwarf.AttrCallLine).Number()
		place.Line = int(uint32(line))
	}
	return calls
}

// LinkageName returns the name that the linker knows a function by, or "".
// GCC gives none to what is local to a file.
func (e Entry) LinkageName() string {
	for from := range e.origins() {
		if name := cmp.Or(from.Own(dwarf.AttrLinkageName).Text(), from.Own(attrMIPSLinkageName).Text()); name != "" {
			return name
		}
	}
	return ""
}

const (
	languageC89, languageC, languageC99, languageC11 = 0x01, 0x02, 0x0c, 0x1d
	languageGo, languageAssembler                    = 0x16, 0x8001
)

func (u *Unit) language() uint64 { return u.Root().Own(dwarf.AttrLanguage).number }

// IsAssembly reports whether e comes from an assembler, which describes each alias as a function.
func (e Entry) IsAssembly() bool { return e.Valid() && e.Unit.language() == languageAssembler }

// SourceName returns a function's name with the namespaces, types and functions around it, or "".
func (e Entry) SourceName() string {
	name := e.Inherited(dwarf.AttrName).Text()
	if name == "" {
		return ""
	}
	name = name[:min(len(name), maxSourceName)]
	switch e.Unit.language() {
	case languageC89, languageC, languageC99, languageC11, languageGo, languageAssembler:
		return name
	}
	d, declared := e.Unit.file.owner, e.declaration()
	if known, ok := d.sourceNames[declared]; ok {
		return known
	}
	for scope, depth := declared.parent(), 0; scope.Valid() && depth < maxQualifiers; scope, depth = scope.declaration().parent(), depth+1 {
		if qualifier := scope.qualifier(name); len(qualifier)+len(name) < maxSourceName {
			name = qualifier + "::" + name
		}
	}
	d.sourceNames[declared] = name
	return name
}

func (e Entry) declaration() Entry {
	last := e
	for from := range e.origins() {
		last = from
	}
	return last
}

// qualifier spells a scope as a demangler would.
func (e Entry) qualifier(of string) string {
	name := cmp.Or(e.Inherited(dwarf.AttrName).Text(), e.Own(dwarf.AttrSignature).Entry().Own(dwarf.AttrName).Text())
	switch {
	case name != "":
		return name
	case e.Tag == dwarf.TagNamespace:
		return "(anonymous namespace)"
	case strings.HasPrefix(of, "operator()"):
		return "{lambda}"
	}
	return "{unnamed type}"
}
