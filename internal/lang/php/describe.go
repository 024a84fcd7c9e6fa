package php

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// maxObjects bounds the search for fibers.
	maxObjects     = 1 << 22
	fiberSuspended = 2
)

// Describe implements [lang.Runtime]: it adds each thread's request, and the suspended fibers.
func (r *runtime) Describe(p *snapshot.Process) {
	searched := map[uint64]bool{}
	tasks, fibers := interp.NewTasks(p), !p.Partial && hasGuardedStack(p.Space.Map())
	for i := range p.Threads {
		t := &p.Threads[i]
		if request := r.requests[t.TID].String(); request != "" {
			t.Activity = request
		}
		if g, ok := r.threads.of(t.TID); ok && fibers && !searched[g.executor] {
			searched[g.executor] = true
			for _, fiber := range r.fibers(g.executor) {
				r.addFiber(tasks, fiber)
			}
		}
	}
}

// hasGuardedStack reports whether there may be a fiber, whose stack lies above a page that cannot be touched.
func hasGuardedStack(mappings vmem.Map) bool {
	const largestPage = 64 << 10
	for i := 1; i < len(mappings); i++ {
		guard, above := &mappings[i-1], &mappings[i]
		if guard.Perm&vmem.Write == 0 && guard.Inode == 0 && guard.End-guard.Start <= largestPage && guard.End == above.Start && above.Perm&vmem.Write != 0 {
			return true
		}
	}
	return false
}

// fibers searches all the objects, since PHP has no list of them.
func (r *runtime) fibers(executor uint64) (found []uint64) {
	class, _ := r.now.Word(r.address("zend_ce_fiber"))
	buckets, _ := r.now.Word(executor + r.objectStore + storeBuckets)
	count, _ := r.now.Uint32(executor + r.objectStore + storeTop)
	if count > maxObjects {
		r.process.Warn(fmt.Sprintf("PHP has more than %d objects, and only so many were searched for fibers", maxObjects))
	}
	objects, _ := r.now.Struct(buckets, 8*uint64(min(count, maxObjects)))
	pages := remote.NewPages(r.process.Memory, r.process.Arch)
	for at := uint64(8); at < uint64(len(objects.Data)); at += 8 { // there is no object 0
		object := objects.Word(at)
		if object == 0 || object%8 != 0 { // a free place
			continue
		}
		if its, _ := pages.Word(object + objectClass); its == class && class != 0 {
			found = append(found, object)
		}
	}
	return found
}

// addFiber reads one that may be resumed at any time. Its frames count if they are the same twice.
func (r *runtime) addFiber(tasks *interp.Tasks, fiber uint64) {
	const tries = 4
	var last []interp.Activation
	for range tries {
		named, suspended := r.fiberFrames(fiber)
		if !suspended {
			return
		}
		if named != nil && slices.Equal(named, last) {
			tasks.Add(snapshot.Task{Kind: stack.KindFiber, State: "suspended"}, named)
			return
		}
		last = named
	}
	tasks.Add(snapshot.Task{Kind: stack.KindFiber, State: "suspended"}, nil)
}

func (r *runtime) fiberFrames(fiber uint64) (named []interp.Activation, suspended bool) {
	reader := &r.reader
	for again := true; again; again = reader.reserve() {
		reader.memory.Expire()
		status, _ := reader.memory.Uint32(fiber + r.fiberStatus)
		top, _ := reader.memory.Word(fiber + r.fiberFrame)
		// One that has resumed another counts as suspended too, but has a caller. Its frames are in its thread's stack.
		caller, _ := reader.memory.Word(fiber + r.fiberCaller)
		if status != fiberSuspended || top == 0 || caller != 0 {
			return nil, false
		}
		if !reader.read(top, 0) {
			return nil, true
		}
	}
	named, _ = reader.name(nil)
	return named, true
}
