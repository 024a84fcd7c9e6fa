package golang

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	// groupSize is how many goroutines are read at once. The fewer, the less time each has to move.
	groupSize = 512
	// A goroutine that moves, or runs on a thread that was captured with another, is read again.
	attempts   = 8
	retryPause = 200 * time.Microsecond
	// maxStackBytes bounds the stack read of all goroutines together.
	maxStackBytes = 16 << 30
)

// The values of g.atomicstatus.
const (
	statusIdle      = 0
	statusRunnable  = 1
	statusRunning   = 2
	statusSyscall   = 3
	statusWaiting   = 4
	statusDead      = 6
	statusCopyStack = 8
	statusPreempted = 9
	statusLeaked    = 10
	statusDeadExtra = 11
)

// alive reports whether a g is a goroutine, and not one kept for reuse or being set up.
func (g *g) alive() bool {
	return g.status != statusIdle && g.status != statusDead && g.status != statusDeadExtra
}

// parked reports whether a g holds the position of its goroutine.
func (g *g) parked() bool { return g.status != statusRunning && g.status != statusCopyStack }

func (g *g) waits() bool { return g.status == statusWaiting || g.status == statusLeaked }

// A lister makes the list of goroutines. The program runs on meanwhile, so
// each g is read before and after its stack, and must not have changed.
type lister struct {
	*Runtime
	reader   remote.Batch
	stacks   stackSet
	reasons  []byte
	states   map[[2]uint32]string // by status and wait reason
	creators map[uint64]*stack.Frame
	budget   uint64 // stack bytes that may yet be read
	unread   int    // goroutines whose g could not be read
	list     []snapshot.Task
	found    []goroutine // beside each task of the list
}

// A goroutine is what was read of one, beyond its task.
type goroutine struct {
	runningG
	trace   *trace
	objects []uint64 // what it waits on: see [trace.blocker]
}

// Describe lists the goroutines.
func (r *Runtime) Describe(p *snapshot.Process) {
	if !r.load() {
		r.warnUnloaded(&r.lazyModule)
		return
	}
	for _, plugin := range r.plugins {
		if r.loadModule(plugin) == nil {
			r.warnUnloaded(plugin)
		}
	}
	r.readFile(func() { r.listGoroutines(p) })
}

func (r *Runtime) listGoroutines(p *snapshot.Process) {
	pending, err := r.allGoroutines()
	if err != nil {
		r.target.Warn(fmt.Sprintf("goroutines of %s are missing: %v", r.image.Path, err))
	}
	l := lister{
		Runtime: r, reader: remote.Batch{Memory: r.target.Memory}, stacks: newStackSet(r), reasons: r.findWaitReasons(),
		states: map[[2]uint32]string{}, creators: map[uint64]*stack.Frame{},
		budget: maxStackBytes, list: make([]snapshot.Task, 0, len(pending)), found: make([]goroutine, 0, len(pending)),
	}
	for i := range p.Threads {
		p.Threads[i].System = p.Threads[i].System || isIdle(&p.Threads[i])
	}
	pending = l.addRunning(p.Threads, pending)
	slices.Sort(pending)
	for attempt := 1; len(pending) > 0; attempt++ {
		var again []uint64
		last := attempt == attempts || r.target.PID == 0
		for group := range slices.Chunk(pending, groupSize) {
			again = l.addGroup(group, last, again)
		}
		pending = again
		if len(again) > 0 {
			time.Sleep(retryPause)
		}
	}
	if l.unread > 0 {
		r.target.Warn(fmt.Sprintf("%d goroutines are missing: their memory could not be read", l.unread))
	}
	l.addWaits()
	l.addTimes()
	l.addLabels()
	if r.target.Wanted != (lang.Wanted{}) {
		l.addValues()
	}
	slices.SortFunc(l.list, func(a, b snapshot.Task) int { return cmp.Compare(a.ID, b.ID) })
	p.Tasks = append(p.Tasks, l.list...)
}

// isIdle reports whether a thread is waiting in the scheduler, or in one of the runtime's services.
func isIdle(t *snapshot.Thread) bool {
	waits := [...]string{"runtime.schedule", "runtime.stopm", "runtime.sysmon", "runtime.templateThread"}
	return t.State == snapshot.Sleeping && t.Whole() &&
		slices.ContainsFunc(t.Frames, func(f stack.Frame) bool { return slices.Contains(waits[:], f.Function) })
}

// allGoroutines returns the address of every g.
func (r *Runtime) allGoroutines() ([]uint64, error) {
	size := uint64(r.arch.WordSize)
	slice := r.findGoroutineList()
	// The length first: append stores it before it stores the pointer to a longer array.
	length, _ := r.memory.Word(slice + size)
	first, _ := r.memory.Word(slice)
	raw, ok := r.memory.Bytes(first, size*min(length, maxGoroutines))
	if slice == 0 || !ok {
		return nil, errors.New("the runtime's list was not found; it may not have started yet")
	}
	all := make([]uint64, 0, uint64(len(raw))/size)
	for ; len(raw) > 0; raw = raw[size:] {
		if addr := r.arch.Word(raw); addr != 0 {
			all = append(all, addr)
		}
	}
	if length > maxGoroutines {
		return all, fmt.Errorf("only the first %d are read", maxGoroutines)
	}
	return all, nil
}

// addRunning lists the goroutines that were caught on threads, and returns the others.
func (l *lister) addRunning(threads []snapshot.Thread, all []uint64) []uint64 {
	listed := map[uint64]bool{}
	for i := range threads {
		t := &threads[i]
		if on, ok := l.onThread[t.TID]; ok && !listed[on.addr] {
			listed[on.addr] = true
			l.add(goroutine{runningG: on, trace: l.stacks.ofThread(&on.g, t)}).TID = t.TID
		}
	}
	return slices.DeleteFunc(all, func(addr uint64) bool { return listed[addr] })
}

// addGroup lists the goroutines that keep still, and appends the others to again;
// on the last attempt it lists them too, marked, and without frames that may be wrong.
func (l *lister) addGroup(group []uint64, last bool, again []uint64) []uint64 {
	var (
		records, stacks [groupSize]remote.Range
		found           [groupSize]goroutine
	)
	for i, addr := range group {
		records[i] = remote.Range{Start: addr, End: addr + l.layout.g.size}
	}
	l.reader.Each(records[:len(group)], func(i int, raw []byte) {
		before, ok := l.decodeG(raw)
		found[i].addr, found[i].g = group[i], before
		if !ok {
			l.unread++
		}
		if !before.alive() {
			records[i] = remote.Range{}
		} else if before.parked() {
			stacks[i] = l.allow(before.inUse())
		}
	})
	l.reader.Each(stacks[:len(group)], func(i int, data []byte) {
		f := &found[i]
		f.trace = l.stacks.walk(&f.g, data)
		if b := f.trace.blocker; b.argument != 0 && f.g.waits() {
			if object, ok := l.stacks.window.Word(stacks[i].Start + b.argument); ok {
				f.objects = []uint64{object - b.offset}
			}
		}
	})
	l.readSelects(found[:len(group)])
	l.reader.Each(records[:len(group)], func(i int, raw []byte) {
		after, _ := l.decodeG(raw)
		still := after == found[i].g && after.parked()
		switch {
		case still && found[i].trace != nil:
			l.add(found[i])
		case !last:
			again = append(again, group[i])
		case after.alive():
			task := l.add(goroutine{runningG: runningG{addr: group[i], g: after}, trace: l.stacks.missing(&after, still)})
			task.Moved = !still && l.target.PID != 0
		}
	})
	return again
}

// allow charges a read of a stack to the budget; past that, it is not read.
func (l *lister) allow(s span) remote.Range {
	if s.hi-s.lo > l.budget {
		return remote.Range{}
	}
	l.budget -= s.hi - s.lo
	return remote.Range{Start: s.lo, End: s.hi}
}

func (l *lister) add(found goroutine) *snapshot.Task {
	g, t := &found.g, found.trace
	l.found = append(l.found, found)
	l.list = append(l.list, snapshot.Task{
		Kind: l.kind, ID: g.id, State: l.state(g), End: t.end, Frames: t.frames, System: t.system, Creator: l.creator(g),
	})
	return &l.list[len(l.list)-1]
}

// hasNotRun reads a g anew, and reports whether it has been parked since it was listed. Its stack may have shrunk.
func (r *Runtime) hasNotRun(addr uint64, then *g) (now g, still bool) {
	now, ok := r.decodeG(r.memory.Prefix(addr, r.layout.g.size))
	return now, ok && now.parked() && now.id == then.id && now.status == then.status &&
		now.switches == then.switches && now.pc == then.pc && now.syscallPC == then.syscallPC && now.waiting == then.waiting
}

// state is what runtime.Stack prints in brackets, without the time waited.
func (l *lister) state(g *g) string {
	key := [2]uint32{g.status, uint32(g.waitReason)}
	if state, ok := l.states[key]; ok {
		return state
	}
	names := [...]string{
		statusRunnable: "runnable", statusRunning: "running", statusSyscall: "syscall", statusWaiting: "waiting",
		statusCopyStack: "copystack", statusPreempted: "preempted", statusLeaked: "waiting",
	}
	state := fmt.Sprintf("status %d", g.status)
	if g.status < uint32(len(names)) {
		state = cmp.Or(names[g.status], state)
	}
	if state == "waiting" {
		state = cmp.Or(l.stringAt(l.reasons, g.waitReason), state)
	}
	if g.status == statusLeaked {
		state += " (leaked)"
	}
	l.states[key] = state
	return state
}

// creator returns the go statement that started a goroutine. The main one has none.
func (l *lister) creator(g *g) *stack.Frame {
	creator, ok := l.creators[g.createdAt]
	if !ok {
		if p := l.frameInfo(g.createdAt, false); p != nil && p.role != bottom {
			frame := p.module.locate(l.callsAt(p)[0].frame(), g.createdAt)
			creator = &frame
		}
		l.creators[g.createdAt] = creator
	}
	if g.id == 1 {
		return nil
	}
	return creator
}
