package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A space is an address space, and all that we have changed in it. The zero space has nothing.
type space struct {
	arch    *regs.Arch
	isa     *isa.ISA
	process *ptrace.Process
	memory  writer
	cache   *symbols.Cache
	symbols *symbols.Space
	tasks   int

	images    []image
	origins   map[image]origin
	sites     map[uint64]*site
	changes   map[uint64]change
	counters  map[uint64]image // the semaphores that we have raised
	withdrawn map[withdrawal]change
	spare     map[image]spare
	registers tracee.Breakpoints
	calls     map[int][]binding
	guards
	patches
	returns
	parked []parkedMarker
	// repeats is where threads have been put back to after a hit in the handler, and so hit once more for the same call.
	repeats map[position]bool

	synced, disarmed bool
}

// A change is bytes of ours in place of the program's.
type change struct {
	image          image
	original, ours []byte
	pointer        bool // it is a marker's, and not code
}

func (e *engine) openSpace(pid int) (*space, error) {
	s := &space{
		cache: e.Modules, sites: map[uint64]*site{}, changes: map[uint64]change{},
		counters: map[uint64]image{}, spare: map[image]spare{}, origins: map[image]origin{},
	}
	if err := s.open(pid); err != nil {
		return nil, err
	}
	s.arch, s.isa, s.calls = s.process.Arch(), isa.For(s.process.Arch()), e.callsOn(s.process.Arch())
	s.seen, s.knowsTraps = map[uint64]bool{}, !e.mayPatch(s) || !patch.Supports(s.arch) && e.Policy != PatchOnly
	return s, nil
}

func (s *space) open(pid int) (err error) {
	s.process, err = ptrace.Open(pid)
	if err != nil {
		return err
	}
	s.memory, err = openWriter(s.process)
	if err != nil {
		s.close()
	}
	return err
}

// pid returns that of the process whose space it is, or zero.
func (s *space) pid() int {
	if s.process == nil {
		return 0
	}
	return s.process.PID()
}

func (s *space) close() {
	if s.process != nil {
		_, _ = s.process.Close(), s.memory.Close()
	}
}

// remap reads the mappings again, and returns the images that are there now.
func (s *space) remap() (present []image, ok bool) {
	mappings, err := s.process.Mappings()
	if err != nil {
		return nil, false
	}
	fault := elfview.Guard(func() { // even a file that has been cut short must not keep us from disarming
		if s.symbols == nil {
			s.symbols = newSymbols(s.cache, s.process, mappings)
		} else {
			s.symbols.Update(mappings)
		}
		present = imagesOf(s.symbols)
	})
	// One that cannot be opened again, as for lack of a descriptor, still has our changes.
	for _, i := range s.images {
		if s.origins[i].inode != 0 && s.origins[i] == i.originIn(mappings) && !slices.Contains(present, i) {
			present = append(slices.DeleteFunc(present, func(other image) bool { return other.bias == i.bias }), i)
		}
	}
	return present, fault == nil
}

// An origin is the file, and the offset in it, of an image's code.
type origin struct{ inode, offset uint64 }

func (i image) originIn(mappings vmem.Map) origin {
	start, _, _ := i.Text()
	if m := mappings.Find(i.bias + start); m != nil {
		return origin{m.Inode, m.Offset + i.bias + start - m.Start}
	}
	return origin{}
}

// unload forgets the changes to images that are gone, whose addresses may be something else's now.
func (s *space) unload(present []image) (changed bool) {
	gone := func(i image) bool { return !slices.Contains(present, i) }
	if !slices.ContainsFunc(s.images, gone) {
		return false
	}
	for _, i := range s.images {
		if start, end, _ := i.Text(); gone(i) {
			maps.DeleteFunc(s.seen, func(addr uint64, _ bool) bool { return i.holds(addr) })
			if s.patcher != nil {
				s.patcher.Unload(i.bias+start, (i.bias+end)|4095) // with the padding after it
			}
		}
	}
	maps.DeleteFunc(s.patched, func(_ uint64, site *site) bool { return gone(site.image) })
	s.images = slices.DeleteFunc(s.images, gone)
	maps.DeleteFunc(s.sites, func(_ uint64, site *site) bool { return gone(site.image) })
	s.withdraw(gone)
	maps.DeleteFunc(s.spare, func(i image, _ spare) bool { return gone(i) })
	maps.DeleteFunc(s.origins, func(i image, _ origin) bool { return gone(i) })
	for _, site := range s.sites {
		site.plan = nil // its scratch area may have been a neighbour's
	}
	for i, addr := range s.registers {
		if s.sites[addr] == nil {
			s.registers[i] = 0
		}
	}
	return true
}

// disarm undoes every change. The sites stay known, for a thread that has already hit one.
func (s *space) disarm() {
	s.registers, s.disarmed = tracee.Breakpoints{}, true
	if s.process == nil || len(s.changes)+len(s.counters) == 0 {
		return
	}
	if present, ok := s.remap(); ok {
		s.unload(present)
	}
	for addr, p := range s.changes {
		s.restore(addr, p)
	}
	for addr := range s.counters {
		_ = s.count(addr, -1)
	}
	s.withdraw(func(image) bool { return true })
}

// write writes bytes, and keeps what was there at first. The same address always takes as many.
func (s *space) write(addr uint64, ours []byte, in image) error {
	p, known := s.changes[addr]
	if !known {
		p = change{image: in, original: make([]byte, len(ours))}
		if _, err := s.process.ReadAt(p.original, int64(addr)); err != nil {
			return err
		}
	}
	if !known && addr != s.spare[in].scratch {
		s.noteChange(addr, p.original, ours)
	}
	if _, err := s.memory.WriteAt(ours, int64(addr)); err != nil {
		return errors.Unwrap(err)
	}
	p.ours = ours
	s.changes[addr] = p
	return nil
}

// restore leaves alone what the program has changed since. A scratch area is always
// put back, since a child may have been forked with any of its contents.
func (s *space) restore(addr uint64, p change) {
	now := make([]byte, len(p.ours))
	if _, err := s.process.ReadAt(now, int64(addr)); err == nil && (bytes.Equal(now, p.ours) || addr == s.spare[p.image].scratch) {
		_, _ = s.memory.WriteAt(p.original, int64(addr))
	}
}

// count adds to a static marker's semaphore, which other tools may have raised too.
func (s *space) count(addr uint64, by int) error {
	value, ok := s.load(addr, 2)
	if !ok || int(value)+by < 0 {
		return unix.EFAULT
	}
	changed := wordBytes(value + uint64(by))[:2]
	if by > 0 {
		s.noteChange(addr, wordBytes(value)[:2], changed)
	}
	_, err := s.memory.WriteAt(changed, int64(addr))
	return err
}

// noteChange puts a change in the journal, if there is one, so that a later run can undo it should we be killed.
func (s *space) noteChange(addr uint64, original, ours []byte) {
	if s.patcher == nil || s.symbols == nil {
		return
	}
	if m := s.symbols.Map().Find(addr); m != nil {
		s.patcher.NoteChange(addr, original, ours, m.Inode)
	}
}

func (s *space) load(addr uint64, size int) (uint64, bool) { return load(s.process, addr, size) }

func load(memory io.ReaderAt, addr uint64, size int) (uint64, bool) {
	var word [8]byte
	_, err := memory.ReadAt(word[:size], int64(addr))
	return binary.LittleEndian.Uint64(word[:]), err == nil
}

// permits reports whether addr is in a private mapping with this permission.
func (s *space) permits(addr uint64, perm vmem.Perm) bool {
	m := s.symbols.Map().Find(addr)
	return m != nil && m.Perm&(perm|vmem.Shared) == perm
}
