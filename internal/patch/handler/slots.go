package handler

import "sync/atomic"

// A Slot is a thread's place in the buffer. Until it has one, it waits at each hit.
type Slot struct {
	Thread any // the reader's own state of it

	shared   *slot
	number   uint16
	ring     []byte
	tail     uint64
	filtered uint64 // as much of the count as has been taken
}

// KeyOfTID returns the key of a thread that shares its thread pointer, or has none.
// Any other's key is that pointer. localTID is its ID as it sees it.
func KeyOfTID(localTID int) uint64 { return 2*uint64(localTID) + 1 }

// NewSlot returns a slot that has no key yet, or nil if none is left.
func (b *Buffer) NewSlot(thread any, localTID int) *Slot {
	var s *Slot
	switch {
	case len(b.free) > 0:
		best := 0
		for i, other := range b.free {
			if other.number < b.free[best].number {
				best = i
			}
		}
		s, b.free[best] = b.free[best], b.free[len(b.free)-1]
		b.free = b.free[:len(b.free)-1]
	case b.made+1 < len(b.slots):
		start, size := ringOf(b.made)
		b.made++ // the first slot stays empty, as the index's zeros lead there
		s = &Slot{shared: &b.slots[b.made], number: uint16(b.made), ring: b.bytes[start:][:size]}
		s.shared.ring, s.shared.size = uint32(start), uint32(size)
	default:
		return nil
	}
	s.Thread, s.tail, s.filtered = thread, 0, 0
	*s.shared = slot{ring: s.shared.ring, size: uint32(len(s.ring)), tid: uint32(localTID)}
	b.threads = append(b.threads, s)
	return s
}

func ringOf(n int) (start, size int) {
	switch {
	case n < largeRings:
		return ringsAt + n*largeRing, largeRing
	case n < largeRings+smallRings:
		return ringsAt + largeRings*largeRing + (n-largeRings)*smallRing, smallRing
	}
	return 0, 0
}

// SetKey lets a thread find its slot. With zero, it no longer does.
func (b *Buffer) SetKey(s *Slot, key uint64) {
	for way := range ways {
		if cell := &b.index[(hash(s.shared.key)+way)%len(b.index)]; *cell == s.number {
			*cell = 0
		}
	}
	atomic.StoreUint64(&s.shared.key, key)
	for way := range ways {
		if cell := &b.index[(hash(key)+way)%len(b.index)]; *cell == 0 && key != 0 {
			*cell = s.number
			return
		}
	}
}

// Key returns what SetKey was last given.
func (s *Slot) Key() uint64 { return atomic.LoadUint64(&s.shared.key) }

// SetStack lets the handler copy the stack up to high, from any stack pointer that is at least low.
// The thread must be waiting, unless both are zero.
func (s *Slot) SetStack(low, high uint64, goroutines bool) {
	atomic.StoreUint64(&s.shared.high, high)
	if high != 0 {
		atomic.StoreUint64(&s.shared.low, low)
	}
	var copies uint32
	if goroutines {
		copies = 1
	}
	atomic.StoreUint32(&s.shared.copiesGoroutines, copies)
}

// TakeFiltered returns how many hits the thread's tests have turned away since the last call.
func (s *Slot) TakeFiltered() int {
	before := s.filtered
	s.filtered = atomic.LoadUint64(&s.shared.filtered)
	return int((s.filtered - before) % (1 << 48))
}

// FreeSlot is for a thread that has ended, once its ring has been drained.
func (b *Buffer) FreeSlot(s *Slot) {
	b.SetKey(s, 0)
	for i, other := range b.threads {
		if other == s {
			b.threads[i] = b.threads[len(b.threads)-1]
			b.threads, b.free = b.threads[:len(b.threads)-1], append(b.free, s)
			return
		}
	}
}
