package engine

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

// inject lets work run code in a thread that is kept stopped. The thread then goes back to such a stop.
func (e *engine) inject(t *task, work func(*stop) error) error {
	e.follower.Repair(t.Task) // on arm64, another system call would overwrite this one's first argument
	st, err := e.begin(t)
	if err != nil {
		t.Kept = nil // it has been killed
		return err
	}
	st.injecting = true
	err = work(st)
	t.Kept = nil
	if !errors.Is(err, tracee.ErrGone) {
		t.interrupted = true
		e.finish(st)
	}
	return err
}

// faults is the signals that an instruction can cause. The kernel resets the action of one that is blocked.
var faults = [...]unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGSYS}

// run lets the thread run from r until it traps or, with oneCall, has made a system
// call; r is then as it has left them. No handler runs meanwhile. It ends early,
// with the signal, if the code faults; and with neither if the thread goes to sleep.
func (st *stop) run(r *tracee.Registers, oneCall bool) (fault *tracee.Siginfo, err error) {
	mask := ^uint64(trapBit)
	for _, signal := range faults {
		mask &^= bit(signal) &^ st.mask
	}
	r.ForgetCall()
	st.regsChanged, st.maskChanged = true, true
	if r.Write() != nil || tracee.SetSignalMask(st.TID, mask) != nil {
		return nil, tracee.ErrGone
	}
	resume := tracee.Continue
	if oneCall {
		resume = tracee.ContinueToSyscall
	}
	for signal, done := unix.Signal(0), false; !done; {
		_ = resume(st.TID, signal)
		event, stalled := st.await()
		var info tracee.Siginfo
		signal = 0
		switch event.Kind {
		case tracee.Nothing, tracee.Exited, tracee.Execed:
			return nil, tracee.ErrGone
		case tracee.AtSyscall:
			done = tracee.LeavingSyscall(st.TID)
		case tracee.Signalled:
			_ = info.Read(st.TID)
			switch {
			case event.Signal == unix.SIGSTOP:
				signal = event.Signal
			case info.Code() <= 0 || event.Signal != unix.SIGTRAP && !slices.Contains(faults[:], event.Signal):
				st.deferSignal(info)
				// Ours may have merged with it, and then no other trap would come.
				done = event.Signal == unix.SIGTRAP && !oneCall && st.hasTrapped()
			case event.Signal == unix.SIGTRAP:
				done = true
			default:
				fault, done = &info, true
			}
		default:
			st.interrupted = true // so that it comes back to this stop, which may be for job control
			done = stalled && !st.trapPending()
		}
	}
	if r.Read(st.TID) != nil {
		return nil, tracee.ErrGone
	}
	return fault, nil
}

// hasTrapped reports whether the thread is at the end of the code in a scratch area.
func (st *stop) hasTrapped() bool {
	var r tracee.Registers
	s := st.space()
	if r.Read(st.TID) != nil {
		return true
	}
	for _, spare := range s.spare {
		if p, at := s.changes[spare.scratch], r.PC()-s.isa.TrapSkips-spare.scratch; at < uint64(len(p.ours)) && r.PC() != spare.scratch {
			return p.ours[at] == s.isa.Trap[0]
		}
	}
	return false
}

// await waits for the thread's next event. If it goes to sleep instead, as on a page
// that another thread must supply, it is interrupted. There is no event if it is gone.
func (st *stop) await() (event tracee.Event, stalled bool) {
	const lookEvery = 20 * time.Millisecond
	for {
		event, err := st.thread.Wait(st.TID, time.Now().Add(lookEvery))
		if event.Kind != tracee.Nothing || err != nil {
			return event, stalled
		}
		stat, err := procfs.ReadStat(st.TID)
		if err != nil || stat.Dead() {
			return event, false
		}
		if stat.State == 'S' {
			stalled = tracee.Interrupt(st.TID) == nil
		}
	}
}

// belowStack returns an address of size bytes that the thread's code is not using, and a way to put them back.
func (st *stop) belowStack(size int) (addr uint64, restore func(), err error) {
	s := st.space()
	addr = (st.regs.SP() - uint64(s.arch.RedZone+size)) &^ 15
	saved := make([]byte, size)
	n, _ := s.process.ReadAt(saved, int64(addr))
	_, err = s.memory.WriteAt(saved, int64(addr)) // which grows the main stack if need be
	return addr, func() { _, _ = s.memory.WriteAt(saved[:n], int64(addr)) }, err
}

// sigaction makes the thread set or get the action for SIGTRAP.
func (st *stop) sigaction(set, get *sigaction) error {
	s := st.space()
	if st.filtered() {
		return errFiltered
	}
	s.findAllSpare()
	near, err := s.spareNear(st.regs.PC(), 0)
	if err != nil {
		return err
	}
	scratch, err := s.setScratch(near, slices.Concat(s.isa.Syscall, s.isa.Trap))
	if err != nil {
		return err
	}
	buffer, restore, err := st.belowStack(len(sigaction{}))
	defer restore()
	if err != nil {
		return err
	}
	args := [...]uint64{uint64(unix.SIGTRAP), 0, buffer, 8}
	if set != nil {
		args[1], args[2] = buffer, 0
		_, _ = s.memory.WriteAt(set[:], int64(buffer))
	}
	r := st.regs
	number, _ := syscalls.Number(s.arch, "rt_sigaction")
	r.Put(s.arch.PC, scratch)
	r.Put(s.isa.SyscallNumber, uint64(number))
	for i, arg := range args {
		r.Put(s.arch.SyscallArgs[i], arg)
	}
	// The trap after the call would reset an ignored signal once more.
	fault, err := st.run(&r, set != nil && set.ignored())
	switch {
	case err != nil:
		return err
	case fault != nil || r.Result() != 0:
		return errors.New("the kernel refused the call")
	case get != nil:
		_, err = s.process.ReadAt(get[:], int64(buffer))
	}
	return err
}

// call makes the thread call a function with one argument, and returns its result.
func (st *stop) call(function, arg uint64) (uint64, error) {
	const frames = 512
	s := st.space()
	near, err := s.spareNear(function, 0)
	if err != nil {
		return 0, err
	}
	back, err := s.setScratch(near, s.isa.Trap)
	if err != nil {
		return 0, err
	}
	low, restore, err := st.belowStack(frames)
	defer restore()
	if err != nil {
		return 0, err
	}
	defer tracee.WriteFloat(st.TID, tracee.ReadFloat(st.TID, make([]byte, 1024)))
	r, sp := st.regs, low+frames-16
	if s.arch.Link == regs.None {
		sp -= uint64(s.arch.WordSize)
		st.Store(sp, back, s.arch.WordSize)
	}
	r.Put(s.arch.Link, back)
	r.Put(s.arch.SP, sp)
	r.Put(s.arch.PC, function)
	for _, reg := range s.arch.CallArgs {
		r.Put(reg, arg)
		arg = 0
	}
	fault, err := st.run(&r, false)
	if err == nil && (fault != nil || r.PC() != back+s.isa.TrapSkips) {
		err = errors.New("it did not return")
	}
	st.resetAction = st.process.onTrap.ignored()
	result, _ := r.Get(s.arch.Result)
	return result, err
}
