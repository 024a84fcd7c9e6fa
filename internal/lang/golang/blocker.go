package golang

import "github.com/fpstack/fpstack/internal/remote"

// A waitKind is a way to wait on an object.
type waitKind uint8

const (
	onNothing waitKind = iota
	onMutex
	onWriters // RWMutex.Lock, behind another writer
	onReaders // RWMutex.Lock, until the readers have left
	toRead    // RWMutex.RLock
	onWaitGroup
	onCond
	toReceive
	toSend
	onSelect
)

func (k waitKind) isLock() bool    { return onMutex <= k && k <= toRead }
func (k waitKind) isChannel() bool { return k >= toReceive }

// The offsets in package sync's types, which are the same on every architecture.
const (
	mutexSemaphore     = 4
	writerSemaphore    = 8
	readerSemaphore    = 12
	waitGroupCounter   = 4
	waitGroupSemaphore = 8
)

// maxSelected bounds the channels that are read of one select.
const maxSelected = 8

// A blocker is what all the goroutines with one stack wait on.
//
// The runtime's function that parked them has the object as its first argument.
// That came in a register, but was saved in the caller's frame before the first call.
type blocker struct {
	kind     waitKind
	argument uint64 // where that is, from the goroutine's sp; zero for a select
	offset   uint64 // of what it points to, in the object
}

func (r *Runtime) blockerOf(path []position) blocker {
	const parking = 1 // the frame under runtime.gopark
	if len(path) <= parking {
		return blocker{}
	}
	at, word := path[parking], uint64(r.arch.WordSize)
	p := r.frameInfo(at.pc, at.exact)
	b := blocker{argument: at.sp - path[0].sp + uint64(p.frameSize) + word}
	switch p.function() {
	case "runtime.chanrecv":
		b.kind = toReceive
	case "runtime.chansend":
		b.kind = toSend
	case "runtime.selectgo":
		return blocker{kind: onSelect}
	case "sync.runtime_notifyListWait":
		b.kind, b.offset = onCond, 2*word // the list follows the Locker
	case "runtime.semacquire1":
		b.kind, b.offset = r.semaphoreUser(path[parking+1:])
	}
	if b.kind == onNothing {
		return blocker{}
	}
	return b
}

// semaphoreUser tells from the callers of semacquire1 whose semaphore it waits on.
func (r *Runtime) semaphoreUser(callers []position) (kind waitKind, offset uint64) {
	for _, at := range callers {
		for _, c := range r.callsAt(r.frameInfo(at.pc, at.exact)) {
			switch {
			case c.function == "sync.(*Mutex).lockSlow", c.function == "internal/sync.(*Mutex).lockSlow":
				kind, offset = onMutex, mutexSemaphore
			case c.function == "sync.(*RWMutex).Lock" && kind == onMutex:
				return onWriters, offset
			case c.function == "sync.(*RWMutex).Lock":
				return onReaders, writerSemaphore
			case c.function == "sync.(*RWMutex).RLock":
				return toRead, readerSemaphore
			case c.function == "sync.(*WaitGroup).Wait":
				return onWaitGroup, waitGroupSemaphore
			case !inSync(c.function):
				return kind, offset
			}
		}
	}
	return kind, offset
}

// readSelects finds the channels of the goroutines that are in a select, one of each at a time.
func (l *lister) readSelects(group []goroutine) {
	var sudogs [groupSize]remote.Range
	at, more := &l.layout.sudog, false
	want := func(i int, sudog uint64) {
		sudogs[i] = remote.Range{}
		if sudog != 0 {
			sudogs[i], more = remote.Range{Start: sudog, End: sudog + at.size}, true
		}
	}
	for i := range group {
		if f := &group[i]; f.trace != nil && f.trace.blocker.kind == onSelect && f.g.waits() {
			want(i, f.g.waiting)
		}
	}
	for round := 0; more && round <= maxSelected; round++ {
		more = false
		l.reader.Each(sudogs[:len(group)], func(i int, raw []byte) {
			want(i, 0)
			if raw != nil {
				group[i].objects = append(group[i].objects, l.arch.Word(raw[at.channel:]))
				want(i, l.arch.Word(raw[at.next:]))
			}
		})
	}
}
