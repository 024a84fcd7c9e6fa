package handler

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// An Owner is the thread that reads some buffers. Each has a robust futex that the thread
// holds, so the kernel tells the handlers when it ends, however that comes about.
type Owner struct {
	// Wake is called from another goroutine when a handler wants the owner's attention.
	Wake func()

	head    *listHead
	buffers []*Buffer // in the reverse order of the list
}

type listHead struct{ first, futexOffset, pending uintptr }

var pageSize = os.Getpagesize()

// link adds a buffer to the robust list. Its entry is in a private page before it, out of the target's reach.
func (o *Owner) link(b *Buffer) error {
	const longestList = 2048 // the kernel's ROBUST_LIST_LIMIT
	if len(o.buffers) >= longestList {
		return errors.New("too many processes are probed")
	}
	if o.head == nil {
		// It is never unmapped, since the kernel reads it when the thread ends.
		page, err := unix.MmapPtr(-1, 0, nil, uintptr(pageSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			return err
		}
		head := (*listHead)(page)
		*head = listHead{first: uintptr(page), futexOffset: uintptr(pageSize) + unsafe.Offsetof(shared{}.owner)}
		if _, _, errno := unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, uintptr(page), unsafe.Sizeof(*head), 0); errno != 0 {
			return errno
		}
		o.head = head
	}
	atomic.StoreUintptr(b.entry, o.head.first)
	atomic.StoreUintptr(&o.head.first, uintptr(unsafe.Pointer(b.entry)))
	o.buffers = append(o.buffers, b)
	atomic.StoreUint32(&b.owner, uint32(unix.Gettid()))
	return nil
}

func (o *Owner) unlink(b *Buffer) {
	atomic.StoreUint32(&b.owner, 0)
	i, before := slices.Index(o.buffers, b), &o.head.first
	if i+1 < len(o.buffers) {
		before = o.buffers[i+1].entry
	}
	atomic.StoreUintptr(before, *b.entry)
	o.buffers = slices.Delete(o.buffers, i, i+1)
}

// A Buffer is our side of the memory that is shared with one address space. All that is read from it is untrusted.
type Buffer struct {
	*shared
	arch   *regs.Arch
	reader *Owner
	entry  *uintptr
	bytes  []byte
	closed atomic.Bool
	// closing keeps the listener from unmapping the bell while Close rings it.
	closing sync.Mutex

	// Damaged counts the times that a ring made no sense, and was emptied.
	Damaged int

	threads   []*Slot
	free      []*Slot
	made      int    // slots
	seenPosts uint32 // the count of requests when they were last looked for
	taken     [len(shared{}.requests)]bool
	event     Event
	cursors   []cursor
}

// Open sizes and maps a file in memory that the target has made, and is about to map. It must be called on the owner's thread.
func (o *Owner) Open(arch *regs.Arch, file *os.File) (*Buffer, error) {
	const access = unix.PROT_READ | unix.PROT_WRITE
	if err := file.Truncate(Size); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK); err != nil {
		return nil, err
	}
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(pageSize+bufferSize), access, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	at := unsafe.Add(start, pageSize)
	b := &Buffer{shared: (*shared)(at), arch: arch, reader: o, entry: (*uintptr)(start), bytes: unsafe.Slice((*byte)(at), bufferSize)}
	_, err = unix.MmapPtr(int(file.Fd()), BufferAt, at, bufferSize, access, unix.MAP_SHARED|unix.MAP_FIXED)
	if err == nil {
		err = o.link(b)
	}
	if err != nil {
		b.unmap()
		return nil, err
	}
	if readsThreadPointer(arch) {
		b.readsTP = 1
	}
	go b.listen(o.Wake)
	return b, nil
}

// readsThreadPointer reports whether a program may do so with an instruction.
func readsThreadPointer(arch *regs.Arch) bool {
	const hwcap2, fsgsbase = 26, 2
	vector, _ := unix.Auxv()
	return arch == regs.ARM64 || arch == regs.AMD64 && slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == hwcap2 && entry[1]&fsgsbase != 0 })
}

func (b *Buffer) unmap() { _ = unix.MunmapPtr(unsafe.Pointer(b.entry), uintptr(pageSize+bufferSize)) }

func futex(word *uint32, operation, value uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), uintptr(operation), uintptr(value), 0, 0, 0)
}

const futexWait, futexWake = 0, 1

// listen passes on each ring of the bell. It unmaps the buffer in the end, since it is the last to use it.
func (b *Buffer) listen(wake func()) {
	for heard := uint32(0); !b.closed.Load(); {
		futex(&b.bell, futexWait, heard)
		heard = atomic.LoadUint32(&b.bell)
		wake()
	}
	b.closing.Lock()
	defer b.closing.Unlock()
	b.unmap()
}

// Close turns the handlers off, and lets go of the threads that wait. From then on Track and
// SetInterval do nothing, as for a nil buffer, and no other method may be called.
func (b *Buffer) Close() {
	b.reader.unlink(b)
	b.closing.Lock()
	defer b.closing.Unlock()
	b.closed.Store(true)
	atomic.AddUint32(&b.bell, 1)
	futex(&b.bell, futexWake, 1)
}

// Listen asks for one call of Wake, when a thread waits or a ring is filling up. It reports whether one waits already.
func (b *Buffer) Listen() (urgent bool) {
	atomic.StoreUint32(&b.listening, 1)
	return b.HasRequests()
}

// Rung reports whether that call has been made, or was not asked for.
func (b *Buffer) Rung() bool { return atomic.LoadUint32(&b.listening) == 0 }

// HasRequests reports whether a thread has begun to wait since the last Drain.
func (b *Buffer) HasRequests() bool { return atomic.LoadUint32(&b.posted) != b.seenPosts }

// SetClock gives the address of the vDSO's clock_gettime. With zero, the handler makes the system call.
func (b *Buffer) SetClock(addr uint64) { atomic.StoreUint64(&b.clock, addr) }

// KnowReturn spares the calls with this return address a wait at their entry. It may be forgotten.
func (b *Buffer) KnowReturn(addr uint64) {
	var cell *uint64
	for way := range ways {
		cell = &b.returns[(hash(addr)+way)%len(b.returns)]
		if *cell == 0 || *cell == addr {
			break
		}
	}
	atomic.StoreUint64(cell, addr)
}

// ForgetReturns forgets the return addresses in a range.
func (b *Buffer) ForgetReturns(start, end uint64) {
	for i, addr := range &b.returns {
		if addr >= start && addr < end {
			atomic.StoreUint64(&b.returns[i], 0)
		}
	}
}

// Expect counts a call that the handler has no note of, or with -1 takes it back. Its return will wait for us.
func (b *Buffer) Expect(key uint64, change int) {
	atomic.AddUint64(&b.collisions[cellOfCall(key)], uint64(change))
}

// Track has the handler report when a block is freed, or with -1 takes that back.
func (b *Buffer) Track(block uint64, change int) {
	if b == nil || b.closed.Load() {
		return
	}
	cell := &b.tracked[(block>>4+block>>24)%uint64(len(b.tracked))]
	if change < 0 && uint16(atomic.LoadUint32(cell)) == 0 {
		return // the handler has seen the address freed again
	}
	atomic.AddUint32(cell, (uint32(block>>24<<16)+1)*uint32(change))
}

// Seed gives each bucket random numbers of its own.
func (b *Buffer) Seed(random func() uint32) {
	for i := range b.buckets {
		b.buckets[i].random = random()
	}
}

// SetInterval has a bucket's allocations sampled with a chance of (size+1) / interval. With zero, all are.
func (b *Buffer) SetInterval(bucket int, interval uint32) {
	if b == nil || b.closed.Load() {
		return
	}
	atomic.StoreUint64(&b.buckets[bucket].interval, uint64(interval))
}
