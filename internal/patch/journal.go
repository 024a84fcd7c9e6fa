package patch

import (
	"encoding/binary"
	"slices"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/vmem"
)

// An Installation is a handler in a process, with the journal of all that was changed for it. It may be a dead run's.
type Installation struct {
	Process
	base    uint64
	entries int
}

type entryKind uint8

const (
	endOfJournal entryKind = iota
	areaEntry
	jumpEntry
	hopEntry    // a jump that a short one leads to
	markerEntry // a marker's pointer
	dataEntry   // any other change, which its maker undoes unless it dies
)

// An entry never spans two pages, so it is written whole or not at all.
type entry struct {
	Addr           uint64
	Original, Ours [8]byte
	Inode          uint32 // the low bits of that of the mapping, for a dataEntry
	Kind           entryKind
	Size           uint8
	_              [2]byte
}

const entrySize = 32

func (e *entry) ours() []byte { return e.Ours[:min(e.Size, 8)] }

// Find returns the installations in a process. It takes no account of who made them.
func Find(process Process, mappings vmem.Map) (found []*Installation) {
	for _, m := range mappings {
		if m.Path == "/memfd:"+fileName && m.Perm&vmem.Shared != 0 && m.End-m.Start+m.Offset == handler.Size {
			found = append(found, &Installation{Process: process, base: m.Start - m.Offset})
		}
	}
	return found
}

func (in *Installation) turn(on byte) error { return in.write(in.base+handler.OnAt, []byte{on}) }

func (in *Installation) note(e entry) error {
	at := handler.JournalAt + uint64(in.entries)*entrySize
	if at+2*entrySize > handler.SitesAt {
		return errTooMany
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, e) // its size is fixed
	in.entries++
	return in.write(in.base+at, encoded)
}

// change notes a jump and then writes it.
func (in *Installation) change(addr uint64, jump []byte, hop bool) error {
	e := entry{Addr: addr, Kind: jumpEntry, Size: uint8(len(jump))}
	if hop {
		e.Kind = hopEntry
	}
	copy(e.Ours[:], jump)
	if _, err := in.Memory.ReadAt(e.Original[:e.Size], int64(addr)); err != nil {
		return err
	}
	if err := in.note(e); err != nil {
		return err
	}
	return in.write(addr, jump)
}

// NoteChange records a change of up to eight bytes that the caller is about to make to a mapped file.
func (in *Installation) NoteChange(addr uint64, original, ours []byte, inode uint64) {
	e := entry{Addr: addr, Kind: dataEntry, Size: uint8(len(ours)), Inode: uint32(inode)}
	copy(e.Original[:], original)
	copy(e.Ours[:], ours)
	_ = in.note(e) // it matters only if we die
}

// NoteMarker records that the caller is about to set a marker's pointer.
func (in *Installation) NoteMarker(pointer, value uint64) {
	e := entry{Addr: pointer, Kind: markerEntry, Size: uint8(in.Arch.WordSize)}
	binary.LittleEndian.PutUint64(e.Ours[:], value)
	_ = in.note(e) // it matters only if we die
}

func (in *Installation) readJournal() (entries []entry) {
	page := make([]entry, 4096/entrySize)
	raw := make([]byte, 4096)
	for at := uint64(handler.JournalAt); at < handler.SitesAt; at += uint64(len(raw)) {
		if _, err := in.Memory.ReadAt(raw, int64(in.base+at)); err != nil {
			break
		}
		_, _ = binary.Decode(raw, binary.LittleEndian, page) // the sizes are equal
		end := slices.IndexFunc(page, func(e entry) bool { return e.Kind == endOfJournal })
		if end >= 0 {
			return append(entries, page[:end]...)
		}
		entries = append(entries, page...)
	}
	return entries
}

// Markers returns the pointers that still lead to the installation, with their values.
func (in *Installation) Markers() map[uint64]uint64 {
	markers := map[uint64]uint64{}
	for _, e := range in.readJournal() {
		if e.Kind == markerEntry && in.holds(e.Addr, e.ours()) {
			markers[e.Addr] = binary.LittleEndian.Uint64(e.Ours[:])
		}
	}
	return markers
}

// Restore turns the handler off and takes out the jumps, the last first. It leaves alone what has been changed or
// unloaded since. It reports false, having done only the first, if a thread may go on at a hop.
func (in *Installation) Restore(threads Threads) bool {
	_ = in.turn(0)
	entries := in.readJournal()
	moves := map[uint64]uint64{}
	for i, e := range entries {
		if e.Kind != hopEntry {
			continue
		}
		if threads.Resumed(e.Addr) {
			return false
		}
		if i+1 < len(entries) && in.holds(e.Addr, e.ours()) {
			moves[e.Addr] = entries[i+1].Addr // the short jump
		}
	}
	threads.Move(moves)
	for i, e := range slices.Backward(entries) {
		// Another library may have come to have a short jump's two bytes, but not its hop's five.
		if i > 0 && entries[i-1].Kind == hopEntry && e.Size == 2 && !in.holds(entries[i-1].Addr, entries[i-1].ours()) {
			continue
		}
		if (e.Kind == jumpEntry || e.Kind == hopEntry) && in.holds(e.Addr, e.ours()) {
			_ = in.write(e.Addr, e.Original[:len(e.ours())])
		}
	}
	return true
}

// RestoreData undoes what NoteChange has recorded. It is for a dead run's installation.
func (in *Installation) RestoreData(mappings vmem.Map) {
	for i, e := range slices.Backward(in.readJournal()) {
		if m := mappings.Find(e.Addr); e.Kind == dataEntry && m != nil && uint32(m.Inode) == e.Inode && in.holds(e.Addr, e.ours()) {
			// With its size at zero it is not undone twice, which for a counter would be wrong.
			const sizeAt = 29
			_ = in.write(in.base+handler.JournalAt+uint64(i)*entrySize+sizeAt, []byte{0})
			_ = in.write(e.Addr, e.Original[:len(e.ours())])
		}
	}
}

// liveAreas returns those that are still mapped.
func (in *Installation) liveAreas() (starts []uint64) {
	for _, e := range in.readJournal() {
		if e.Kind == areaEntry && in.holds(e.Addr, binary.LittleEndian.AppendUint64(nil, in.base)) {
			starts = append(starts, e.Addr)
		}
	}
	return starts
}

// Code returns a test for the addresses of the installation's code.
func (in *Installation) Code() func(addr uint64) bool {
	starts := in.liveAreas()
	return func(addr uint64) bool {
		return addr-in.base < handler.JournalAt || slices.ContainsFunc(starts, func(start uint64) bool { return addr-start < areaSize })
	}
}

// Unmap removes the installation. Nothing may lead to its code any more, and no thread may be there.
func (in *Installation) Unmap(caller Caller) error {
	for _, start := range in.liveAreas() {
		if _, err := caller.Syscall("munmap", start, areaSize); err != nil {
			return err
		}
	}
	_, err := caller.Syscall("munmap", in.base, handler.Size)
	return err
}

// HasCalled reports whether a thread that is in the vDSO may have come there from the handler.
func (in *Installation) HasCalled(sp uint64) bool {
	_, found := handler.FindFrame(in.base, sp, in.Memory)
	return found
}
