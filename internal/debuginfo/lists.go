package debuginfo

import (
	"debug/dwarf"
	"errors"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
)

// maxListBytes bounds a list of ranges or of locations.
const maxListBytes = 16 << 20

var errDamagedList = errors.New("damaged location list")

// The kinds of entry in a DWARF 5 location list. Range lists lack listDefault, so their later kinds are one less.
const (
	listEnd = iota
	listBaseIndex
	listIndexIndex
	listIndexLength
	listOffsets
	listDefault
	listBase
	listStartEnd
	listStartLength
	listGNUViews
)

// A list reads address ranges, each of which has an expression if they are locations.
type list struct {
	cursor
	unit        *Unit
	section     *elfview.Content
	isLocations bool
	base        uint64
	dropped     bool // the base is in code that the linker dropped

	low, high  uint64
	expression []byte
}

func (v Value) list(isLocations bool) list {
	u := v.unit
	l := list{unit: u, isLocations: isLocations, base: u.linked().base}
	offset, table := v.number, u.rangesBase
	switch {
	case isLocations && u.version >= 5:
		l.section, table = u.file.loclists, u.locationsBase
	case isLocations:
		l.section = u.file.loc
	case u.version >= 5:
		l.section = u.file.rnglists
	case u.skeleton != nil:
		l.section, offset = u.skeleton.file.ranges, offset+u.skeleton.splitRange
	default:
		l.section = u.file.ranges
	}
	ok := true
	if v.form == formRnglistx || v.form == formLoclistx {
		offset, ok = element(l.section, table, v.number, u.offsetSize)
		offset += table
	}
	l.cursor = cursor{at: offset, failed: !ok}
	return l
}

// ranges steps through the list. Where it is damaged, the list ends as failed.
func (l *list) ranges(yield func(low, high uint64) bool) {
	const maxEntry = 1 << 17
	for start := l.at; !l.failed; {
		if l.at+maxEntry > uint64(len(l.data)) && uint64(len(l.data)) < l.section.Size() {
			l.data = l.section.Prefix(l.at + maxEntry)
		}
		l.low, l.high, l.expression = 0, 0, nil
		more := false
		if l.unit.version >= 5 || (l.isLocations && l.unit.file.isSplit) {
			more = l.nextTagged()
		} else {
			more = l.nextPair()
		}
		if l.at-start > maxListBytes {
			l.fail()
		}
		if !more || l.failed || (l.low < l.high && !yield(l.low, l.high)) {
			return
		}
	}
}

func (l *list) address() uint64 { return l.fixed(l.unit.addressSize) }

func (l *list) indexed() uint64 {
	address, ok := l.unit.Address(l.unsigned())
	if !ok {
		l.fail()
	}
	return address
}

// nextPair reads an entry of DWARF 4.
func (l *list) nextPair() bool {
	low, high := l.address(), l.address()
	switch {
	case low == 0 && high == 0:
		return false
	case low == ^uint64(0)>>(64-8*l.unit.addressSize):
		l.base = high
	default:
		l.low, l.high = l.base+low, l.base+high
		if l.isLocations {
			l.expression = l.bytes(l.fixed(2))
		}
	}
	return true
}

// nextTagged reads an entry of DWARF 5, or a location of GNU's split DWARF 4.
func (l *list) nextTagged() bool {
	kind, isGNU := int(l.byte()), l.unit.version < 5
	if kind >= listDefault && !l.isLocations {
		kind++
	}
	switch kind {
	case listEnd:
		return false
	case listBaseIndex, listBase:
		if kind == listBase {
			l.base = l.address()
		} else {
			l.base = l.indexed()
		}
		l.dropped = l.base == 0 || l.base == ^uint64(0)
		return true
	case listGNUViews:
		l.unsigned()
		l.unsigned()
		return true
	case listIndexIndex:
		l.low, l.high = l.indexed(), l.indexed()
	case listIndexLength:
		l.low = l.indexed()
		if isGNU {
			l.high = l.low + l.fixed(4)
		} else {
			l.high = l.low + l.unsigned()
		}
	case listOffsets:
		l.low, l.high = l.base+l.unsigned(), l.base+l.unsigned()
		if l.dropped {
			l.high = l.low
		}
	case listDefault:
		l.high = ^uint64(0)
	case listStartEnd:
		l.low, l.high = l.address(), l.address()
	case listStartLength:
		l.low = l.address()
		l.high = l.low + l.unsigned()
	default:
		l.fail()
	}
	if l.isLocations && isGNU {
		l.expression = l.bytes(l.fixed(2))
	} else if l.isLocations {
		l.expression = l.bytes(l.unsigned())
	}
	return true
}

// Location returns the expression that holds at vaddr, or nil if none does.
func (v Value) Location(vaddr uint64) ([]byte, error) {
	switch v.form {
	case formSecOffset, formLoclistx, formData4, formData8:
	default:
		return v.Bytes(), nil
	}
	var otherwise []byte
	l := v.list(true)
	for low, high := range l.ranges {
		if low == 0 && high == ^uint64(0) {
			otherwise = l.expression
		} else if low <= vaddr && vaddr < high {
			return l.expression, nil
		}
	}
	if l.failed {
		return nil, errDamagedList
	}
	return otherwise, nil
}

// Ranges returns the addresses of an entry's code, less what the linker dropped.
func (e Entry) Ranges() [][2]uint64 {
	ranges, _ := e.appendRanges(nil)
	return ranges
}

// appendRanges also returns how many bytes of a list it read.
func (e Entry) appendRanges(ranges [][2]uint64) (_ [][2]uint64, work uint64) {
	if !e.Valid() || !e.abbrev.hasCode {
		return ranges, 0
	}
	before := len(ranges)
	if v := e.Own(dwarf.AttrRanges); v.Valid() {
		l := v.list(false)
		start := l.at
		for low, high := range l.ranges {
			ranges = append(ranges, [2]uint64{low, high})
		}
		work = min(l.at-start, maxListBytes)
		if l.failed {
			e.Unit.damaged("a range list")
			ranges, work = ranges[:before], min(work, l.section.Size())
		}
	} else if low, ok := e.Own(dwarf.AttrLowpc).address(); ok {
		end := e.Own(dwarf.AttrHighpc)
		high, isAddress := end.address()
		if !isAddress {
			high = low + end.number
		}
		ranges = append(ranges, [2]uint64{low, high})
	}
	kept := slices.DeleteFunc(ranges[before:], func(r [2]uint64) bool { return !e.Unit.file.owner.isLive(r[0], r[1]) })
	return ranges[:before+len(kept)], work + rangeCost*uint64(len(kept))
}

// isLive tells real code from what the linker dropped, which it leaves at 0, 1, -1 or -2.
func (d *Data) isLive(low, high uint64) bool {
	return low >= max(d.source.CodeStart, 2) && low < high
}
