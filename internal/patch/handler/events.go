package handler

import (
	"encoding/binary"
	"io"
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fpstack/fpstack/regs"
)

// An Event is a thread at a site. It is valid until the next one.
type Event struct {
	Site uint32
	Time time.Duration // by CLOCK_MONOTONIC
	Regs regs.Set      // but for the pc

	// Key and From name a call: see [CallKey].
	Key, From uint64
	// Began is when a call that is returning did, if the handler knows.
	Began time.Duration
	// Collided says that the handler has no note of a call that begins: see [Buffer.Expect].
	Collided bool

	// Sampled says that an allocation was chosen, with the Interval that its Bucket had.
	Sampled  bool
	Interval uint64
	Bucket   int
	// Tracked says that the handler has done [Buffer.Track] for the result, and Untracked that it has undone it for the block that is freed.
	Tracked, Untracked bool

	// An event has either a Slot and the Memory that was copied, or a Request whose thread is waiting.
	Slot    *Slot
	Memory  Pieces
	Request *Request
}

// CallKey names a call that is under way by the stack pointer at its entry. A goroutine's stack can move, so
// there it is the goroutine and the end of its stack that count; elsewhere both are zero.
func CallKey(sp, goroutine, stackEnd uint64) uint64 {
	if goroutine == 0 {
		return sp
	}
	return goroutine*0x9e3779b97f4a7c15 + stackEnd - sp
}

func cellOfCall(key uint64) uint16 { return uint16(uint32(key) + bits.ReverseBytes32(uint32(key))) }

// Pieces is the memory that a handler has copied.
type Pieces struct{ data []byte }

// Bytes implements [vmem.Frozen].
func (p *Pieces) Bytes(addr uint64) (longest []byte) {
	for data := p.data; len(data) >= pieceHeader; {
		start, size := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:])
		data = data[pieceHeader:]
		if size > uint64(len(data)) {
			break
		}
		if offset := addr - start; offset < size && size-offset > uint64(len(longest)) {
			longest = data[offset:size]
		}
		data = data[min((size+7)&^7, uint64(len(data))):]
	}
	return longest
}

// ReadAt implements [io.ReaderAt].
func (p *Pieces) ReadAt(buf []byte, addr int64) (int, error) {
	n := copy(buf, p.Bytes(uint64(addr)))
	if n < len(buf) {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

// A Request is a thread that waits in the handler until it has an answer.
type Request struct {
	LocalTID int // as the thread's own PID namespace has it

	buffer *Buffer
	index  int
}

// Answer lets the thread go on.
func (r *Request) Answer() {
	if r.buffer.closed.Load() || !r.buffer.taken[r.index] {
		return
	}
	state := &r.buffer.requests[r.index].state
	r.buffer.taken[r.index] = false
	atomic.StoreUint32(state, answered)
	futex(state, futexWake, 1)
}

// Withdraw frees the request of a thread that is being taken out of the handler, or has ended.
// It reports whether that request had been through Drain.
func (b *Buffer) Withdraw(localTID int) (drained bool) {
	for i := range b.requests {
		if r := &b.requests[i]; int(atomic.LoadUint32(&r.tid)) == localTID {
			drained = b.taken[i] || atomic.LoadUint32(&r.state) == answered
			b.taken[i] = false
			atomic.StoreUint32(&r.state, filling)
			atomic.StoreUint32(&r.tid, 0)
		}
	}
	return drained
}

// A cursor is the next event of a ring.
type cursor struct {
	slot   *Slot
	head   uint64
	header eventHeader
}

// Drain visits the events that there are. One that happened before another comes before it, and requests come last.
func (b *Buffer) Drain(visit func(*Event)) {
	var waiting []int
	if posts := atomic.LoadUint32(&b.posted); posts != b.seenPosts {
		b.seenPosts = posts
		for i := range b.requests {
			if !b.taken[i] && atomic.LoadUint32(&b.requests[i].state) == posted {
				waiting = append(waiting, i)
			}
		}
	}
	b.drainRings(visit)
	for _, i := range waiting {
		r := b.requests[i]
		b.taken[i] = true
		e := b.decode(&r.event, r.regs[:])
		e.Regs.Put(regs.ThreadPointer, r.tp)
		e.Request = &Request{LocalTID: int(r.tid), buffer: b, index: i}
		visit(e)
	}
}

func (b *Buffer) drainRings(visit func(*Event)) {
	// A later event may follow from one that is not in its ring yet.
	latest := atomic.LoadUint64(&b.sequence)
	b.cursors = b.cursors[:0]
	for _, s := range b.threads {
		if c := (cursor{slot: s, head: atomic.LoadUint64(&s.shared.head)}); b.advance(&c, latest) {
			b.cursors = append(b.cursors, c)
		}
	}
	for len(b.cursors) > 0 {
		c := &b.cursors[0]
		for i := range b.cursors {
			if b.cursors[i].header.sequence < c.header.sequence {
				c = &b.cursors[i]
			}
		}
		s := c.slot
		data := s.ring[s.tail%uint64(len(s.ring)):][eventSize:c.header.size]
		e := b.decode(&c.header, data)
		e.Slot, e.Memory.data = s, data[b.registersSize():]
		s.tail += uint64(c.header.size)
		visit(e)
		// Each store takes the slot's cache line from its thread.
		if !b.advance(c, latest) {
			*c = b.cursors[len(b.cursors)-1]
			b.cursors = b.cursors[:len(b.cursors)-1]
			atomic.StoreUint64(&s.shared.tail, s.tail)
		} else if s.tail/smallRing != (s.tail-uint64(c.header.size))/smallRing {
			atomic.StoreUint64(&s.shared.tail, s.tail)
		}
	}
}

// advance reads the header at a ring's tail, if there is one that is due. It empties a ring that makes no sense.
func (b *Buffer) advance(c *cursor, latest uint64) bool {
	s, size := c.slot, uint64(len(c.slot.ring))
	for s.tail != c.head && c.head-s.tail <= size {
		rest := s.ring[s.tail%size:]
		if uint64(len(rest)) < eventSize || binary.LittleEndian.Uint32(rest[4:]) == 0 {
			s.tail += uint64(len(rest))
			continue
		}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&c.header)), eventSize), rest)
		if n := uint64(c.header.size); n < eventSize+b.registersSize() || n > min(uint64(len(rest)), c.head-s.tail) {
			break
		}
		return c.header.sequence <= latest
	}
	if s.tail != c.head {
		b.Damaged++
		s.tail = c.head
		atomic.StoreUint64(&s.shared.tail, s.tail)
	}
	return false
}

func (b *Buffer) registersSize() uint64 { return frameSize(b.arch) - frameRegs }

func (b *Buffer) decode(h *eventHeader, registers []byte) *Event {
	const collided, sampled, tracked, untracked = 1, 2, 4, 8
	e := &b.event
	e.Site, e.Time, e.Key, e.From = h.id, time.Duration(h.time), h.key, h.from
	e.Began, e.Interval, e.Bucket = time.Duration(h.detail), h.detail, int(h.bucket%Buckets)
	e.Collided, e.Sampled, e.Tracked = h.flags&collided != 0, h.flags&sampled != 0, h.flags&tracked != 0
	e.Untracked = h.flags&untracked != 0
	e.Slot, e.Memory, e.Request = nil, Pieces{}, nil
	e.Regs.Arch = b.arch
	e.Regs.Keep(0)
	for r := range b.arch.PC {
		e.Regs.Put(r, binary.LittleEndian.Uint64(registers[8*int(r):]))
	}
	return e
}
