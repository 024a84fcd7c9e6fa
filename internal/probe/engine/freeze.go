package engine

import (
	"errors"
	"os"
	"slices"

	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A frozen is a space none of whose threads can run an instruction. It holds until one is next resumed.
// Those that it has stopped itself are left at their events, which are served as usual afterwards.
type frozen struct {
	*space
	engine  *engine
	threads []*frozenThread
	// unknown says that some thread is we know not where.
	unknown bool

	mappings vmem.Map
	resumed  map[uint64]bool // nil until it is needed
	// switchedOut is what findSwitchedOut has found, once it has searched.
	switchedOut []uint64
	searched    bool

	injection *injection
}

type frozenThread struct {
	*task
	event  tracee.Event // Nothing if it sleeps where no stop reaches it, so that only its pc and stack pointer are known
	regs   tracee.Registers
	stack  *patch.Stack
	inVDSO bool
}

// freeze stops the threads of a space. current, if not nil, is at a stop that is being handled.
func (e *engine) freeze(s *space, current *task) *frozen {
	if e.frozen != nil && e.frozen.space == s {
		return e.frozen
	}
	f := &frozen{space: s, engine: e}
	var others []*task
	for t := range e.tasks {
		switch {
		case t.space() != s:
		case t.Kept != nil:
			f.add(t, *t.Kept)
		case t == current:
			f.add(t, e.event)
		case !t.dying():
			others = append(others, t)
			if event, _ := tracee.Poll(t.TID); event.Kind == tracee.Nothing {
				e.interrupt(t)
			}
		}
	}
	for _, t := range others {
		f.await(t)
	}
	f.mappings, _ = s.process.Mappings()
	for _, th := range f.threads {
		m := f.mappings.Find(th.regs.PC())
		th.inVDSO = m != nil && m.Path == "[vdso]"
	}
	e.frozen = f
	return f
}

func (f *frozen) add(t *task, event tracee.Event) {
	th := &frozenThread{task: t, event: event}
	if event.Kind != tracee.Exited && th.regs.Read(t.TID) == nil {
		f.threads = append(f.threads, th)
	}
}

func (f *frozen) await(t *task) {
	const tries = 10
	for range tries {
		event, _ := tracee.Poll(t.TID)
		var err error
		if event.Kind == tracee.Nothing {
			event, err = f.engine.follower.Halt(t.Task)
		}
		if !errors.Is(err, tracee.ErrNoStop) {
			if err == nil {
				event = f.finishHandlersCall(t, event)
				f.engine.repairEarly(t, event)
				f.add(t, event)
			}
			return
		}
		text, _ := os.ReadFile(procfs.Path(t.TID) + "/syscall")
		if at, blocked := procfs.ParseSyscall(text); blocked {
			f.addAsleep(t, at)
			return
		}
	}
	f.unknown = true
}

// finishHandlersCall takes a task that has stopped at a system call of the handler's to a stop where it can be moved.
func (f *frozen) finishHandlersCall(t *task, event tracee.Event) tracee.Event {
	var r tracee.Registers
	if event.Kind != tracee.AtSyscall || f.patcher == nil || r.Read(t.TID) != nil || !f.patcher.Runs(r.PC()) {
		return event
	}
	t.entered = false
	f.engine.interrupt(t)
	_ = tracee.Continue(t.TID, 0)
	event, _ = (&stop{task: t, thread: f.engine.thread}).await()
	return event
}

func (f *frozen) addAsleep(t *task, at procfs.Blocked) {
	th := &frozenThread{task: t}
	th.regs.Arch = f.arch
	th.regs.Put(f.arch.PC, at.PC)
	th.regs.Put(f.arch.SP, at.SP)
	f.threads = append(f.threads, th)
}

func (f *frozen) stackOf(th *frozenThread) *patch.Stack {
	if th.stack == nil {
		process := f.forPatching()
		th.stack = new(process.ReadStack(f.mappings, th.regs.SP(), th.regs.ThreadPointer()))
	}
	return th.stack
}

// Resumed implements [patch.Threads].
func (f *frozen) Resumed(addr uint64) bool {
	if f.resumed == nil {
		f.findResumed()
	}
	return f.unknown || f.resumed[addr]
}

func (f *frozen) findResumed() {
	f.resumed = map[uint64]bool{}
	for _, th := range f.threads {
		if th.event.Kind == tracee.Nothing {
			f.resumed[th.regs.PC()] = true
		}
		for _, at := range f.stackOf(th).Interrupted {
			f.resumed[at.PC] = true
		}
	}
	for _, pc := range f.findSwitchedOut() {
		f.resumed[pc] = true
	}
	if f.arch != regs.ARM64 && f.mayPreempt && slices.ContainsFunc(f.images, image.isGo) {
		f.findPreempted()
	}
}

// Move implements [patch.Threads].
func (f *frozen) Move(to map[uint64]uint64) {
	for _, th := range f.threads {
		if pc, moves := to[th.regs.PC()]; moves && th.event.Kind != tracee.Nothing {
			th.regs.Put(f.arch.PC, pc)
			_ = th.regs.Write() // it fails only if the thread has been killed
		}
	}
}

// isIn reports whether a thread is in an installation's code, or will go back there from a signal handler or the vDSO.
func (f *frozen) isIn(th *frozenThread, in *patch.Installation, isCode func(uint64) bool) bool {
	inside := func(at patch.Context) bool {
		m := f.mappings.Find(at.PC)
		return isCode(at.PC) || m != nil && m.Path == "[vdso]" && in.HasCalled(at.SP)
	}
	return inside(patch.Context{PC: th.regs.PC(), SP: th.regs.SP()}) || slices.ContainsFunc(f.stackOf(th).Interrupted, inside)
}
