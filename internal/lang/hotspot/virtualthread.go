package hotspot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
	"github.com/fpstack/fpstack/unwind"
)

const virtualThreadClass = "java.lang.VirtualThread"

// A virtualThread is one at one moment.
type virtualThread struct {
	id      uint64
	name    string
	state   string // the name of VirtualThread's own constant
	carrier int    // a TID, if it is mounted
	frames  []frame
	whole   bool
	moved   bool
	blocker blocker // what it is parked on; its class is empty if there is none
	monitor uint64  // the ObjectMonitor that it waits for or on
}

// readVirtualThread runs within atOnce.
func (d *dump) readVirtualThread(id uint64, thread object) virtualThread {
	v, h := d.vm, &d.vm.heap
	t := virtualThread{id: id, state: d.virtual.stateOf(thread), monitor: v.awaitedMonitor(thread)}
	t.name, _ = v.nameOfThread(thread) // most have none
	if carrier, ok := h.follow(thread, member{virtualThreadClass, "carrierThread"}); ok {
		node, _, _ := d.threadNode(carrier)
		t.carrier = int(node.ID)
		return t
	}
	t.blocker, _ = d.parkBlockerOf(thread)
	continuation, ok := h.follow(thread, member{virtualThreadClass, "cont"})
	if !ok || v.continuations == nil {
		return t
	}
	t.frames, t.whole = v.frozenFrames(v.memory.Reader, continuation.addr)
	// It may have run meanwhile, and parked again in the same chunk.
	again, whole := v.frozenFrames(v.fresh(), continuation.addr)
	address, _ := h.address(thread, member{virtualThreadClass, "state"})
	then, _ := v.memory.Uint32(address)
	if now, _ := v.now.Uint32(address); now != then || whole != t.whole || !slices.Equal(again, t.frames) {
		t.frames, t.whole, t.moved = nil, false, true
	}
	return t
}

// awaitedMonitor returns the ObjectMonitor that an unmounted virtual thread waits for or on, as it can from JDK 24.
func (v *vm) awaitedMonitor(thread object) uint64 {
	const waitersThread, waitersMonitor = 3 * word, 4 * word // in an ObjectWaiter, which the VM's tables do not have
	waiter, ok := v.heap.number(thread, member{virtualThreadClass, "objectWaiter"}, word)
	if !ok || waiter == 0 {
		return 0
	}
	handle, _ := v.memory.Word(waiter + waitersThread) // no oop is at zero
	if owner, ok := v.heap.loadRoot(v.memory.Reader, handle); !ok || owner != thread.addr {
		return 0
	}
	monitor, _ := v.memory.Word(waiter + waitersMonitor)
	return monitor
}

// readVirtualThreads reads those of these IDs that are still there.
func (d *dump) readVirtualThreads(ids []uint64) ([]virtualThread, bool) {
	const tries = 8
	for range tries {
		if !d.virtual.refresh() {
			break
		}
		d.vm.expire()
		threads, ok := atOnce(&d.vm.heap, func() (threads []virtualThread, ok bool) {
			if !d.virtual.isCurrent() {
				return nil, false
			}
			for _, id := range ids {
				if thread, ok := d.virtual.byID[id]; ok {
					threads = append(threads, d.readVirtualThread(id, thread))
				}
			}
			return threads, true
		})
		if ok {
			return threads, true
		}
	}
	return nil, false
}

// addVirtualThreads adds a task for each one.
func (d *dump) addVirtualThreads() {
	const batch = 256
	if d.virtual.klass == nil {
		return
	}
	ids := slices.Sorted(maps.Keys(d.virtual.byID))
	var stacks sharedStacks
	for first := 0; first < len(ids); first += batch {
		threads, ok := d.readVirtualThreads(ids[first:min(first+batch, len(ids))])
		if !ok {
			d.vm.process.Warn(fmt.Sprintf("%d of %d virtual threads are left out, since collections kept moving them", len(ids)-first, len(ids)))
			return
		}
		for i := range threads {
			if t := &threads[i]; t.state != "TERMINATED" {
				d.Tasks = append(d.Tasks, d.task(t, &stacks))
			}
		}
	}
}

func (d *dump) task(t *virtualThread, stacks *sharedStacks) snapshot.Task {
	task := snapshot.Task{Kind: stack.KindVirtualThread, ID: t.id, Name: t.name, State: runnableState, End: stack.Root, Moved: t.moved}
	if t.carrier != 0 {
		d.mount(&task, t.carrier)
		return task
	}
	task.Frames = stacks.share(d.vm, t.frames)
	if neverRan := t.state == "NEW" || t.state == "STARTED"; !t.whole && !neverRan {
		task.End = unwind.NotCopied.String()
	}
	again := func() (virtualThread, bool) {
		now, ok := d.readVirtualThreads([]uint64{t.id})
		if !ok || len(now) == 0 {
			return virtualThread{}, false
		}
		return now[0], now[0].state == t.state && now[0].monitor == t.monitor && !now[0].moved
	}
	inNanos := func(f stack.Frame) bool { return f.Function == virtualThreadClass+".parkNanos" }
	timed := t.state == "TIMED_PARKED" || t.state == "TIMED_WAIT" || slices.ContainsFunc(task.Frames, inNanos)
	switch t.state {
	case "BLOCKED":
		task.State = blockedState
		task.Wait = d.monitorWait(task.Node(), t.monitor, func() bool { _, same := again(); return same && t.monitor != 0 })
		return task
	case "WAIT", "TIMED_WAIT":
		task.Wait = &snapshot.Wait{Kind: stack.WaitOther, What: "in Object.wait"}
	case "PARKED", "TIMED_PARKED":
		task.Wait = parkWait(t.blocker, func() (blocker, bool) {
			now, same := again()
			return now.blocker, same
		})
		if slices.ContainsFunc(task.Frames, func(f stack.Frame) bool { return f.Function == virtualThreadClass+".sleepNanos" }) {
			task.Wait = &snapshot.Wait{Kind: stack.WaitSleep, What: "sleeping"}
		}
	default:
		return task
	}
	task.State, task.Wait.Timed = waitingState, timed
	if timed {
		task.State = timedState
	}
	return task
}

// mount gives a task the frames that its carrier has above the continuation, if that is still running it.
func (d *dump) mount(task *snapshot.Task, tid int) {
	task.TID, task.End, task.Moved = tid, unwind.NotCopied.String(), true
	carrier, captured := d.Thread(tid), d.captured[tid]
	if carrier == nil || !d.carried(&captured, task.ID) {
		return
	}
	enter := slices.IndexFunc(carrier.Frames, func(f stack.Frame) bool { return f.Function == continuationClass+".enter" })
	if enter >= 0 {
		task.Frames, task.End, task.Moved = carrier.Frames[:enter+1], stack.Root, false
		task.State = cmp.Or(carrier.RuntimeState, task.State)
	}
}

// carried reports whether a carrier that has a virtual thread now had the same one at its capture.
func (d *dump) carried(captured *javaThread, id uint64) bool {
	if d.vm.layout.javaThread.ownerID.exists() {
		return captured.ownerID == id
	}
	then := d.vm.mountedAtCapture[captured.localID]
	return d.vm.process.PID == 0 || then.state == d.virtual.listedIn && then.addr == d.virtual.byID[id].addr
}

// sharedStacks names each stack of a virtual thread once.
type sharedStacks struct {
	frames intern.Table[frameKey]
	stacks intern.Stacks
	named  [][]stack.Frame
}

type frameKey struct {
	pc   uint64
	site *lang.Site
}

func (s *sharedStacks) share(v *vm, frames []frame) []stack.Frame {
	ids := make([]int32, len(frames))
	for i := range frames {
		ids[i] = s.frames.ID(frameKey{frames[i].pc, frames[i].site})
	}
	id := s.stacks.ID(ids)
	if int(id) < len(s.named) {
		return s.named[id]
	}
	var named []stack.Frame
	for i := range frames {
		site, plumbing := v.shown(&frames[i])
		if plumbing && !v.process.Plumbing {
			continue
		}
		for _, call := range site.Calls {
			call.PC, call.Via = stack.Hex(frames[i].pc), unwind.ViaRuntime.String()
			named = append(named, call)
		}
	}
	// Every one that is parked has got there through these.
	yield := slices.IndexFunc(named, func(f stack.Frame) bool { return f.Function == virtualThreadClass+".yieldContinuation" })
	if !v.process.Plumbing {
		named = named[yield+1:]
	}
	s.named = append(s.named, named)
	return named
}
