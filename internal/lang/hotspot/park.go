package hotspot

import (
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

func (s *standstill) parkBlocker() (blocker, bool) {
	t, same := s.now(nil)
	thread, _ := s.vm.runningObject(&t) // nothing has no blocker
	b, ok := s.parkBlockerOf(thread)
	if !same || !ok {
		return blocker{}, false
	}
	return b, true
}

// parkBlockers reads many in one go. Each counts only if its thread is still there afterwards.
func (d *dump) parkBlockers(threads []snapshot.Thread) map[int]blocker {
	v, blockers := d.vm, map[int]blocker{}
	for i := range threads {
		t, ok := d.captured[threads[i].TID]
		if !ok || t.state != v.layout.javaThread.blocked {
			continue
		}
		thread, _ := v.heap.object(v.threadObjectNow(&t)) // nothing has no blocker
		if t.vthread != 0 {
			thread, _ = v.runningObject(&t)
		}
		if b, ok := d.parkBlockerOf(thread); ok {
			blockers[threads[i].TID] = b
		}
	}
	return blockers
}

func (d *dump) parkBlockerOf(thread object) (blocker, bool) {
	return d.blocker(d.vm.heap.follow(thread, member{threadClass, "parkBlocker"}))
}

// blocker describes an object. It takes a look-up's results, and runs within atOnce.
func (d *dump) blocker(o object, ok bool) (blocker, bool) {
	if !ok {
		return blocker{}, false
	}
	h := &d.vm.heap
	b := blocker{class: h.className(o), address: o.addr}
	if owner, ok := h.follow(o, member{ownableClass, "exclusiveOwnerThread"}); ok {
		b.owner, b.owned, b.gone = d.threadNode(owner)
	}
	return b, true
}

// threadNode finds the thread of a java.lang.Thread that has started.
func (d *dump) threadNode(thread object) (node snapshot.Node, found, gone bool) {
	h := &d.vm.heap
	if h.isA(thread, virtualThreadClass) {
		id, hasID := h.number(thread, threadID, word)
		gone = d.virtual.stateOf(thread) == "TERMINATED"
		return snapshot.Node{Kind: stack.KindVirtualThread, ID: id}, hasID && !gone, gone
	}
	addr, ok := h.number(thread, member{threadClass, "eetop"}, word)
	node, found = d.node(d.byAddress[addr])
	return node, ok && found, ok && addr == 0
}

// parkWait describes LockSupport.park, in which all of java.util.concurrent waits.
func parkWait(b blocker, reread func() (blocker, bool)) *snapshot.Wait {
	if b.class == "" {
		return &snapshot.Wait{Kind: stack.WaitOther, What: "parked"}
	}
	class := synchronizerName(b.class)
	wait := &snapshot.Wait{Kind: stack.WaitMutex, What: fmt.Sprintf("%s %#x", class, b.address), Address: b.address, Polls: true}
	switch {
	case class == "ReentrantReadWriteLock":
		wait.Kind = stack.WaitRWLock
	case class != "ReentrantLock" && !b.owned && !b.gone:
		wait.Kind, wait.What = stack.WaitOther, "waiting on "+wait.What
	}
	if b.owned {
		wait.Owners = []snapshot.Node{b.owner}
	} else if b.gone {
		wait.OwnerGone = stack.Exited
	}
	if b.owned || b.gone {
		wait.Recheck = func() bool {
			now, ok := reread()
			return ok && now.sameOwner(b)
		}
	}
	return wait
}

// synchronizerName gives the class that a program knows, for one that java.util.concurrent parks on.
func synchronizerName(class string) string {
	rest, standard := strings.CutPrefix(class, "java.util.concurrent.")
	if !standard {
		return class
	}
	outer, inner, _ := strings.Cut(strings.TrimPrefix(rest, "locks."), "$")
	switch {
	case inner == "ConditionObject":
		return "Condition"
	case inner == "" || strings.HasSuffix(inner, "Sync"):
		return outer
	}
	return outer + "$" + inner
}
