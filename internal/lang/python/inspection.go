package python

import (
	"time"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
)

// A look is one reading of the heap, after the threads were captured.
type look struct {
	*codeCopier
	pages *remote.Pages // nil for a quick one
}

// newLook returns a look in which each page stays as it was first seen.
func (r *runtime) newLook() *look {
	pages := remote.NewPages(r.process.Memory, r.process.Arch)
	return &look{&codeCopier{heap: r.newHeap(pages.Reader), index: map[uint64]int{}}, pages}
}

// quickLook returns a look at a few objects as they are now.
func (r *runtime) quickLook() *look {
	r.cache.Expire()
	return &look{codeCopier: &codeCopier{heap: r.newHeap(r.cache.Reader), index: map[uint64]int{}}}
}

// resolve gives a frame its code, and reports whether it has any.
func (l *look) resolve(f *frame) bool {
	l.copyOf(f)
	l.decode(f)
	return f.code != nil
}

// stack returns the frames of a thread, innermost first; none if they do not make sense.
func (l *look) stack(states []threadState) []frame {
	var c chain
	reader := chainReader{layout: l.layout, from: l.Reader, into: &c, limit: min(maxFrames, l.effort)}
	ok := reader.readAll(states)
	l.effort -= len(c.frames)
	for i := range c.frames {
		ok = ok && l.resolve(&c.frames[i])
	}
	if !ok {
		return nil
	}
	return c.frames
}

// is reports whether a frame is of one function of the standard library.
func (f *frame) is(file, function string) bool {
	return f.code.isIn(file) && f.code.bareName() == function
}

// An inspection works out the tasks and the waits of one dump.
type inspection struct {
	*look
	runtime *runtime
	process *snapshot.Process

	stacks    map[int][]frame // by TID
	byPthread map[uint64]int
	tasks     []*task
	taskAt    map[uint64]*task
	running   map[uint64]runningFrame // by the address of a coroutine's frame
	names     variableNames
	latest    *look
	latestAt  time.Time
	claims    lockClaims
	// These are nil until they are needed.
	joinees map[uint64]uint64 // the pthread_t of each thread, by the address on which its end is awaited
	pools   map[uint64]*pool  // by the address of each future that one runs or has queued
}

func (r *runtime) inspect(p *snapshot.Process) {
	d := &inspection{
		look: r.quickLook(), runtime: r, process: p,
		stacks: map[int][]frame{}, byPthread: map[uint64]int{}, taskAt: map[uint64]*task{}, running: map[uint64]runningFrame{},
	}
	for i := range p.Threads {
		t := &p.Threads[i]
		for _, s := range r.threads.of(t.TID) {
			d.byPthread[s.pthread] = t.TID
		}
		for _, g := range r.seen[t.TID].generators {
			d.running[g.addr] = runningFrame{t, g.outside}
		}
	}
	d.findTasks()
	d.describeTasks()
	for i := range p.Threads {
		if t := &p.Threads[i]; t.Wait == nil {
			t.Wait = d.threadWait(t)
		}
	}
	for i := range p.Threads {
		d.shareName(p.Threads[i].Wait)
	}
	for _, t := range d.tasks {
		d.shareName(t.Wait)
	}
	d.publishTasks()
	if d.effort <= 0 {
		r.process.Warn("Python's objects take too long to search, so some tasks, waits or names may be missing")
	}
}

func (d *inspection) stackOf(tid int) []frame {
	frames, known := d.stacks[tid]
	if !known {
		frames = d.stack(d.runtime.threads.of(tid))
		d.stacks[tid] = frames
	}
	return frames
}

// again returns a look at the heap as it is now, with the classes that the dump has read.
func (d *inspection) again() *look { return d.withClasses(d.runtime.quickLook()) }

// anew is again for many objects.
func (d *inspection) anew() *look { return d.withClasses(d.runtime.newLook()) }

func (d *inspection) withClasses(l *look) *look {
	l.classes = d.classes
	return l
}

// recently is anew for the second look at a hang of tasks. Thousands may wait, so they share what is only moments old.
func (d *inspection) recently() *look {
	const lasts = 20 * time.Millisecond
	if time.Since(d.latestAt) > lasts {
		d.latest, d.latestAt = d.anew(), time.Now()
	}
	return d.latest
}
