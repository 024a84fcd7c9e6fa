package python

import (
	"slices"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// These bound the pause of a thread that is stopped. What lies further out is unknown.
	maxHeldFrames, maxHeldBytes = 2048, 1 << 20
	// Most stacks are short, so a process starts with this share of that room, and gets the rest when it needs it.
	firstShare = 16
)

// A capture is what was copied of one thread while it was held. Its arrays serve sample after sample.
type capture struct {
	tid    int // 0 until there is one
	states int // how many the thread was known to have
	valid  bool
	chain
	codes  codeCopier
	values []values // of each frame, if they are wanted

	memory *remote.Captured
	room   int // the frames that the arrays are ready for
	// cramped means that the arrays were too small, and that a second try would have larger ones.
	cramped bool
}

// prepare comes before each capture, while nothing is held.
func (r *runtime) prepare(tid int) {
	r.noteHolder(tid, r.statesOf(tid))
	r.reserve()
}

// statesOf returns the states of a thread, which may be a new one.
func (r *runtime) statesOf(tid int) []threadState {
	if len(r.threads.of(tid)) == 0 {
		r.threads.refresh(idleShare)
	}
	return r.threads.of(tid)
}

func (r *runtime) reserve() {
	c := &r.capture
	c.tid = 0
	share := 1
	if c.memory == nil {
		r.cache.Word(r.threads.root) // its first read allocates
		c.memory, share = remote.NewCaptured(r.cache.Reader), firstShare
		c.codes = codeCopier{heap: r.newHeap(c.memory.Reader)}
	} else if !c.cramped {
		return
	}
	c.room, c.cramped = maxHeldFrames/share, false
	c.frames = slices.Grow(c.frames[:0], c.room)
	c.runs = slices.Grow(c.runs[:0], c.room+maxStatesOfThread+1)
	c.codes.reserve(c.room, maxHeldBytes/share)
}

// captureThread copies a thread's frames and their code. If it is stopped, and no values are wanted, nothing is allocated.
func (r *runtime) captureThread(tid int, stack vmem.Frozen, stopped bool) {
	c := &r.capture
	states := r.threads.known(tid)
	c.tid, c.states, c.values = tid, len(states), nil
	c.chain = chain{frames: c.frames[:0], runs: c.runs[:0]}
	c.memory.Frozen = stack
	r.cache.Expire()
	reader := chainReader{layout: r.layout, from: c.memory.Reader, into: &c.chain, limit: maxFrames}
	if stopped {
		reader.limit = c.room
	}
	c.valid = reader.readAll(states)
	if !c.valid {
		return
	}
	c.codes.reset(stopped)
	for i := range c.frames {
		c.codes.copyOf(&c.frames[i])
	}
	c.cramped = stopped && c.room < maxHeldFrames && (c.truncated || c.codes.full)
	if want := r.process.Wanted; want.Args || want.Locals {
		// Any object may be freed once the thread goes on, so values cannot wait.
		c.codes.decodeAll(c.frames)
		c.values = c.codes.valuesOf(c.frames, want, stopped)
	}
}
