package ruby

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// Describe implements [lang.Runtime]: it adds the fibers, and says who waits for whom.
// What a thread waits for is as it was captured. The owner is read now, so a wait that has ended has none.
func (r *runtime) Describe(p *snapshot.Process) {
	if r.vm == nil {
		r.Finish()
		return
	}
	r.threads.read()
	native := map[uint64]*snapshot.Thread{} // by Ruby's thread
	ractors := map[uint64][]*snapshot.Thread{}
	for i := range p.Threads {
		t := &p.Threads[i]
		sight := r.seen[t.TID]
		t.System = t.System || sight.system
		if sight.ruby.addr != 0 {
			native[sight.ruby.addr] = t
			ractors[sight.ruby.ractor] = append(ractors[sight.ruby.ractor], t)
		}
	}
	nodes := r.addTasks(p, native)
	for _, t := range native {
		r.describeMutex(t, nodes)
	}
	for _, target := range r.threads.all {
		r.describeJoins(target, native, nodes)
	}
	for ractor, threads := range ractors {
		r.describeGVL(ractor, threads)
	}
}

func (s *threadSight) in(prefixes ...string) bool {
	return s.innermost != nil && slices.ContainsFunc(prefixes, func(prefix string) bool {
		return strings.HasPrefix(s.innermost.Calls[0].Function, prefix)
	})
}

// describeMutex serves a Monitor too, which is a Mutex and a count.
func (r *runtime) describeMutex(t *snapshot.Thread, nodes map[uint64]snapshot.Node) {
	sight := r.seen[t.TID]
	if !isObject(sight.locking) || sight.holdsGVL {
		return
	}
	kind := "Mutex"
	if sight.in("Monitor#") {
		kind = "Monitor"
	}
	// Before 3.3, one of those that wait for a Mutex wakes ten times a second to look for a deadlock.
	t.Wait = &snapshot.Wait{What: fmt.Sprintf("%s %#x", kind, sight.locking), Address: sight.locking, Polls: true}
	ownerNow := func() uint64 {
		if now, ok := r.vm.stateOf(r.now, sight.ruby); !ok || now.locking != sight.locking || now.addr != sight.addr {
			return 0
		}
		return r.mutexOwner(sight.locking, nodes)
	}
	owner := ownerNow()
	if node, ok := nodes[owner]; ok && owner != sight.addr {
		t.Wait.Owners = []snapshot.Node{node}
		t.Wait.Recheck = func() bool { return ownerNow() == owner }
	}
}

// mutexOwner returns the context of the fiber that has locked a Mutex, or 0.
func (r *runtime) mutexOwner(value uint64, contexts map[uint64]snapshot.Node) uint64 {
	h := heap{vm: r.vm, Reader: r.now}
	object, ok := h.object(value, tData)
	if !ok {
		return 0
	}
	mutex, ok := h.Struct(object.Word(typedData), 16)
	switch {
	case !ok || mutex.Word(0) == 0:
		return 0
	case r.series < v4_0:
		return mutex.Word(0) + fiberEC
	}
	// From 4.0 it has the serial number of the context, and its thread.
	owns := func(context uint64) bool {
		data, ok := h.Struct(context, ecSize)
		return ok && data.Word(ecSerial) == mutex.Word(0) && data.Word(ecThread) == mutex.Word(8)
	}
	if current, _ := h.Word(mutex.Word(8) + r.threadEC); owns(current) {
		return current
	}
	if r.namer.searching.Afford(int64(len(contexts)) * 1024) {
		for context := range contexts {
			if owns(context) {
				return context
			}
		}
	}
	return 0
}

// joiners returns the threads that wait for one to end.
func (r *runtime) joiners(target thread) (found []uint64) {
	node, ok := r.now.Follow(target.addr, r.vm.queue+r.threadJoins)
	for ; ok && len(found) <= len(r.threads.all); node, ok = r.now.Follow(node, 0) {
		waiter, _ := r.now.Word(node + waitingThread)
		found = append(found, waiter)
	}
	return found
}

func (r *runtime) describeJoins(target thread, native map[uint64]*snapshot.Thread, nodes map[uint64]snapshot.Node) {
	for _, waiter := range r.joiners(target) {
		t := native[waiter]
		if t == nil {
			continue
		}
		sight := r.seen[t.TID]
		context, _ := r.now.Word(target.addr + r.threadEC)
		owner, ok := nodes[context]
		if !ok || sight.holdsGVL || !sight.in("Thread#join", "Thread#value") {
			continue
		}
		what := "joining a thread"
		if owner.IsThread() {
			what = fmt.Sprint("joining thread ", owner.ID)
		}
		t.Wait = &snapshot.Wait{
			Kind: stack.WaitJoin, What: what, Address: target.addr, Timed: sight.status == statusStopped, Polls: true,
			Owners:  []snapshot.Node{owner},
			Recheck: func() bool { return slices.Contains(r.joiners(target), waiter) },
		}
	}
}

// readyQueue returns the threads that wait for a ractor's GVL. Their list is the first after its holder.
func (r *runtime) readyQueue(ractor uint64) map[uint64]bool {
	const reach, previous = 64, 8
	holder := ractor + r.vm.ractorThreads + r.gvlOwner
	queue := map[uint64]bool{}
	for head := holder + 8; head <= holder+reach; head += 8 {
		if back, _ := r.now.Follow(head, 0, previous); back == head {
			for node := range members(r.now, head) {
				queue[node-r.threadReadyNode] = true
			}
			break
		}
	}
	return queue
}

func (r *runtime) describeGVL(ractor uint64, threads []*snapshot.Thread) {
	// Busy threads take turns, so several may have had it when they were captured.
	var holder *snapshot.Thread
	for _, t := range threads {
		if sight := r.seen[t.TID]; sight.holdsGVL && (holder == nil || sight.order > r.seen[holder.TID].order) {
			holder = t
		}
	}
	if holder != nil {
		holder.Holds = append(holder.Holds, "GVL")
	}
	queue := r.readyQueue(ractor)
	for _, t := range threads {
		sight := r.seen[t.TID]
		if !queue[sight.ruby.addr] || sight.holdsGVL || !t.In("futex") && !t.In("restart_syscall") || t.Wait != nil && t.Wait.Owners != nil {
			continue
		}
		t.Wait = &snapshot.Wait{What: "GVL", Address: ractor, Polls: true}
		if holder != nil {
			t.Wait.Owners = []snapshot.Node{snapshot.ThreadNode(holder.TID)}
			t.Wait.Recheck = func() bool {
				// Nobody leaves the queue while the GVL stays with one thread.
				return r.vm.gvlHolder(r.now, ractor) == r.seen[holder.TID].ruby.addr
			}
		}
	}
}
