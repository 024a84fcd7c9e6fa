package hotspot

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/vmem"
)

// Nothing leads from a thread to the java.util.concurrent locks that it holds: only a lock knows its owner. So we search
// the heap for words that point to a thread from where a lock would. The heap also has old copies of objects in its
// padding, so a find counts only if stepping from object to object comes to it.

const (
	ownableClass = "java.util.concurrent.locks.AbstractOwnableSynchronizer"
	// usualSearch is the most heap that is searched unasked.
	usualSearch = 256 << 20
	searchBlock = 128 << 10
)

// A heldLock is a synchronizer, and the index of its owner among the threads that are searched for.
type heldLock struct {
	addr  uint64
	class string
	owner int
}

// A lockSearch is what one pass over the heap has found.
type lockSearch struct {
	locks []heldLock
	lack  string // why some may be missing
}

// addSynchronizers adds to what these threads hold, which are in native code or waiting.
func (d *dump) addSynchronizers(threads []standstill) {
	const tries = 3
	if len(threads) == 0 {
		return
	}
	h := &d.vm.heap
	found := lockSearch{lack: "collections kept moving them"}
	for range tries {
		if search, _, steady := tryAtOnce(h, func() (lockSearch, bool) { return d.searchForLocks(threads), true }); steady {
			found = search
			break
		}
		h.awaitCollection()
	}
	held := map[int][]string{}
	for _, lock := range found.locks {
		held[lock.owner] = append(held[lock.owner], lock.class)
	}
	for owner, classes := range held {
		if s := &threads[owner]; s.stillThere() {
			slices.Sort(classes)
			s.thread.Holds = append(s.thread.Holds, classes...)
		}
	}
	if found.lack != "" {
		d.vm.process.Warn("a java.util.concurrent lock that no thread waits for may not be listed, since " + found.lack)
	}
}

func (d *dump) searchForLocks(threads []standstill) (search lockSearch) {
	v, h := d.vm, &d.vm.heap
	ranges, ok := h.filled()
	var size uint64
	for _, r := range ranges {
		size += r.End - r.Start
	}
	switch {
	case !ok:
		return lockSearch{lack: "this collector's heap cannot be searched"}
	case size > usualSearch && !d.ScanHeap:
		return lockSearch{lack: fmt.Sprintf("the heap holds %d MiB; --locks searches it", size>>20)}
	}
	f := lockFinder{heap: h, owners: map[uint64]int{}, block: block{memory: v.process.Memory}}
	f.memory = remote.New(&f.block, v.process.Arch)
	for i := range threads {
		if oop, ok := v.threadObjectNow(threads[i].then); ok {
			f.addOwner(oop, i)
		}
	}
	before, unchecked := h.state(v.now), uint64(0)
	for _, r := range ranges {
		locks, read := f.find(r)
		locks, stepped := f.confirm(r.Start, locks)
		search.locks = append(search.locks, locks...)
		if !read || !stepped {
			search.lack = "a part of the heap cannot be read"
		}
		unchecked += r.End - r.Start
		if unchecked > searchBlock {
			unchecked = 0
			if h.state(v.now) != before {
				break // it is of no use any more
			}
		}
	}
	return search
}

type lockFinder struct {
	*heap
	block  block
	memory remote.Reader // of the block
	// owners is by their oops as an object has them. Most words fail the quicker test of maybeOwner.
	owners     map[uint64]int
	maybeOwner [1 << 13]bool
}

func (f *lockFinder) slot(low uint32) *bool { return &f.maybeOwner[low>>3%uint32(len(f.maybeOwner))] }

func (f *lockFinder) addOwner(addr uint64, index int) {
	oop := f.oops.encode(addr)
	f.owners[oop], *f.slot(uint32(oop)) = index, true
}

// find returns what looks like the held locks in a range, in order, and whether it could read it all.
func (f *lockFinder) find(r remote.Range) (locks []heldLock, ok bool) {
	// The owner is the only field of a class that extends Object.
	size := uint64(f.oops.size())
	ownerAt := (f.headerSize() + size - 1) / size * size
	for start := r.Start; start+ownerAt < r.End; start += searchBlock {
		data, ok := f.block.load(start, min(r.End-start, searchBlock+ownerAt))
		if !ok {
			return locks, false
		}
		for at := ownerAt; at+size <= uint64(len(data)); at += word {
			if !*f.slot(binary.LittleEndian.Uint32(data[at:])) {
				continue
			}
			owner, isOwner := f.owners[remote.Struct{Data: data}.Uint(at, int(size))]
			if !isOwner {
				continue
			}
			if k := f.ownableAt(start + at - ownerAt); k != nil {
				locks = append(locks, heldLock{start + at - ownerAt, synchronizerName(k.name), owner})
			}
		}
	}
	return locks, true
}

// ownableAt returns the class of what looks like a synchronizer, or nil.
func (f *lockFinder) ownableAt(addr uint64) *klass {
	class, ok := f.klassAt(f.memory, addr)
	// Most are in no object's header, and to read where they lead would touch memory that the VM has only reserved.
	if m := f.vm.process.Space.Map().Find(class); !ok || m == nil || m.Perm&vmem.Read == 0 {
		return nil
	}
	k := f.vm.klass(class)
	if f.vm.ancestor(k, ownableClass) == nil {
		return nil
	}
	return k
}

// confirm keeps the locks that stepping from the first object comes to, and reports whether it could step so far.
func (f *lockFinder) confirm(addr uint64, locks []heldLock) (confirmed []heldLock, ok bool) {
	for _, lock := range locks {
		for addr < lock.addr {
			size, ok := f.sizeAt(f.memory, addr)
			if !ok {
				return confirmed, false
			}
			addr += size
		}
		if addr == lock.addr {
			confirmed = append(confirmed, lock)
		}
	}
	return confirmed, true
}

// A block is memory that is read far ahead, for going through it in order.
type block struct {
	memory io.ReaderAt
	start  uint64
	data   []byte
}

func (b *block) load(addr, size uint64) ([]byte, bool) {
	b.start, b.data = addr, slices.Grow(b.data[:0], int(size))[:size]
	n, _ := b.memory.ReadAt(b.data, int64(addr)) // the count is the report
	b.data = b.data[:n]
	return b.data, uint64(n) == size
}

func (b *block) ReadAt(into []byte, addr int64) (int, error) {
	if at := uint64(addr) - b.start; at > uint64(len(b.data)) || len(b.data[at:]) < len(into) {
		b.load(uint64(addr), searchBlock)
	}
	return bytes.NewReader(b.data).ReadAt(into, addr-int64(b.start))
}
