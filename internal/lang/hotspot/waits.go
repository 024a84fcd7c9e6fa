package hotspot

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// The values of Thread.State.
const runnableState, blockedState, waitingState, timedState = "RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING"

var threadID = member{threadClass, "tid"}

// A standstill is a thread as it was captured. What it waits for is read later, and counts only if it is still there.
type standstill struct {
	*dump
	thread *snapshot.Thread
	then   *javaThread
	calls  []*stack.Frame // its Java frames
}

// now returns the JavaThread if it has the same Java frames as in the dump. It visits them.
func (s *standstill) now(visit func(*frame)) (javaThread, bool) {
	t, same := s.vm.currentThread(s.then)
	if !same || t.anchor.sp != s.then.anchor.sp || t.pendingMonitor != s.then.pendingMonitor || t.waitingMonitor != s.then.waitingMonitor {
		return t, false
	}
	const mostAtOnce = 32 << 10
	from := t.anchor.sp - 2*word
	s.stackCopy.Reset(mostAtOnce)
	s.stackCopy.Copy(s.vm.process.Memory, from, int(min(t.stackBase-from, mostAtOnce)))
	rest := s.calls
	s.walk.fromAnchor(s.vm, s.stack.Reader, &t, func(f *frame) {
		if _, plumbing := s.vm.shown(f); plumbing || len(rest) == 0 {
			return
		}
		for i := range f.site.Calls {
			call := &f.site.Calls[i]
			same = same && len(rest) > 0 && rest[0].Function == call.Function && rest[0].Line == call.Line
			rest = rest[min(1, len(rest)):]
		}
		if same && visit != nil {
			visit(f)
		}
	})
	return t, same && len(rest) < len(s.calls)
}

// explain returns the thread's state, and its wait if that is Java's.
func (s *standstill) explain() (string, *snapshot.Wait) {
	activity := activityIn(s.calls[0].Function)
	switch {
	case s.then.pendingMonitor != 0:
		return blockedState, s.monitorWait(s.then.pendingMonitor)
	case s.then.state != s.vm.layout.javaThread.blocked || activity == running:
		return runnableState, nil
	case activity == sleeping:
		return timedState, &snapshot.Wait{Kind: stack.WaitSleep, What: "sleeping", Timed: true}
	}
	const blockedOnEnter, withTimeout = 0x400, 0x20 // as in JVMTI
	const timeoutArgument = 3
	inFutex := s.thread.In("futex") || s.thread.In("restart_syscall")
	var status uint64
	if activity == inObjectWait || !inFutex {
		status, _ = inDump(&s.vm.heap, s.threadStatus) // zero says nothing
	}
	if activity == inObjectWait && status&blockedOnEnter != 0 { // it has been notified
		return blockedState, s.monitorWait(s.then.waitingMonitor)
	}
	timed := status&withTimeout != 0
	if inFutex {
		timed = s.thread.Call.Args[timeoutArgument] != 0
	}
	var wait *snapshot.Wait
	if activity == inObjectWait {
		wait = s.objectWait()
	} else {
		read := func() (blocker, bool) { return inDump(&s.vm.heap, s.parkBlocker) }
		b, known := s.blockers[s.thread.TID]
		if !known || !s.stillThere() {
			b, _ = read()
		}
		wait = parkWait(b, read)
	}
	wait.Timed = timed
	if timed {
		return timedState, wait
	}
	return waitingState, wait
}

func (s *standstill) threadStatus() (uint64, bool) {
	const holder = threadClass + "$FieldHolder" // from JDK 19
	h := &s.vm.heap
	t, same := s.now(nil)
	thread, _ := s.vm.threadObject(&t) // nothing has no status
	status, ok := h.number(thread, member{threadClass, "threadStatus"}, 4)
	if fields, has := h.follow(thread, member{threadClass, "holder"}); has {
		status, ok = h.number(fields, member{holder, "threadStatus"}, 4)
	}
	if !same || !ok {
		return 0, false
	}
	return status, true
}

// A blocker is an object that is waited for.
type blocker struct {
	class   string
	address uint64
	owner   snapshot.Node
	owned   bool
	gone    bool // its owner has exited
}

func (b blocker) sameOwner(other blocker) bool {
	b.address = other.address // a collector may have moved it
	return b == other
}

func (s *standstill) stillThere() bool {
	s.vm.memory.Expire()
	_, same := s.now(nil)
	return same
}

func (s *standstill) monitorWait(monitor uint64) *snapshot.Wait {
	return s.dump.monitorWait(snapshot.ThreadNode(s.thread.TID), monitor, s.stillThere)
}

// monitorWait describes the wait to enter a monitor. That may be another object's as soon as the waiter has moved on.
func (d *dump) monitorWait(waiter snapshot.Node, monitor uint64, stillThere func() bool) *snapshot.Wait {
	// One of the waiters of a monitor wakes now and then, to see whether it was forgotten.
	wait := &snapshot.Wait{Kind: stack.WaitMutex, What: "a monitor", Polls: true}
	b, named := inDump(&d.vm.heap, func() (blocker, bool) { return d.blocker(d.vm.monitorsObject(monitor)) })
	owner, owned := d.monitorsOwner(monitor)
	if !stillThere() {
		return wait
	}
	wait.What, wait.Address = fmt.Sprintf("monitor %#x", monitor), monitor
	if named {
		wait.What, wait.Address = fmt.Sprintf("monitor of %s %#x", b.class, b.address), b.address
	}
	if owned && owner != waiter { // else it has just got it
		wait.Owners = []snapshot.Node{owner}
		wait.Recheck = func() bool {
			now, ok := d.monitorsOwner(monitor)
			return ok && now == owner && stillThere()
		}
	}
	return wait
}

// objectWait describes Object.wait, which is also how Thread.join waits.
func (s *standstill) objectWait() *snapshot.Wait {
	v := s.vm
	joins := slices.ContainsFunc(s.calls[:min(len(s.calls), 4)], func(f *stack.Frame) bool { return f.Function == threadClass+".join" })
	b, ok := inDump(&v.heap, func() (blocker, bool) {
		o, found := v.monitorsObject(s.then.waitingMonitor)
		b, _ := s.blocker(o, found)
		if joins {
			b.owner, b.owned, _ = s.threadNode(o)
		}
		_, same := s.now(nil)
		return b, found && same
	})
	switch {
	case !ok:
		return &snapshot.Wait{Kind: stack.WaitOther, What: "in Object.wait"}
	case joins && b.owned && b.owner.IsThread():
		return &snapshot.Wait{
			Kind: stack.WaitJoin, What: "joining thread " + strconv.FormatUint(b.owner.ID, 10), Owners: []snapshot.Node{b.owner},
			Address: b.address, Recheck: s.stillThere, Polls: true,
		}
	}
	return b.notification()
}

func (b blocker) notification() *snapshot.Wait {
	return &snapshot.Wait{Kind: stack.WaitOther, What: fmt.Sprintf("waiting to be notified on %s %#x", b.class, b.address), Address: b.address}
}
