package debuginfo

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/elfview"
)

// A Value is the value of an attribute. Asked for another kind than it is, it gives nothing.
type Value struct {
	unit   *Unit
	form   form
	number uint64
	data   []byte
}

// Valid reports whether the entry has the attribute.
func (v Value) Valid() bool { return v.form != 0 }

// Number returns a constant, a flag, an address or a section offset. A signed constant is sign-extended.
func (v Value) Number() (uint64, bool) {
	switch v.form {
	case formData1, formData2, formData4, formData8, formSdata, formUdata, formImplicitConst, formFlag, formFlagPresent, formSecOffset:
		return v.number, true
	}
	return v.address()
}

func (v Value) address() (uint64, bool) {
	switch v.form {
	case formAddr:
		return v.number, true
	case formAddrx, formAddrx1, formAddrx2, formAddrx3, formAddrx4, formGNUAddrIndex:
		return v.unit.Address(v.number)
	case formLLVMAddrxPlus:
		base, ok := v.unit.Address(v.number)
		return base + uint64(binary.LittleEndian.Uint32(v.data)), ok
	}
	return 0, false
}

// Bytes returns a block or an expression. It points into the file.
func (v Value) Bytes() []byte {
	switch v.form {
	case formBlock, formBlock1, formBlock2, formBlock4, formExprloc, formData16:
		return v.data
	}
	return nil
}

// Text returns a string.
func (v Value) Text() string {
	var section *elfview.Content
	u, offset, ok := v.unit, v.number, true
	switch v.form {
	case formString:
		return string(v.data)
	case formStrp:
		section = u.file.str
	case formLineStrp:
		section = u.file.lineStr
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrIndex:
		section = u.file.str
		offset, ok = element(u.file.strOffsets, u.strOffsetsBase, v.number, u.offsetSize)
	case formStrpSup, formGNUStrpAlt:
		shared := u.file.owner.supplement()
		if shared == nil {
			return ""
		}
		section = shared.str
	default:
		return ""
	}
	text, found := u.file.owner.stringAt(section, offset)
	if !ok || !found {
		u.damaged("a string")
		return ""
	}
	return text
}

type stringKey struct {
	section *elfview.Content
	offset  uint64
}

// stringAt returns the string at an offset of a section. Each is copied once, however many entries share it.
func (d *Data) stringAt(section *elfview.Content, offset uint64) (text string, ok bool) {
	key := stringKey{section, offset}
	if text, ok := d.strings[key]; ok {
		return text, true
	}
	for _, size := range [...]uint64{1 << 10, maxString} {
		c := cursorAt(section, offset, size)
		if text := c.string(); !c.failed && d.spend(uint64(len(text))) {
			d.strings[key] = string(text)
			return d.strings[key], true
		}
	}
	return "", false
}

func (v Value) isLocalReference() bool { return formRef1 <= v.form && v.form <= formRefUdata }

// SectionOffset returns where in .debug_info a reference leads; zero if it leads elsewhere.
func (v Value) SectionOffset() uint64 {
	switch {
	case v.form == formRefAddr:
		return v.number
	case v.isLocalReference():
		return v.unit.start + v.number
	}
	return 0
}

// Entry follows a reference, which may lead to another unit or file.
func (v Value) Entry() Entry {
	switch v.form {
	case formRefAddr:
		return v.unit.file.entryAt(v.number)
	case formRefSup4, formRefSup8, formGNURefAlt:
		if shared := v.unit.file.owner.supplement(); shared != nil {
			return shared.entryAt(v.number)
		}
	case formRefSig8:
		if u := v.unit.file.typeUnit(v.number); u != nil {
			return u.EntryAt(u.typeOffset)
		}
	}
	if v.isLocalReference() {
		return v.unit.EntryAt(v.number)
	}
	return Entry{}
}
