package python

import (
	"iter"
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// A pool is one ThreadPoolExecutor.
type pool struct {
	queue   object
	size    uint64 // the most workers that it may have
	workers []int
	running map[uint64]int // the worker, by the address of the future

	checked, starved bool
}

// futureWait is for the result of a concurrent.futures.Future, which its pool's worker is to give.
func (d *inspection) futureWait(w *snapshot.Wait, future object, s *sleeper) {
	w.Kind, w.What = stack.WaitJoin, "waiting for "+d.describe(future, s.frames)
	if d.pools == nil {
		d.findPools()
	}
	p := d.pools[future.addr]
	if p == nil {
		return
	}
	inState := func(state string) func() bool {
		return func() bool {
			l := d.again()
			return l.strIs(l.attribute(future, "_state").addr, state)
		}
	}
	switch worker := p.running[future.addr]; {
	case worker != 0:
		w.What += ", which " + strconv.Itoa(worker) + " runs"
		w.Owners, w.Recheck = []snapshot.Node{snapshot.ThreadNode(worker)}, inState("RUNNING")
	case p.size == 1:
		w.What += ", which is queued for " + strconv.Itoa(p.workers[0])
		w.Owners, w.Recheck = []snapshot.Node{snapshot.ThreadNode(p.workers[0])}, inState("PENDING")
	case slices.Contains(p.workers, s.TID) && d.starved(p):
		// Any worker could run it, so none is its owner.
		w.Kind, w.What = "", "a free worker of its own pool, to run a future"
		w.Address, w.Recheck = p.queue.addr, inState("PENDING")
	default:
		w.What += ", which is queued"
	}
}

// starved reports whether each worker that a pool may have waits, with no timeout, for a future in the pool's own queue.
func (d *inspection) starved(p *pool) bool {
	if p.checked {
		return p.starved
	}
	p.checked = true
	p.starved = uint64(len(p.workers)) == p.size && !slices.ContainsFunc(p.workers, func(tid int) bool {
		s, asleep := d.sleeperOf(d.process.Thread(tid))
		future, _ := d.outermostPrimitive(s.frames)
		return !asleep || s.timed || d.pools[future.addr] != p || p.running[future.addr] != 0
	})
	return p.starved
}

func (d *inspection) findPools() {
	d.pools = map[uint64]*pool{}
	byQueue := map[uint64]*pool{}
	for i := range d.process.Threads {
		tid := d.process.Threads[i].TID
		frames := d.stackOf(tid)
		at := slices.IndexFunc(frames, func(f frame) bool { return f.is("concurrent/futures/thread.py", "_worker") })
		if at < 0 {
			continue
		}
		worker := &frames[at]
		queue := d.local(worker, "work_queue")
		p := byQueue[queue.addr]
		if p == nil {
			p = &pool{queue: queue, running: map[uint64]int{}}
			p.size, _ = d.natural(d.attribute(d.field(d.local(worker, "executor_reference"), d.head), "_max_workers"))
			byQueue[queue.addr] = p
		}
		p.workers = append(p.workers, tid)
		if future := d.attribute(d.local(worker, "work_item"), "future"); future.exists() {
			p.running[future.addr], d.pools[future.addr] = tid, p
		}
	}
	for _, p := range byQueue {
		for item := range d.queued(p.queue) {
			if future := d.attribute(d.at(item), "future"); future.exists() {
				d.pools[future.addr] = p
			}
		}
	}
}

// queued yields the items of a SimpleQueue, which are in a list up to 3.12, and then in a ring.
func (h *heap) queued(queue object) iter.Seq[uint64] {
	switch {
	case !queue.is(simpleQueueClass):
		return h.items(object{})
	case h.version < v3_13:
		return h.items(h.field(queue, h.head+16))
	}
	return func(yield func(uint64) bool) {
		ring, _ := h.Word(queue.addr + h.head + 24)
		size, _ := h.Word(queue.addr + h.head + 32)
		for _, item := range h.records(ring, size, 8) {
			if !yield(item.Word(0)) {
				return
			}
		}
	}
}
