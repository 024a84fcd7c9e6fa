package ruby

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/vmem"
)

// A method is what we know of one method entry.
type method struct {
	proof
	methodFields
	name string
	site *lang.Site // has the qualified name
}

type methodFields struct{ definition, owner, id, function uint64 }

// methodOf returns the method of a frame, or nil if it is in none.
func (n *namer) methodOf(addr uint64, copied vmem.Frozen) (m *method, rests basis) {
	if !isObject(addr) {
		return nil, always
	}
	if m := n.methods[addr]; m != nil && m.epoch == n.epoch {
		return m, always
	}
	head := remote.Struct{Data: copied.Bytes(addr), Arch: n.Arch()}
	if len(head.Data) < svarMethod+8 {
		head, _ = n.Struct(addr, svarMethod+8)
		rests = ifSameEpoch
	}
	switch {
	case head.Data == nil:
		return nil, rests
	case head.Word(0)&imemoMask == imemoMent:
		rests = always
	case head.Word(0)&imemoMask == imemoSvar && isObject(head.Word(svarMethod)):
		addr = head.Word(svarMethod)
	default:
		return nil, rests
	}
	m = n.methodAt(addr)
	if m != nil {
		return m, max(rests, n.basisOf(&m.proof))
	}
	// A holder of special variables may have a lexical scope instead. An old one was there at the capture.
	if flags, _ := n.Word(addr); flags&n.flagOld == n.flagOld {
		return nil, max(rests, ifNoneGrewOld)
	}
	return nil, ifSameEpoch
}

func (n *namer) methodAt(addr uint64) *method {
	m := n.methods[addr]
	if m != nil && n.current(&m.proof) {
		return m
	}
	entry, ok := n.Struct(addr, objectSize)
	if !ok || entry.Word(0)&imemoMask != imemoMent {
		delete(n.methods, addr)
		return nil
	}
	definition, ok := n.Struct(entry.Word(methodDefinition), definitionID+8)
	if !ok {
		return nil
	}
	fields := methodFields{definition: entry.Word(methodDefinition), owner: entry.Word(methodOwner), id: definition.Word(definitionID)}
	if definition.Data[0]&0xf == typeCFunc {
		fields.function = definition.Word(definitionCFunc)
	}
	old := entry.Word(0)&n.flagOld == n.flagOld
	if m != nil && m.old && old && m.methodFields == fields {
		m.epoch = n.epoch
		return m
	}
	name, ok := n.idName(fields.id)
	if !ok {
		return nil
	}
	m = &method{methodFields: fields, name: name}
	m.site = n.intern(siteKey{function: n.qualifier(fields.owner) + name})
	n.noteRead(&m.proof, old)
	return n.methods.Put(addr, m)
}
