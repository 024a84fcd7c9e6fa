package python

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// A task always waits for one future. What that stands for is told by the innermost of its frames.

// describeTasks says what each asyncio task waits for, and who awaits it.
func (d *inspection) describeTasks() {
	var timed []*task
	for _, t := range d.tasks {
		if !t.waiter.exists() {
			continue
		}
		t.Wait = d.taskWait(t)
		if t.Wait.Kind == stack.WaitSleep {
			t.State = "sleeping"
		}
		if t.Wait.Timed && t.cancels || t.look.underTimeout(t.frames) {
			timed = append(timed, t)
		}
		for _, other := range t.awaits {
			other.AwaitedBy = append(other.AwaitedBy, t.Node())
		}
	}
	// A timeout cancels its task, and with it those that the task awaits.
	seen := map[*task]bool{}
	for i := 0; i < len(timed); i++ {
		t := timed[i]
		if t.Wait == nil || seen[t] {
			continue
		}
		seen[t], t.Wait.Timed = true, true
		if t.cancels {
			timed = append(timed, t.awaits...)
		}
	}
}

func (d *inspection) taskWait(t *task) *snapshot.Wait {
	l := t.look
	if len(t.frames) == 0 || t.frames[0].addr == 0 || d.taskAt[t.waiter.addr] != nil {
		return d.futureOfTask(t, t.waiter)
	}
	switch f := &t.frames[0]; {
	case f.is("asyncio/tasks.py", "sleep"):
		return &snapshot.Wait{Kind: stack.WaitSleep, What: "sleeping on a timer", Timed: true}
	case f.is("asyncio/tasks.py", "wait_for") && l.local(f, "timeout_handle").isSet(): // up to 3.11
		w := d.futureOfTask(t, l.local(f, "fut"))
		w.Timed, t.cancels = true, true
		return w
	case f.is("asyncio/tasks.py", "_wait"):
		w := d.waitForAll(t, l.items(l.local(f, "fs")), "")
		w.Timed, t.cancels = l.local(f, "timeout").isSet(), false
		if !l.strIs(l.local(f, "return_when").addr, "ALL_COMPLETED") && l.length(l.local(f, "fs")) > 1 {
			w.What, w.Owners, w.Recheck = strings.Replace(w.What, "waiting for ", "waiting for any of ", 1), nil, nil
		}
		return w
	case f.code.isIn("asyncio/taskgroups.py"):
		return d.waitForAll(t, l.items(l.attribute(l.local(f, "self"), "_tasks")), " in a TaskGroup")
	case f.code.isIn("asyncio/locks.py"), f.code.isIn("asyncio/queues.py"):
		return d.primitiveWait(t)
	case f.is("asyncio/streams.py", "_wait_for_data"):
		return &snapshot.Wait{Kind: stack.WaitIO, What: "waiting for data from a stream"}
	case f.is("asyncio/streams.py", "_drain_helper"):
		return &snapshot.Wait{Kind: stack.WaitIO, What: "waiting for a stream to drain"}
	}
	return d.futureOfTask(t, t.waiter)
}

// futureOfTask is the wait of a task for another task, for a gather, or for a future that anything may complete.
func (d *inspection) futureOfTask(t *task, future object) *snapshot.Wait {
	switch {
	case d.taskAt[future.addr] != nil:
		return d.waitForAll(t, slices.Values([]uint64{future.addr}), "")
	case future.as("_GatheringFuture") != nil:
		return d.waitForAll(t, t.look.items(t.look.attribute(future, "_children")), " in a gather")
	}
	return &snapshot.Wait{Kind: stack.WaitOther, What: "waiting for a future", Address: future.addr}
}

func (d *inspection) waitForAll(t *task, futures iter.Seq[uint64], where string) *snapshot.Wait {
	w := &snapshot.Wait{Kind: stack.WaitJoin}
	others := 0
	for addr := range futures {
		if other := d.taskAt[addr]; other != nil {
			t.awaits = append(t.awaits, other)
		} else if t.look.isPending(t.look.at(addr)) {
			others++
		}
	}
	slices.SortFunc(t.awaits, byID)
	t.awaits, t.cancels = slices.Compact(t.awaits), true
	var parts []string
	if len(t.awaits) > 0 {
		parts = append(parts, listTasks(t.awaits))
		w.Recheck = func() bool { return d.unchanged(t) }
	}
	if others > 0 || len(parts) == 0 {
		parts = append(parts, notes.Count(others, "future"))
	}
	for _, other := range t.awaits {
		w.Owners = append(w.Owners, other.Node())
	}
	w.What = "waiting for " + strings.Join(parts, " and ") + where
	return w
}

// listTasks gives "task 7", or "3 tasks (7, 8, 9)".
func listTasks(tasks []*task) string {
	const most = 4
	var ids []string
	for _, t := range tasks[:min(len(tasks), most)] {
		ids = append(ids, strconv.FormatUint(t.ID, 10))
	}
	if len(tasks) == 1 {
		return "task " + ids[0]
	}
	if len(tasks) > most {
		ids = append(ids, printable.Ellipsis)
	}
	return typeset.Count(len(tasks)) + " tasks (" + strings.Join(ids, ", ") + ")"
}

// unchanged reads a task anew, and reports whether it still waits for the same future in the same place.
func (d *inspection) unchanged(t *task) bool {
	now, alive := d.readTask(d.recently(), t.Kind, t.object.addr)
	return alive && now.equals(t)
}

// primitiveWait is for asyncio's locks, events, conditions, semaphores and queues.
func (d *inspection) primitiveWait(t *task) *snapshot.Wait {
	l := t.look
	if lock := l.local(&t.frames[0], "self"); isAsyncLock(lock) {
		w := &snapshot.Wait{Kind: stack.WaitMutex, What: "asyncio." + d.describe(lock, t.frames), Address: lock.addr}
		// A task that gets the lock and comes back for it may have all the same addresses again.
		served := l.removedFrom(l.attribute(lock, "_waiters"))
		d.claimLock(w, lock, func() bool {
			now := d.recently()
			locked := now.isTrue(now.attribute(lock, "_locked")) // or else it is on its way to the next waiter
			return locked && d.unchanged(t) && now.removedFrom(now.attribute(lock, "_waiters")) == served
		})
		return w
	}
	var primitive object
	var method string
	for i := 0; i < len(t.frames) && (t.frames[i].code.isIn("asyncio/locks.py") || t.frames[i].code.isIn("asyncio/queues.py")); i++ {
		primitive, method = l.local(&t.frames[i], "self"), t.frames[i].code.bareName()
	}
	if !primitive.exists() {
		return d.futureOfTask(t, t.waiter)
	}
	return &snapshot.Wait{Kind: stack.WaitFutex, What: waitingFor(primitive, method, d.describe(primitive, t.frames)), Address: primitive.addr}
}

// removedFrom returns a number that changes whenever an item leaves a deque: how often it has changed, less its length.
func (h *heap) removedFrom(deque object) uint64 {
	if !deque.is("collections.deque") {
		return 0
	}
	length, _ := h.Word(deque.addr + h.head)
	changes, _ := h.Word(deque.addr + h.head + 40)
	return changes - length
}

// underTimeout reports whether a stack is inside a with block that will cancel it:
// that of asyncio.timeout, of async_timeout, of anyio, or of aiohttp's client.
func (l *look) underTimeout(frames []frame) bool {
	for m := range l.entered(frames) {
		switch {
		case m.as("Timeout") != nil && l.attribute(m, "_timeout_handler").isSet(),
			m.as("CancelScope") != nil && l.attribute(m, "_timeout_handle").isSet(),
			m.as("TimerContext") != nil:
			return true
		}
	}
	return false
}

// blockLoop is for a suspended task that has a lock for which a thread waits. If that thread
// runs the task's own event loop, the task cannot go on to release it.
func (d *inspection) blockLoop(holder *task, waiter *snapshot.Thread) {
	pthread, _ := d.natural(d.attribute(holder.loop, "_thread_id"))
	sameLoop := func(t *task) bool { return t.TID == waiter.TID && t.loop.addr == holder.loop.addr }
	if !holder.loop.exists() || d.byPthread[pthread] != waiter.TID && !slices.ContainsFunc(d.tasks, sameLoop) {
		return
	}
	holder.State = "waiting"
	holder.Wait = &snapshot.Wait{
		Kind: stack.WaitJoin, What: "waiting for its event loop, which thread " + strconv.Itoa(waiter.TID) + " runs",
		Owners: []snapshot.Node{snapshot.ThreadNode(waiter.TID)}, Recheck: func() bool { return d.unchanged(holder) },
	}
}
