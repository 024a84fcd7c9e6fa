package hotspot

import (
	"cmp"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/remote"
)

const maxThreads = 1 << 17

type javaThreadLayout struct {
	// The threads are in a linked list up to JDK 11, and in a ThreadsList since.
	first, next, list, listLength, listThreads field
	size                                       uint64

	stackBase, stackSize, state    field
	osThread, threadID             field // its OSThread, and the kernel's ID in that
	object, vthread                field // its java.lang.Thread, and the virtual thread that is mounted on it
	objectIsHandle                 bool
	pendingMonitor, waitingMonitor field
	ownerID                        field // what a monitor has for its owner, from JDK 24
	lockStack, lockTop, lockBase   field

	anchor, anchorSP, anchorPC, anchorFP field
	anchorSize                           uint64
	wrappersAnchor                       field
	inJava, inVM, blocked                uint64 // states
}

func (l *javaThreadLayout) read(v *vmStructs) {
	l.first = v.optional("Threads::_thread_list")
	if l.first.exists() {
		l.next = v.field("JavaThread::_next")
	} else {
		l.list = v.field("ThreadsSMRSupport::_java_thread_list")
		l.listLength, l.listThreads = v.field("ThreadsList::_length"), v.field("ThreadsList::_threads")
	}
	either := func(name string) field { return v.field("JavaThread::"+name, "Thread::"+name) }
	l.stackBase, l.stackSize, l.state = either("_stack_base"), either("_stack_size"), either("_thread_state")
	l.osThread, l.threadID = either("_osthread"), v.field("OSThread::_thread_id")
	l.object, l.objectIsHandle, l.vthread = either("_threadObj"), v.isHandle("JavaThread::_threadObj"), v.optional("JavaThread::_vthread")
	l.pendingMonitor, l.waitingMonitor = either("_current_pending_monitor"), either("_current_waiting_monitor")
	l.ownerID = v.optional("JavaThread::_monitor_owner_id")
	l.lockStack, l.lockTop, l.lockBase = v.optional("JavaThread::_lock_stack"), v.optional("LockStack::_top"), v.optional("LockStack::_base[0]")

	l.anchor, l.wrappersAnchor = either("_anchor"), v.field("JavaCallWrapper::_anchor")
	l.anchorSP, l.anchorPC = v.field("JavaFrameAnchor::_last_Java_sp"), v.field("JavaFrameAnchor::_last_Java_pc")
	l.anchorFP = v.field("JavaFrameAnchor::_last_Java_fp")
	l.anchorSize = v.extent(l.anchorSP, l.anchorPC, l.anchorFP)
	l.inJava, l.inVM, l.blocked = uint64(v.constant("_thread_in_Java")), uint64(v.constant("_thread_in_vm")), uint64(v.constant("_thread_blocked"))
	l.size = max(v.sizeOf("JavaThread"), v.extent(l.stackBase, l.stackSize, l.state, l.osThread, l.object, l.vthread,
		l.pendingMonitor, l.waitingMonitor, l.ownerID, field{l.anchor.offset, int(l.anchorSize)}))
}

// A javaFrameAnchor is the last Java frame of a thread that is in the VM or in native code. It is zero in Java code.
type javaFrameAnchor struct{ sp, pc, fp uint64 }

func (l *javaThreadLayout) anchorIn(s remote.Struct) javaFrameAnchor {
	return javaFrameAnchor{l.anchorSP.of(s), l.anchorPC.of(s), l.anchorFP.of(s)}
}

// outerAnchor returns the anchor that the thread had when the VM made the entry frame at fp.
func (v *vm) outerAnchor(stack remote.Reader, fp uint64) javaFrameAnchor {
	l := &v.layout.javaThread
	wrapper, hasWrapper := stack.Word(fp - v.machine.wrapperSlot)
	s, ok := stack.Struct(wrapper+l.wrappersAnchor.offset, l.anchorSize)
	if !hasWrapper || !ok {
		return javaFrameAnchor{}
	}
	return l.anchorIn(s)
}

// A javaThread is a JavaThread at one moment.
type javaThread struct {
	addr, osThread                 uint64
	stackBase, stackSize           uint64 // the base is the stack's highest address
	state                          uint64
	anchor                         javaFrameAnchor
	object, vthread                uint64 // as roots
	pendingMonitor, waitingMonitor uint64
	ownerID                        uint64

	localID  int  // the kernel's, in the process's own namespace; only the list has it
	hasLocks bool // a frame has locked a monitor; only a capture has it
}

func (t *javaThread) stackHolds(addr uint64) bool { return t.stackBase-addr <= t.stackSize }

func (v *vm) readJavaThread(memory remote.Reader, addr uint64) (javaThread, bool) {
	l := &v.layout.javaThread
	s, ok := memory.View(addr, l.size)
	if !ok {
		return javaThread{}, false
	}
	return javaThread{
		addr: addr, osThread: l.osThread.of(s), stackBase: l.stackBase.of(s), stackSize: l.stackSize.of(s),
		state: l.state.of(s), anchor: l.anchorIn(remote.Struct{Data: s.Data[l.anchor.offset:]}),
		object: l.object.of(s), vthread: l.vthread.of(s),
		pendingMonitor: l.pendingMonitor.of(s), waitingMonitor: l.waitingMonitor.of(s), ownerID: l.ownerID.of(s),
	}, true
}

// A threadList is the VM's JavaThreads, as they were a short while ago. The collector's threads are not among them.
type threadList struct {
	all      []javaThread // by their stacks
	byID     map[int]*javaThread
	localIDs map[int]int // by TID
	readAt   time.Time
	cost     time.Duration // of reading it
}

// refreshThreads reads the list again if it is older than this, but never for more than a small share of the time.
func (v *vm) refreshThreads(age time.Duration) {
	const share = 50
	list := &v.threads
	if list.byID != nil && (v.process.PID == 0 || time.Since(list.readAt) < max(age, share*list.cost)) {
		return
	}
	start := time.Now()
	*list = threadList{all: v.readThreads(), byID: map[int]*javaThread{}, localIDs: map[int]int{}}
	slices.SortFunc(list.all, func(a, b javaThread) int { return cmp.Compare(a.stackBase, b.stackBase) })
	for i := range list.all {
		list.byID[list.all[i].localID] = &list.all[i]
	}
	list.readAt = time.Now()
	list.cost = list.readAt.Sub(start)
}

func (v *vm) readThreads() (threads []javaThread) {
	l := &v.layout.javaThread
	for _, addr := range v.threadAddresses() {
		t, ok := v.readJavaThread(v.fresh(), addr)
		id, hasID := l.threadID.read(v.now, t.osThread)
		if ok && hasID {
			t.localID = int(id)
			threads = append(threads, t)
		}
	}
	return threads
}

// threadAddresses reads the VM's list.
func (v *vm) threadAddresses() (threads []uint64) {
	l := &v.layout.javaThread
	if l.first.exists() {
		addr, _ := v.static(l.first) // zero ends the list
		for addr != 0 && len(threads) < maxThreads {
			threads = append(threads, addr)
			addr, _ = l.next.read(v.now, addr)
		}
		return threads
	}
	list, hasList := v.static(l.list)
	length, hasLength := l.listLength.read(v.now, list)
	array, hasArray := l.listThreads.read(v.now, list)
	if hasList && hasLength && hasArray {
		for data := v.now.Prefix(array, min(length, maxThreads)*word); len(data) >= word; data = data[word:] {
			threads = append(threads, v.process.Arch.Word(data))
		}
	}
	return threads
}

// listedThread returns nil for a thread that is no JavaThread.
func (v *vm) listedThread(tid int) *javaThread {
	const usualAge, ageIfMissing = 500 * time.Millisecond, time.Millisecond
	v.refreshThreads(usualAge)
	id, known := v.threads.localIDs[tid]
	if !known {
		id = v.process.LocalID(tid)
	}
	if v.threads.byID[id] == nil {
		v.refreshThreads(ageIfMissing)
	}
	v.threads.localIDs[tid] = id
	v.tids.Put(id, tid)
	return v.threads.byID[id]
}

// threadOnStack returns the listed thread whose stack holds addr, or nil.
func (v *vm) threadOnStack(addr uint64) *javaThread {
	all := v.threads.all
	i, _ := slices.BinarySearchFunc(all, addr, func(t javaThread, addr uint64) int { return cmp.Compare(t.stackBase, addr) })
	if i == len(all) || !all[i].stackHolds(addr) {
		return nil
	}
	return &all[i]
}

// currentThread reads a listed thread as it is now. It fails if that has ended, since its memory may be another's.
func (v *vm) currentThread(listed *javaThread) (javaThread, bool) {
	if listed == nil {
		return javaThread{}, false
	}
	t, ok := v.readJavaThread(v.fresh(), listed.addr)
	id, hasID := v.layout.javaThread.threadID.read(v.now, t.osThread)
	t.localID = int(id)
	return t, ok && hasID && t.localID == listed.localID
}
