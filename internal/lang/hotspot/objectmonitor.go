package hotspot

import (
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// An object has an ObjectMonitor once a thread has had to wait for its lock, or has called wait on it.
type objectMonitorLayout struct {
	object, owner field
	stackLocker   field // from JDK 24, where the owner has the lock in its stack, if it is anonymous
	isHandle      bool  // the object is behind a weak one
}

func (l *objectMonitorLayout) read(v *vmStructs, jdk int) {
	l.object, l.owner = v.field("ObjectMonitor::_object"), v.field("ObjectMonitor::_owner")
	l.stackLocker, l.isHandle = v.optional("ObjectMonitor::_stack_locker"), jdk >= 16
}

func (v *vm) monitorsObject(monitor uint64) (object, bool) {
	l := &v.layout.objectMonitor
	value, ok := l.object.read(v.memory.Reader, monitor)
	if !ok {
		return object{}, false
	}
	return v.heap.root(value, l.isHandle)
}

// monitorsOwner returns the thread or the virtual thread that holds a monitor now.
func (d *dump) monitorsOwner(monitor uint64) (snapshot.Node, bool) {
	const anonymous, deflating = 1, 2
	v, l := d.vm, &d.vm.layout.objectMonitor
	owner, ok := l.owner.read(v.now, monitor)
	switch {
	case !ok || owner == 0 || owner == deflating:
		return snapshot.Node{}, false
	case owner == anonymous: // another thread made the monitor, and did not look for who had the lock
		if lock, ok := l.stackLocker.read(v.now, monitor); ok && lock != 0 {
			return d.node(v.threadOnStack(lock))
		}
		return d.fastLocker(monitor)
	case v.layout.javaThread.ownerID.exists():
		return d.ownerByID(owner)
	}
	if t := d.byAddress[owner]; t != nil {
		return d.node(t)
	}
	return d.node(v.threadOnStack(owner)) // it took the lock before there was a monitor
}

// ownerByID finds the owner that has this for its Thread.threadId.
func (d *dump) ownerByID(id uint64) (snapshot.Node, bool) {
	v := d.vm
	if t, ok := v.currentThread(d.byOwnerID[id]); ok && t.ownerID == id {
		return d.node(&t)
	}
	if d.virtual.klass == nil {
		return snapshot.Node{}, false
	}
	// A carrier has the ID of its virtual thread meanwhile.
	if d.byThreadID == nil {
		d.byThreadID, _ = inDump(&v.heap, v.threadsByID)
	}
	if t := d.byThreadID[id]; t != nil {
		return d.node(t)
	}
	return snapshot.Node{Kind: stack.KindVirtualThread, ID: id}, d.virtual.has(id)
}

func (v *vm) threadsByID() (map[uint64]*javaThread, bool) {
	byID := map[uint64]*javaThread{}
	for i := range v.threads.all {
		t := &v.threads.all[i]
		thread, _ := v.threadObject(t) // nothing has no ID
		if id, ok := v.heap.number(thread, threadID, word); ok {
			byID[id] = t
		}
	}
	return byID, true
}

// fastLocker finds who has a monitor's object in its LockStack.
func (d *dump) fastLocker(monitor uint64) (snapshot.Node, bool) {
	const capacity = 16 // there are 8
	v, l := d.vm, &d.vm.layout.javaThread
	d.virtual.refresh()
	return inDump(&v.heap, func() (snapshot.Node, bool) {
		locked, ok := v.monitorsObject(monitor)
		for i := 0; ok && i < len(v.threads.all); i++ {
			t := &v.threads.all[i]
			first := l.lockStack.offset + l.lockBase.offset
			top, _ := l.lockTop.read(v.memory.Reader, t.addr+l.lockStack.offset) // zero leaves it empty
			for at := first; at < min(top, first+capacity*word); at += word {
				// Under ZGC these have no colour, and one that is out of date matches nothing.
				if oop, ok := v.memory.Word(t.addr + at); ok && oop == locked.addr {
					return d.node(t)
				}
			}
		}
		id, found := d.virtual.lockers[locked.addr]
		return snapshot.Node{Kind: stack.KindVirtualThread, ID: id}, ok && found && d.virtual.isCurrent()
	})
}
