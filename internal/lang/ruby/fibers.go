package ruby

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

// Ruby keeps no list of fibers, but their stacks come from a pool, which has a list of allocations.
// From the top down, a stack has the block of frames and values, then the native
// stack, whose outermost frames have the address of the fiber.
const (
	poolAllocations, poolStackSize = 0, 16

	allocationBase, allocationStackSize, allocationStride, allocationCount = 0, 8, 16, 24
	allocationPool, allocationNext, allocationSize                         = 32, 40, 48

	maxFibers = 1 << 17
)

// firstAllocation searches the interpreter's variables for the pool, to which its allocations point back.
func (r *runtime) firstAllocation() uint64 {
	const smallestStack, largestStack, page = 16 << 10, 1 << 30, 4096
	start, end := interp.Variables(r.process.Space, r.image)
	data := remote.Struct{Data: r.now.Prefix(start, end-start), Arch: r.process.Arch}
	for at := uint64(0); at+poolStackSize+8 <= uint64(len(data.Data)); at += 8 {
		first, size := data.Word(at+poolAllocations), data.Word(at+poolStackSize)
		if size < smallestStack || size > largestStack || size%page != 0 || !isObject(first) {
			continue
		}
		if a, ok := r.now.Struct(first, allocationSize); ok && a.Word(allocationPool) == start+at && a.Word(allocationStackSize) == size {
			return first
		}
	}
	return 0
}

// pooledFibers returns the contexts of the fibers that have started and not ended.
func (r *runtime) pooledFibers() (found []context) {
	stacks := 0
	for next := r.firstAllocation(); next != 0 && stacks < maxFibers; stacks++ {
		a, ok := r.now.Struct(next, allocationSize)
		if !ok {
			break
		}
		for i := uint64(1); i <= a.Word(allocationCount) && stacks < maxFibers; i++ {
			stacks++
			if c, ok := r.fiberOnStack(a.Word(allocationBase) + i*a.Word(allocationStride)); ok {
				found = append(found, c)
			}
		}
		next = a.Word(allocationNext)
	}
	if stacks >= maxFibers {
		r.process.Warn(fmt.Sprintf("Ruby has stacks for more than %d fibers, and only so many were searched", maxFibers))
	}
	return found
}

// fiberOnStack returns the context whose block ends at end.
func (r *runtime) fiberOnStack(end uint64) (context, bool) {
	const searched = 512
	env, ok := r.now.Follow(end-r.frameSize, frameEnv) // the first thing in the block
	if !ok {
		return context{}, false
	}
	native, ok := r.now.Struct(env-envBelow-searched, searched)
	for at := uint64(searched); ok && at > 0; at -= 8 {
		if word := native.Word(at - 8); isObject(word) {
			if c, ok := contextAt(r.now, word+fiberEC); ok && c.end == end {
				return c, true
			}
		}
	}
	return context{}, false
}

// addTasks adds the fibers that no thread is running, and the threads that no native one is.
// It returns the place in the wait graph of every context.
func (r *runtime) addTasks(p *snapshot.Process, native map[uint64]*snapshot.Thread) map[uint64]snapshot.Node {
	tasks, nodes := interp.NewTasks(p), map[uint64]snapshot.Node{}
	add := func(task snapshot.Task, c context) {
		if c.end-c.frame > r.frameSize { // it has more than the dummy
			nodes[c.addr] = tasks.Add(task, r.suspendedFrames(c.addr))
		}
	}
	var fibers []context
	running := map[uint64]bool{}
	for _, t := range r.threads.all {
		state, ok := r.vm.stateOf(r.now, t)
		if !ok || state.status == statusKilled {
			continue
		}
		running[state.addr] = true
		if on := native[t.addr]; on != nil {
			nodes[state.addr] = snapshot.ThreadNode(on.TID)
		} else if t.tid == 0 && !p.Partial {
			add(snapshot.Task{Kind: stack.KindVirtualThread, Name: r.nameOf(t), State: "parked"}, state.context)
		}
		root, _ := r.now.Word(t.addr + r.vm.queue + r.threadRootFiber)
		if c, ok := contextAt(r.now, root+fiberEC); ok {
			fibers = append(fibers, c)
		}
	}
	if p.Partial {
		return nodes
	}
	for _, c := range append(fibers, r.pooledFibers()...) {
		if !running[c.addr] {
			add(snapshot.Task{Kind: stack.KindFiber, State: "suspended"}, c)
		}
	}
	return nodes
}

// nothingCopied makes every read one of the present.
type nothingCopied struct{}

func (nothingCopied) Bytes(uint64) []byte { return nil }

// suspendedFrames reads a context that may start to run at any time. Its frames count if
// they are the same before and after they are named; if they never are, there are none.
func (r *runtime) suspendedFrames(context uint64) []interp.Activation {
	const tries = 3
	for try := range tries {
		epoch, _ := r.vm.collector(r.now)
		before, ok := r.framesNow(context)
		if !ok {
			continue
		}
		named, known := r.namer.name(nil, capture{frames: before, copied: nothingCopied{}, epoch: epoch})
		if after, ok := r.framesNow(context); ok && slices.Equal(before, after) && (known || try == tries-1) {
			return named
		}
	}
	return nil
}

func (r *runtime) framesNow(addr uint64) ([]frame, bool) {
	r.namer.cache.Expire()
	c, ok := contextAt(r.now, addr)
	if !ok {
		return nil, false
	}
	memory := remote.NewCaptured(r.namer.cache.Reader)
	memory.Frozen = nothingCopied{}
	return r.readFrames(nil, memory, c)
}
