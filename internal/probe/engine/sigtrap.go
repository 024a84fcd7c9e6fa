package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

// The kernel forces a breakpoint's SIGTRAP on a thread. If the signal is blocked or
// ignored, it first unblocks it and resets its action, and leaves no sign of that.
// So we keep our own record of both, and put them back after the hit.
//
// To set SIG_IGN discards the signal wherever it is pending, and a thread whose trap is
// discarded runs on from inside an instruction. So while other threads run, that action
// is only emulated: we drop the signal ourselves, and answer for it if the program asks.

// A sigaction is the kernel's struct of that name, as the target lays it out: a handler, then flags.
type sigaction [32]byte

func (a *sigaction) handler(arch *regs.Arch) uint64 { return arch.Word(a[:]) }

func (a *sigaction) setIgnored() { *a = sigaction{tracee.Ignore} }

func (a *sigaction) ignored() bool { return binary.LittleEndian.Uint32(a[:]) == tracee.Ignore }

func (a *sigaction) afterExec() (next sigaction) {
	if a.ignored() {
		next.setIgnored()
	}
	return next
}

// delivered takes account of SA_RESETHAND.
func (a *sigaction) delivered(arch *regs.Arch) {
	const resetHandler = 1 << 31
	if arch.Word(a[arch.WordSize:])&resetHandler != 0 {
		clear(a[:arch.WordSize])
	}
}

// learnAction asks a process that we have just attached to for its action, unless that is the default.
func (e *engine) learnAction(t *task) error {
	status, _ := procfs.ReadStatus(t.TID)
	if !hasAction(status) || !e.needsBreakpoints() || t.process.releasing || !t.space().knowsTraps || t.process.onTrap != (sigaction{}) {
		return nil
	}
	err := errors.New("all its threads are in uninterruptible sleep")
	if t.Kept != nil {
		err = e.inject(t, func(st *stop) error {
			err := st.sigaction(nil, &t.process.onTrap)
			st.resetAction = t.process.onTrap.ignored()
			return err
		})
	}
	return explainAction(t, err)
}

// prepareTraps learns what a breakpoint can undo, in a space that was expected to need none.
func (e *engine) prepareTraps(t *task) error {
	s := t.space()
	if s.knowsTraps {
		return nil
	}
	f := e.freeze(s, t)
	for _, th := range f.threads {
		status, _ := procfs.ReadStatus(th.TID)
		th.startMask(status, true)
		if p := th.process; hasAction(status) && p.onTrap == (sigaction{}) {
			if err := f.askAction(&p.onTrap); err != nil {
				return explainAction(t, err)
			}
		}
	}
	s.knowsTraps = true
	for _, i := range s.images {
		if s.patcher != nil { // otherwise this comes before any guard
			(&guarding{engine: e, task: t, image: i}).guardSignals()
		}
	}
	return nil
}

// askAction gets the action for SIGTRAP. The child of a vfork is taken to have its parent's.
func (f *frozen) askAction(into *sigaction) error {
	return f.injectCalls(func(b *injection) error {
		if _, err := f.Syscall("rt_sigaction", uint64(unix.SIGTRAP), 0, b.data, 8); err != nil {
			return err
		}
		_, err := f.process.ReadAt(into[:], int64(b.data))
		return err
	})
}

func explainAction(t *task, err error) error {
	if err != nil && !errors.Is(err, tracee.ErrGone) {
		return fmt.Errorf("process %d handles or ignores SIGTRAP, which a breakpoint can undo, and that could not be put right: %w\nsyscall: probes need no breakpoint", t.process.pid, err)
	}
	return nil
}

// lacksAction reports whether the kernel has the default action where the program has set another.
func (p *process) lacksAction(tid int) bool {
	if binary.LittleEndian.Uint32(p.onTrap[:]) == 0 {
		return false
	}
	status, err := procfs.ReadStatus(tid)
	return err == nil && !hasAction(status)
}

func hasAction(status procfs.Status) bool {
	return status.Bit("SigCgt", int(unix.SIGTRAP)-1) || status.Bit("SigIgn", int(unix.SIGTRAP)-1)
}

// restoreAction is for a held task whose process has no other thread running.
func (e *engine) restoreAction(t *task) {
	_ = e.inject(t, func(st *stop) error {
		st.resetAction = true
		return nil
	})
}

// enterSigaction sees the entry of an rt_sigaction for SIGTRAP.
func (t *task) enterSigaction() {
	s, at := t.space(), int64(t.args[1])
	if at == 0 {
		return
	}
	t.newAction = new(sigaction)
	_, _ = s.process.ReadAt(t.newAction[:], at)
	t.emulatesIgnore = t.newAction.ignored() && t.process.tasks > 1 && len(s.sites) > 0
	if t.emulatesIgnore {
		_, _ = s.memory.WriteAt([]byte{0}, at)
	}
}

// leaveSigaction sees its exit.
func (t *task) leaveSigaction(succeeded bool) {
	s, p := t.space(), t.process
	if t.emulatesIgnore && (t.args[1] != t.args[2] || !succeeded) {
		_, _ = s.memory.WriteAt([]byte{tracee.Ignore}, int64(t.args[1]))
	}
	if !succeeded {
		return
	}
	if old, ok := s.load(t.args[2], s.arch.WordSize); ok && old == 0 && p.onTrap.handler(s.arch) != 0 {
		_, _ = s.memory.WriteAt(p.onTrap[:s.arch.WordSize], int64(t.args[2]))
	}
	if t.newAction != nil {
		p.onTrap, p.actionLost = *t.newAction, t.emulatesIgnore
	}
}

// deliver passes on a signal that is the program's own.
func (e *engine) deliver(t *task, event tracee.Event) {
	s := t.space()
	if event.Signal != 0 {
		e.catchPanic(func() { e.Observer.Signalled(t.process.pid, t.TID, event.Signal) })
	}
	probed := t.inCall && len(s.calls[t.number]) > 0
	if event.Signal != 0 && (probed || len(s.sites) > 0) && follow.DispositionOf(t.TID, event.Signal) == follow.Handled {
		e.failCall(t)
		// This stop comes before the handler's first instruction, and shows its mask.
		t.enteringHandler, t.interrupted = len(s.sites) > 0, t.interrupted || len(s.sites) > 0
	}
	e.resume(t, event)
}

// deliverTrap passes on the program's own SIGTRAP, which must meet the program's own action.
func (e *engine) deliverTrap(st *stop) {
	p, arch := st.process, st.regs.Arch
	if p.onTrap.ignored() && st.info.Code() <= 0 {
		// We drop it ourselves, since another thread's hit may just have reset the action.
		st.interrupted = true // to repair the call that it has ended
		e.finish(st)
		return
	}
	// A trap of the program's own making is fatal if it is blocked or ignored, with or without us.
	st.deferSignal(st.info)
	if p.onTrap.handler(arch) > tracee.Ignore && (st.info.Code() <= 0 || !st.blockedTrap(st.mask)) {
		e.finishIntoHandler(st)
	} else {
		e.finish(st)
	}
}

// finishHit is finish for a hit, during which a SIGTRAP of the program's own may have come.
func (e *engine) finishHit(st *stop) {
	if len(st.deferred) > 0 && st.deferred[0].Signal() == unix.SIGTRAP && st.mask&trapBit == 0 && st.process.onTrap.handler(st.regs.Arch) > tracee.Ignore {
		e.finishIntoHandler(st)
	} else {
		e.finish(st)
	}
}

// finishIntoHandler is finish for a thread with a deferred SIGTRAP, whose handler must stay until the thread is in it.
func (e *engine) finishIntoHandler(st *stop) {
	p := st.process
	e.stopTrapBlockers(st.task)
	st.resetAction = p.lacksAction(st.TID)
	// No other thread comes to block the signal without a stop, and those wait for us.
	if e.finish(st) && p.tasks > 1 {
		_, _ = e.thread.Wait(st.TID, time.Now().Add(2*time.Second))
	}
	p.onTrap.delivered(st.regs.Arch)
}

// stopTrapBlockers stops the other threads that block SIGTRAP, since a hit of theirs would
// take the handler away. They go on at the next round.
func (e *engine) stopTrapBlockers(t *task) {
	for other := range e.tasks {
		if other == t || other.process != t.process || other.mask&trapBit == 0 {
			continue
		}
		if other.Kept == nil && !other.dying() {
			other.interrupted = true
			_, _ = e.follower.Halt(other.Task)
		}
	}
}
