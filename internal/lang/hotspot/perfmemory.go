package hotspot

import (
	"bytes"

	"github.com/fpstack/fpstack/internal/remote"
)

// PerfMemory holds the counters that jstat shows: a prologue, then entries, each with its name and its value.
type perfMemoryLayout struct {
	start, top                     field // static
	firstEntry                     field // of the PerfDataPrologue
	length, nameOffset, dataOffset field // of a PerfDataEntry
	headerSize                     uint64
}

func (l *perfMemoryLayout) read(v *vmStructs) {
	l.start, l.top = v.optional("PerfMemory::_start"), v.optional("PerfMemory::_top")
	l.firstEntry = v.optional("PerfDataPrologue::entry_offset")
	l.length = v.optional("PerfDataEntry::entry_length")
	l.nameOffset, l.dataOffset = v.optional("PerfDataEntry::name_offset"), v.optional("PerfDataEntry::data_offset")
	l.headerSize = v.extent(l.firstEntry, l.length, l.nameOffset, l.dataOffset)
}

// perfCounter returns the address of a counter's value. There are none under -XX:-UsePerfData.
func (v *vm) perfCounter(name string) (uint64, bool) {
	const maxSize = 2 << 20
	l := &v.layout.perfMemory
	start, hasStart := v.static(l.start)
	top, hasTop := v.static(l.top)
	if !hasStart || !hasTop || top-start > maxSize || top-start < l.headerSize {
		return 0, false
	}
	all, ok := v.now.Struct(start, top-start)
	if !ok {
		return 0, false
	}
	wanted := []byte(name + "\x00")
	for at := l.firstEntry.of(all); at <= top-start-l.headerSize; {
		entry := remote.Struct{Data: all.Data[at:]}
		length, nameAt := l.length.of(entry), l.nameOffset.of(entry)
		if length == 0 || length > uint64(len(entry.Data)) || nameAt > length {
			break
		}
		if bytes.HasPrefix(entry.Data[nameAt:], wanted) {
			return start + at + l.dataOffset.of(entry), true
		}
		at += length
	}
	return 0, false
}
