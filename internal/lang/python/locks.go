package python

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// Every wait of the threading module ends in a lock of the _thread module, and that in a semaphore.
// The address in a thread's futex call says which semaphore; the lock is the object, among
// those that its innermost frame is working with, that has it. The frames around say what the lock is for.

const (
	lockClass, recursiveLockClass = "_thread.lock", "_thread.RLock"
	simpleQueueClass              = "_queue.SimpleQueue"
)

// A sleeper is a thread that is asleep in a semaphore, called from Python code.
type sleeper struct {
	*snapshot.Thread
	frames    []frame
	semaphore uint64
	// parked is, from 3.13, the address that the thread waits on. The semaphore is then its own, and lies just after that.
	parked uint64
	timed  bool
}

func (d *inspection) sleeperOf(t *snapshot.Thread) (sleeper, bool) {
	seen := d.runtime.seen[t.TID]
	if !t.In("futex") && !t.In("restart_syscall") || seen.frame == 0 {
		return sleeper{}, false
	}
	s := sleeper{Thread: t, frames: d.stackOf(t.TID), semaphore: t.Call.Args[0], timed: t.Call.Args[3] != 0}
	if len(s.frames) == 0 || s.frames[0].addr != seen.frame || s.frames[0].instruction != seen.instruction {
		return sleeper{}, false // it has moved on
	}
	if d.version >= v3_13 {
		s.parked, _ = d.Word(s.semaphore - 8)
	}
	return s, true
}

// sleepsOn returns the lock or the SimpleQueue that a thread is asleep on.
func (d *inspection) sleepsOn(s *sleeper) object {
	f := &s.frames[0]
	shape := d.shapeOf(f.code)
	// The depth of a running frame's stack is not kept, but what is left over cannot have this semaphore.
	for i := range shape.stackSize {
		o := d.slot(f, shape.slots+i)
		if o.is("builtin_function_or_method") {
			o = d.field(o, d.head+8)
		}
		if o.is(lockClass) || o.is(recursiveLockClass) || o.is(simpleQueueClass) {
			if first, _ := d.Word(o.addr + d.head); first == s.semaphore || o.addr+d.head == s.parked {
				return o
			}
		}
	}
	return object{}
}

// threadWait says what a thread waits for in Python's terms, or nil.
func (d *inspection) threadWait(t *snapshot.Thread) *snapshot.Wait {
	s, ok := d.sleeperOf(t)
	if !ok {
		return nil
	}
	w := d.joinWait(&s)
	if w == nil {
		w = d.objectWait(&s)
	}
	if w != nil {
		w.Timed = s.timed
	}
	return w
}

func (d *inspection) objectWait(s *sleeper) *snapshot.Wait {
	lock, f := d.sleepsOn(s), &s.frames[0]
	self := d.local(f, "self")
	switch {
	case !lock.exists():
		return nil
	case lock.is(simpleQueueClass):
		return &snapshot.Wait{Kind: stack.WaitFutex, What: "waiting for an item from " + d.describe(lock, s.frames), Address: lock.addr}
	case f.is("threading.py", "wait") && d.local(f, "waiter") == lock:
		return d.conditionWait(s)
	case self.as("_ModuleLock") != nil && d.attribute(self, "wakeup") == lock:
		return d.importWait(self)
	}
	w := &snapshot.Wait{Kind: stack.WaitMutex, What: d.describeLock(lock, s.frames), Address: lock.addr}
	if lock.is(recursiveLockClass) {
		d.ownByPthread(w, func(l *look) uint64 {
			owner, _ := l.Word(lock.addr + l.head + 8)
			return owner
		})
	} else if holder := d.claimLock(w, lock, func() bool { return true }); holder.task != nil {
		d.blockLoop(holder.task, s.Thread)
	}
	return w
}

// describeLock names a lock, or the Condition or the Queue that it is part of.
func (d *inspection) describeLock(lock object, frames []frame) string {
	if whole, _ := d.outermostPrimitive(frames); whole.exists() {
		return "the lock of " + d.describe(whole, frames)
	}
	return d.describe(lock, frames)
}

// ownByPthread gives a wait the owner that its lock records.
func (d *inspection) ownByPthread(w *snapshot.Wait, recorded func(*look) uint64) {
	pthread := recorded(d.look)
	gone := func() bool { return d.runtime.threads.tidOf(pthread) <= 0 }
	switch tid := d.byPthread[pthread]; {
	case pthread == 0: // it is changing hands
	case tid != 0:
		w.Owners = []snapshot.Node{snapshot.ThreadNode(tid)}
		w.Recheck = func() bool { return recorded(d.again()) == pthread }
	case !d.process.Partial && d.knowsPthreads() && gone():
		w.OwnerGone = stack.Exited
		w.Recheck = func() bool { return recorded(d.again()) == pthread && gone() }
	}
}

// knowsPthreads reports whether the C library's records of threads are as we take them to be.
func (d *inspection) knowsPthreads() bool {
	threads := &d.runtime.threads
	for pthread, tid := range d.byPthread {
		if threads.tidOf(pthread) == threads.localID(tid) {
			return true
		}
	}
	return false
}

func (d *inspection) importWait(moduleLock object) *snapshot.Wait {
	name := d.str(d.attribute(moduleLock, "name").addr)
	w := &snapshot.Wait{Kind: stack.WaitMutex, What: "the import lock of " + name, Address: moduleLock.addr}
	d.ownByPthread(w, func(l *look) uint64 {
		owner, _ := l.natural(l.attribute(moduleLock, "owner"))
		return owner
	})
	return w
}

// primitiveFiles are those whose classes are built on a Condition.
var primitiveFiles = []string{"threading.py", "queue.py", "concurrent/futures/_base.py"}

// outermostPrimitive returns the object that the program itself waits on, and the method that it has called.
// A Queue waits in a Condition, and a Barrier's wait calls another of its methods.
func (d *inspection) outermostPrimitive(frames []frame) (primitive object, method string) {
	for i := range frames {
		f := &frames[i]
		self := d.local(f, "self")
		if !slices.ContainsFunc(primitiveFiles, f.code.isIn) || self.as("Thread") != nil {
			break
		}
		method = f.code.bareName()
		if self.exists() {
			primitive = self
		}
	}
	return primitive, method
}

// conditionWait is for a wait that any thread might end. It is how idle threads wait, so it is no hang by itself.
func (d *inspection) conditionWait(s *sleeper) *snapshot.Wait {
	primitive, method := d.outermostPrimitive(s.frames)
	if !primitive.exists() {
		return nil
	}
	w := &snapshot.Wait{Kind: stack.WaitFutex, Address: primitive.addr}
	switch {
	case primitive.as("Future") != nil:
		d.futureWait(w, primitive, s)
	case primitive.as("Event") != nil && d.local(&s.frames[min(2, len(s.frames)-1)], "waiter").as("_Waiter") != nil:
		w.What = "waiting for futures"
	default:
		w.What = waitingFor(primitive, method, d.describe(primitive, s.frames))
	}
	return w
}

// waitingFor puts in words a wait in a method of a primitive, of threads or of asyncio.
func waitingFor(primitive object, method, description string) string {
	if primitive.as("Queue") != nil {
		switch method {
		case "get":
			return "waiting for an item from " + description
		case "put":
			return "waiting for room in " + description
		case "join":
			return "waiting for the items of " + description + " to be done"
		}
	}
	return "waiting for " + description
}

// joinWait is for Thread.join, and for the main thread that waits for the others before it exits.
func (d *inspection) joinWait(s *sleeper) *snapshot.Wait {
	if !s.frames[0].code.isIn("threading.py") {
		return nil
	}
	if d.joinees == nil {
		d.findJoinees()
	}
	pthread := cmp.Or(d.joinees[s.semaphore], d.joinees[s.parked&^7])
	if pthread == 0 {
		return nil
	}
	w := &snapshot.Wait{Kind: stack.WaitJoin, What: "joining a thread"}
	if tid := d.byPthread[pthread]; tid != 0 {
		w.What, w.Owners = "joining thread "+strconv.Itoa(tid), []snapshot.Node{snapshot.ThreadNode(tid)}
		w.Recheck = func() bool { return d.runtime.threads.tidOf(pthread) > 0 }
	}
	return w
}

func (d *inspection) findJoinees() {
	const exiting = 56 // the word of a ThreadHandle that has the event of its thread's end
	d.joinees = map[uint64]uint64{}
	for _, known := range d.runtime.threading {
		for pthread, thread := range d.threadObjects(known.active) {
			for _, name := range [...]string{"_tstate_lock", "_os_thread_handle", "_handle"} {
				o := d.attribute(thread, name)
				switch inner, _ := d.Word(o.addr + d.head); {
				case o.is(lockClass):
					d.joinees[inner] = pthread
				case o.is("_thread._ThreadHandle"):
					d.joinees[inner+exiting] = pthread
				}
			}
		}
	}
	delete(d.joinees, 0)
}
