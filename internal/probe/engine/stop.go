package engine

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/vmem"
)

// A stop is a thread that we are working on, and the state that it is to go on with.
type stop struct {
	*task
	thread *tracee.Thread
	info   tracee.Siginfo
	regs   tracee.Registers
	mask   uint64

	regsChanged, maskChanged bool
	resetAction              bool             // the kernel has reset the action for SIGTRAP
	injecting                bool             // no other thread of the process is running
	deferred                 []tracee.Siginfo // signals of the program's that we have taken
	faultAt                  uint64           // the address that Load or Store last failed at
}

func (e *engine) begin(t *task) (st *stop, err error) {
	st = &e.stop
	*st = stop{task: t, thread: e.thread}
	if st.regs.Read(t.TID) != nil {
		return nil, tracee.ErrGone
	}
	st.mask, err = tracee.SignalMask(t.TID)
	if err != nil {
		return nil, tracee.ErrGone
	}
	return st, nil
}

func (st *stop) setPC(pc uint64) {
	st.regs.Put(st.regs.Arch.PC, pc)
	st.regsChanged = true
}

func (st *stop) deferSignal(info tracee.Siginfo) { st.deferred = append(st.deferred, info) }

// finish gives the thread its state back and resumes it. It reports false if the thread is gone.
func (e *engine) finish(st *stop) bool {
	p := st.process
	if st.resetAction && p.onTrap.ignored() && p.tasks > 1 && !st.injecting {
		p.actionLost = true
	} else if st.resetAction {
		p.actionLost = false
		if err := st.sigaction(&p.onTrap, nil); errors.Is(err, tracee.ErrGone) {
			return false
		} else if err != nil {
			e.warn("process %d has lost its action for SIGTRAP, which could not be put back: %v", p.pid, err)
		}
	}
	if st.regsChanged && st.regs.Write() != nil || st.maskChanged && tracee.SetSignalMask(st.TID, st.mask) != nil {
		return false
	}
	event := tracee.Event{TID: st.TID, Kind: tracee.Signalled}
	for _, info := range st.deferred {
		switch {
		case info.Signal() == unix.SIGTRAP && info.Code() <= 0 && p.onTrap.ignored():
		case event.Signal == 0 && info.Write(st.TID) == nil:
			event.Signal = info.Signal() // if it is blocked, the kernel queues it again
		default:
			_ = unix.Tgkill(p.pid, st.TID, info.Signal())
		}
	}
	e.deliver(st.task, event)
	return true
}

// Load implements [isa.Memory].
func (st *stop) Load(addr uint64, size int) (uint64, bool) {
	st.faultAt = addr
	return st.space().load(addr, size)
}

// Store implements [isa.Memory].
func (st *stop) Store(addr, value uint64, size int) bool {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], value)
	st.faultAt = addr
	// Unlike the mem file, this keeps off a stack's guard page.
	local := []unix.Iovec{{Base: &word[0], Len: uint64(size)}}
	if n, _ := unix.ProcessVMWritev(st.TID, local, []unix.RemoteIovec{{Base: uintptr(addr), Len: size}}, 0); n == size {
		return true
	}
	// But it does not grow the main stack, and a container may forbid it.
	s := st.space()
	mappings, _ := s.process.Mappings()
	if m := mappings.Find(addr); m != nil && m.Perm&vmem.Write == 0 {
		return false
	}
	_, err := s.memory.WriteAt(word[:size], int64(addr))
	return err == nil
}
