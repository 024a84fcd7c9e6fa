package engine

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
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

	filters filters

	onTrap sigaction
	// actionLost says that the kernel has the default in its place, until it is safe to put it back.
	actionLost bool
}

// A task is a traced thread.
type task struct {
	*follow.Task
	process *process

	interrupted bool // we have asked it to stop, and that stop has not come
	registers   tracee.Breakpoints

	inProcess
	masks
	calls
	exiting   bool         // it may start a leak check with any system call
	loading   bool         // it is in the dynamic loader, where any system call may map or unmap a module
	resolving []resolution // the IFUNC resolvers that it is in
	// repeat is where it was put back to after a hit, so that it hits once more for the same call.
	repeat position
	left   position // where it went on from its last software breakpoint
}

type position struct{ pc, sp uint64 }

func (t *task) space() *space { return t.process.space }

// taskOf returns our state of a task, or nil.
func taskOf(followed *follow.Task) *task {
	if followed == nil {
		return nil
	}
	t, _ := followed.Data.(*task)
	return t
}

func (e *engine) task(tid int) *task { return taskOf(e.follower.Task(tid)) }

// tasks iterates over all of them.
func (e *engine) tasks(yield func(*task) bool) {
	for followed := range e.follower.Tasks() {
		if t := taskOf(followed); t != nil && !yield(t) {
			return
		}
	}
}

func (e *engine) addTask(followed *follow.Task, p *process) *task {
	t := &task{Task: followed, process: p}
	followed.Data = t
	p.tasks++
	p.space.tasks++
	return t
}

func (e *engine) forget(t *task) {
	p := t.process
	e.frozen = nil
	e.catchPanic(func() {
		e.dropThread(t)
		if p.space.tasks == 1 && len(p.space.pending) > 0 {
			e.abandonCalls(p.space)
		}
	})
	t.Data = nil
	p.tasks--
	p.space.tasks--
	if p.space.tasks == 0 {
		e.stopReading(p.space)
		p.space.close()
	}
	if p.tasks == 0 && !p.releasing {
		e.lastEnded = p
	}
	e.catchPanic(func() { e.Observer.Exited(p.pid, t.TID, p.tasks == 0) })
}

// Exited implements [follow.Observer].
func (e *engine) Exited(followed *follow.Task, status int) {
	if t := taskOf(followed); t != nil {
		e.forget(t)
	}
	if e.Child != nil && followed.TID == e.Child.PID {
		e.Outcome.Exited, e.Status = true, status
	}
}

// execed gives a process a new space.
func (e *engine) execed(followed *follow.Task) {
	pid := followed.PID
	p := &process{pid: pid}
	if t := taskOf(followed); t != nil {
		p.unwatched, p.onTrap = t.process.unwatched, t.process.onTrap.afterExec()
		p.filters = t.process.filters
		if status, _ := procfs.ReadStatus(pid); !t.space().knowsTraps && status.Bit("SigIgn", int(unix.SIGTRAP)-1) {
			p.onTrap.setIgnored()
		}
		e.forget(t)
	}
	p.space, p.releasing = &space{}, true
	p.actionLost = p.lacksAction(pid)
	wanted := !p.unwatched && e.arming
	if wanted {
		e.catchPanic(func() { e.Observer.Execed(pid) })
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
	t := e.addTask(followed, p)
	t.interrupted = p.actionLost
	if !p.releasing {
		t.learnMask()
		e.later(t, func() {
			e.sync(t, atExec)
			t.loading = p.space.dynamic
		})
	}
}

// Started implements [follow.Observer].
func (e *engine) Started(followed, creator *follow.Task) {
	e.catchPanic(func() {
		if parent := taskOf(creator); parent != nil {
			e.adopt(followed, parent.process, parent.forkKind() == childInSameMemory)
		} else {
			e.adopt(followed, e.likelyCreator(followed), false)
		}
	})
}

// likelyCreator guesses the process that has made a task whose creator was killed before it could tell.
func (e *engine) likelyCreator(orphan *follow.Task) *process {
	for t := range e.tasks {
		if t.PID == orphan.PID || t.PID == orphan.Parent {
			return t.process
		}
	}
	return cmp.Or(e.lastEnded, &process{space: &space{}, releasing: true})
}

func (e *engine) adopt(followed *follow.Task, p *process, sharesMemory bool) {
	tid := followed.TID
	parent := p
	if followed.PID == tid {
		p = &process{pid: tid, space: p.space, unwatched: p.unwatched || !e.Follow, onTrap: p.onTrap, checksLeaks: p.checksLeaks, filters: p.filters}
		if !sharesMemory {
			var err error
			p.space, err = parent.space.forked(tid)
			if err != nil && len(p.space.changes) > 0 && exists(tid) {
				e.warn("process %d has inherited breakpoints that cannot be removed, and may die of them: %v", tid, err)
			}
			p.releasing = p.unwatched || !e.arming || err != nil
			if e.files.nearlyOut() {
				e.shed(p)
			}
		}
		p.actionLost = p.lacksAction(tid)
	}
	t := e.addTask(followed, p)
	switch {
	case p.space.patcher == nil || p.releasing:
	case p.space == parent.space:
		e.later(t, func() { e.learnPointer(t) })
	default:
		e.later(t, func() { e.startChild(t) })
	}
	if p.space != parent.space && !p.releasing && len(parent.space.withdrawn) > 0 {
		e.syncSoon(t) // it may have a module that its parent has unloaded
	}
	status, _ := procfs.ReadStatus(tid)
	t.startMask(status, len(p.space.sites) > 0)
}
