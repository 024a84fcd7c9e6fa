package python

import (
	"slices"

	"github.com/fpstack/fpstack/internal/snapshot"
)

// A plain Lock, of threading or of asyncio, does not record who has it. But whoever is inside
// its with block does, unless it has been released in there, as a Condition's wait does.

// A claim is a thread or a task that is inside the with block of a lock.
type claim struct {
	thread int
	task   *task
	// sure is false if its code might have released the lock by hand.
	sure bool
}

func (c claim) node() snapshot.Node {
	if c.task != nil {
		return c.task.Node()
	}
	return snapshot.ThreadNode(c.thread)
}

// A heldLock is a lock whose with block a stack is in.
type heldLock struct {
	addr uint64
	sure bool
}

// heldBy returns the locks of asyncio, or else those of threading, that a stack holds.
func (l *look) heldBy(frames []frame, async bool) (held []heldLock) {
	var released uint64
	// A Condition's wait may be taking its lock again, a few frames further in.
	for i := range frames[:min(len(frames), 3)] {
		if f := &frames[i]; f.is("threading.py", "wait") || f.is("asyncio/locks.py", "wait") {
			released = max(released, l.attribute(l.local(f, "self"), "_lock").addr)
		}
	}
	for lock, f := range l.entered(frames) {
		if lock.as("Condition") != nil {
			lock = l.attribute(lock, "_lock")
		}
		if lock.addr != released && (async && isAsyncLock(lock) || !async && lock.is(lockClass)) {
			held = append(held, heldLock{lock.addr, !l.shapeOf(f.code).releases})
		}
	}
	return held
}

func isAsyncLock(o object) bool { return o.as("Lock") != nil && o.as("_ContextManagerMixin") != nil }

// gatherClaims finds who is inside the with block of each lock.
func (d *inspection) gatherClaims(l *look, tasks []*task) map[uint64][]claim {
	claims := map[uint64][]claim{}
	add := func(held []heldLock, c claim) {
		for _, lock := range held {
			c.sure = lock.sure
			claims[lock.addr] = append(claims[lock.addr], c)
		}
	}
	for i := range d.process.Threads {
		tid := d.process.Threads[i].TID
		add(l.heldBy(l.stack(d.runtime.threads.of(tid)), false), claim{thread: tid})
	}
	for _, t := range tasks {
		add(t.look.heldBy(t.frames, true), claim{task: t})
		if !t.executing { // or else its frames are its thread's
			add(t.look.heldBy(t.frames, false), claim{task: t})
		}
	}
	return claims
}

// lockClaims is who is inside the with blocks of locks, by the address of the lock.
type lockClaims struct {
	first     map[uint64][]claim // nil until it is needed
	confirmed map[uint64]bool    // whether a second reading has found the one claim again
	later     map[uint64][]claim // of threads, for the second look at a hang
	laterIn   *look
}

// holder returns the one that provably has a lock.
func (d *inspection) holder(lock object) (claim, bool) {
	c := &d.claims
	if c.first == nil {
		c.first, c.confirmed = d.gatherClaims(d.look, d.tasks), map[uint64]bool{}
	}
	claims := c.first[lock.addr]
	if len(claims) != 1 || !claims[0].sure {
		return claim{}, false
	}
	// A holder that runs may have been read in the middle of leaving the block.
	if _, checked := c.confirmed[lock.addr]; !checked {
		c.confirmed[lock.addr] = d.stillHolds(claims[0], lock)
	}
	return claims[0], c.confirmed[lock.addr]
}

func anySure(claims []claim) bool {
	return slices.ContainsFunc(claims, func(c claim) bool { return c.sure })
}

// stillHolds reads the claimant anew.
func (d *inspection) stillHolds(c claim, lock object) bool {
	var l *look
	var frames []frame
	if c.task != nil {
		l = d.recently()
		now, _ := d.readTask(l, c.task.Kind, c.task.object.addr)
		frames = now.frames
	} else {
		l = d.again()
		frames = l.stack(d.runtime.threads.of(c.thread))
	}
	return slices.Contains(l.heldBy(frames, isAsyncLock(lock)), heldLock{lock.addr, true})
}

// claimLock gives a wait for a plain Lock its owner, or else makes it one that may be stuck.
// unchanged reports whether the waiter is still in this wait, as far as the kernel does not show that.
func (d *inspection) claimLock(w *snapshot.Wait, lock object, unchanged func() bool) (holder claim) {
	holder, proved := d.holder(lock)
	switch {
	case proved:
		w.Owners = []snapshot.Node{holder.node()}
		w.Recheck = func() bool { return unchanged() && d.stillHolds(holder, lock) }
		return holder
	case d.process.Partial: // a thread that is left out may have it
	case !anySure(d.claims.first[lock.addr]):
		w.Recheck = func() bool { return unchanged() && !d.claimedByThreadNow(lock) }
	}
	return claim{}
}

// claimedByThreadNow reports whether a thread has entered a lock's with block since the dump, which was between two holders.
func (d *inspection) claimedByThreadNow(lock object) bool {
	c := &d.claims
	if l := d.recently(); l != c.laterIn {
		c.later, c.laterIn = d.gatherClaims(l, nil), l
	}
	return anySure(c.later[lock.addr])
}
