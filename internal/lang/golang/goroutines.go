package golang

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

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

// A lister makes the list of goroutines. The program runs on meanwhile, so
// each g is read before and after its stack, and must not have changed.
type lister struct {
	*Runtime
	reader   batch
	stacks   stackSet
	reasons  []byte
	states   map[[2]uint32]string // by status and wait reason
	creators map[uint64]*stack.Frame
	budget   uint64 // stack bytes that may yet be read
	unread   int    // goroutines whose g could not be read
	list     []snapshot.Task
}

// Describe implements [lang.Runtime].
func (r *Runtime) Describe(p *snapshot.Process) {
	if !r.load() {
		r.warnUnloaded()
		return
	}
	r.readFile(func() { r.listGoroutines(p) })
}

func (r *Runtime) listGoroutines(p *snapshot.Process) {
	pending, err := r.allGoroutines()
	if err != nil {
		r.target.Warn(fmt.Sprintf("goroutines of %s are missing: %v", r.image.Path, err))
	}
	l := lister{
		Runtime: r, reader: batch{memory: r.memory}, stacks: newStackSet(r), reasons: r.findWaitReasons(),
		states: map[[2]uint32]string{}, creators: map[uint64]*stack.Frame{},
		budget: maxStackBytes, list: make([]snapshot.Task, 0, len(pending)),
	}
	for i := range p.Threads {
		p.Threads[i].System = isIdle(&p.Threads[i])
	}
	pending = l.addRunning(p.Threads, pending)
	slices.Sort(pending)
	for attempt := 1; len(pending) > 0; attempt++ {
		var again []uint64
		last := attempt == attempts || r.target.PID == 0
		for group := range slices.Chunk(pending, groupSize) {
			again = l.addGroup(group, last, again)
		}
		if pending = again; len(again) > 0 {
			time.Sleep(retryPause)
		}
	}
	if l.unread > 0 {
		r.target.Warn(fmt.Sprintf("%d goroutines are missing: their memory could not be read", l.unread))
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
	length, _ := r.word(slice + size)
	first, _ := r.word(slice)
	raw := r.bytes(span{first, first + size*min(length, maxGoroutines)})
	if slice == 0 || raw == nil {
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
			goroutine := l.describe(&on.g, l.stacks.ofThread(&on.g, t))
			goroutine.TID = t.TID
			l.list = append(l.list, goroutine)
		}
	}
	return slices.DeleteFunc(all, func(addr uint64) bool { return listed[addr] })
}

// addGroup lists the goroutines that keep still, and appends the others to again;
// on the last attempt it lists them too, marked, and without frames that may be wrong.
func (l *lister) addGroup(group []uint64, last bool, again []uint64) []uint64 {
	var (
		records, stacks [groupSize]span
		before          [groupSize]g
		traces          [groupSize]*trace
	)
	for i, addr := range group {
		records[i] = span{addr, addr + l.layout.g.size}
	}
	l.reader.each(records[:len(group)], func(i int, raw []byte) {
		var ok bool
		if before[i], ok = l.decodeG(raw); !ok {
			l.unread++
		}
		if !before[i].alive() {
			records[i] = span{}
		} else if before[i].parked() {
			stacks[i] = l.allow(before[i].inUse())
		}
	})
	l.reader.each(stacks[:len(group)], func(i int, data []byte) {
		traces[i] = l.stacks.walk(&before[i], data)
	})
	l.reader.each(records[:len(group)], func(i int, raw []byte) {
		after, _ := l.decodeG(raw)
		still := after == before[i] && after.parked()
		switch {
		case still && traces[i] != nil:
			l.list = append(l.list, l.describe(&after, traces[i]))
		case !last:
			again = append(again, group[i])
		case after.alive():
			goroutine := l.describe(&after, l.stacks.missing(&after, still))
			goroutine.Moved = !still && l.target.PID != 0
			l.list = append(l.list, goroutine)
		}
	})
	return again
}

// allow charges a read of a stack to the budget; past that, it is not read.
func (l *lister) allow(s span) span {
	if s.hi-s.lo > l.budget {
		return span{}
	}
	l.budget -= s.hi - s.lo
	return s
}

func (l *lister) describe(g *g, t *trace) snapshot.Task {
	return snapshot.Task{
		Kind: stack.KindGoroutine, ID: g.id, State: l.state(g), End: t.end, Frames: t.frames, System: t.system, Creator: l.creator(g),
	}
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
		if p, addr := l.placeOf(g.createdAt, false); p != nil && p.role != bottom {
			frame := l.locate(l.callsAt(p, addr)[0].frame(), g.createdAt)
			creator = &frame
		}
		l.creators[g.createdAt] = creator
	}
	if g.id == 1 {
		return nil
	}
	return creator
}
