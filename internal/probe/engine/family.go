package engine

import (
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A process is a thread group.
type process struct {
	pid   int
	space *space
	tasks int
	// unwatched is a child that was not asked for. It is traced only while it shares a probed space.
	unwatched bool
	// releasing says that each of its threads is let go at its next stop.
	releasing bool
	// checksLeaks says that it has LeakSanitizer, and wants is the processes that it is about to trace.
	checksLeaks bool
	wants       []*process

	onTrap sigaction
	// actionLost says that the kernel has the default in its place, until it is safe to put it back.
	actionLost bool
}

// A task is a traced thread.
type task struct {
	tid     int
	process *process

	held        *tracee.Event // the stop that we are keeping it in
	interrupted bool          // we have asked it to stop, and that stop has not come
	registers   tracee.Breakpoints

	masks
	calls
	exiting   bool         // it may start a leak check with any system call
	loading   bool         // it is in the dynamic loader, where any system call may map or unmap a module
	resolving []resolution // the IFUNC resolvers that it is in
	// repeat is where it was put back to after a hit, so that it hits once more for the same call.
	repeat spot
	left   spot // where it went on from its last software breakpoint
}

type spot struct{ pc, sp uint64 }

func (t *task) space() *space { return t.process.space }

type newborn struct {
	event tracee.Event
	since time.Time
}

func (e *engine) addTask(tid int, p *process) *task {
	t := &task{tid: tid, process: p}
	e.tasks[tid] = t
	p.tasks++
	p.space.tasks++
	return t
}

func (e *engine) forget(t *task) {
	p := t.process
	delete(e.tasks, t.tid)
	p.tasks--
	if p.space.tasks--; p.space.tasks == 0 {
		p.space.close()
	}
	if p.tasks == 0 && !p.releasing {
		e.lastEnded = p
	}
	e.survive(func() { e.Observer.Exited(p.pid, t.tid, p.tasks == 0) })
}

func (e *engine) exited(event tracee.Event) {
	delete(e.newborn, event.TID)
	if t := e.tasks[event.TID]; t != nil {
		e.forget(t)
	}
	if e.Child != nil && event.TID == e.Child.PID {
		e.Exited, e.Status = true, event.Status
	}
	e.follower.Pass(event, false)
}

// execed gives a process a new space. The thread that did it has taken over the leader's ID.
func (e *engine) execed(pid int) *task {
	former, _ := tracee.EventMessage(pid)
	p := &process{pid: pid}
	for _, tid := range []int{former, pid} {
		if t := e.tasks[tid]; t != nil {
			p.unwatched, p.onTrap = t.process.unwatched, t.process.onTrap.afterExec()
			e.forget(t)
		}
	}
	p.space, p.releasing = &space{}, true
	p.actionLost = p.lacksAction(pid)
	wanted := !p.unwatched && e.arming
	if wanted {
		e.survive(func() { e.Observer.Execed(pid) })
	}
	if !p.unwatched && e.mustStepAside(p) {
		wanted, p.actionLost = false, false
	}
	if wanted || p.actionLost {
		if s, err := e.openSpace(pid); err != nil {
			e.warn("process %d is no longer probed, since its program cannot be read: %v", pid, err)
		} else {
			p.space, p.releasing = s, !wanted
		}
	}
	t := e.addTask(pid, p)
	t.interrupted = p.actionLost
	if !p.releasing {
		t.learnMask()
		e.sync(t, atExec)
		t.loading = p.space.dynamic
	}
	return t
}

// spawned takes on the thread or process that a task has made.
func (e *engine) spawned(parent *task) {
	tid, err := tracee.EventMessage(parent.tid)
	if err != nil || e.tasks[tid] != nil {
		return
	}
	status, err := procfs.ReadStatus(tid)
	if err != nil || status.Int("TracerPid") == 0 {
		return // it has been and gone
	}
	e.adopt(tid, parent.process, status.Int("Tgid") != tid, parent.birth() == childInSameMemory)
}

func (e *engine) adopt(tid int, p *process, isThread, sharesMemory bool) {
	parent := p
	if !isThread {
		p = &process{pid: tid, space: p.space, unwatched: p.unwatched || !e.Follow, onTrap: p.onTrap, checksLeaks: p.checksLeaks}
		if !sharesMemory {
			var err error
			if p.space, err = parent.space.forked(tid); err != nil && len(p.space.patches) > 0 && exists(tid) {
				e.warn("process %d has inherited breakpoints that cannot be removed, and may die of them: %v", tid, err)
			}
			p.releasing = p.unwatched || !e.arming || err != nil
		}
		p.actionLost = p.lacksAction(tid)
	}
	t := e.addTask(tid, p)
	if p.space != parent.space && !p.releasing && len(parent.space.withdrawn) > 0 {
		e.sync(t, whileLoading) // it may have a module that its parent has unloaded
	}
	status, _ := procfs.ReadStatus(tid)
	t.startMask(status, len(p.space.sites) > 0)
	// Its first stop counts as an interrupt's.
	if first, stopped := e.newborn[tid]; stopped {
		delete(e.newborn, tid)
		e.queue = append(e.queue, first.event)
	}
}

func (e *engine) noteNewborn(event tracee.Event) { e.newborn[event.TID] = newborn{event, time.Now()} }

// adoptOrphans takes on the children whose creators were killed before they could report them.
func (e *engine) adoptOrphans() {
	const patience = 2 * time.Second
	for tid, n := range e.newborn {
		if time.Since(n.since) < patience && len(e.tasks) > 0 {
			continue
		}
		status, _ := procfs.ReadStatus(tid)
		isThread, family := status.Int("Tgid") != tid, e.lastEnded
		for _, t := range e.tasks {
			if t.process.pid == status.Int("Tgid") || !isThread && t.process.pid == status.Int("PPid") {
				family = t.process
			}
		}
		if family == nil {
			family = &process{space: &space{}, releasing: true}
		}
		e.adopt(tid, family, isThread, false)
	}
}
