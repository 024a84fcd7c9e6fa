package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

// An injection is a thread of a frozen space that makes calls for us. It runs a [handler.Boot], and so needs no tracer to get back.
type injection struct {
	stop
	boot *handler.Boot
	code uint64 // where the boot's is
	data uint64 // some bytes of its stack that are ours
}

const injectionData = 64

// injectCalls runs work with a thread, which it then brings back to a stop of the same kind.
func (f *frozen) injectCalls(work func(*injection) error) error {
	if f.injection != nil {
		return work(f.injection)
	}
	err := errors.New("no thread of it is at a point where it can make a call")
	// One that is kept is the one that we are here for, or is as good.
	for _, kept := range []bool{true, false} {
		for _, th := range f.threads {
			if kind := th.event.Kind; kept != (th.Kept != nil) || kind != tracee.Interrupted && kind != tracee.GroupStopped {
				continue
			}
			if th.filtered() {
				return errFiltered
			}
			var b *injection
			b, err = f.prepare(th)
			if err == nil {
				return f.runInjection(th, b, work)
			}
		}
	}
	return err
}

func (f *frozen) prepare(th *frozenThread) (*injection, error) {
	e := f.engine
	e.repairEarly(th.task, th.event) // on arm64, another system call would overwrite this one's first argument
	b := &injection{stop: stop{task: th.task, thread: e.thread}}
	var err error
	b.mask, err = tracee.SignalMask(th.TID)
	if err != nil || b.regs.Read(th.TID) != nil {
		return nil, tracee.ErrGone
	}
	f.findAllSpare()
	home, err := f.spareNear(b.regs.PC(), handler.BootSize(f.arch))
	if err != nil {
		return nil, err
	}
	var reaches bool
	b.code = f.spare[home].next
	b.boot, reaches = handler.NewBoot(b.code, restarted(&b.regs), b.regs.Status(), b.mask)
	if !reaches {
		return nil, errNoRoom
	}
	b.data = b.boot.SP - injectionData
	return b, nil
}

// restarted returns a thread's registers as the kernel would leave them if it had no handler to run.
func restarted(r *tracee.Registers) *regs.Set {
	const first, last, byRestartSyscall, instructionSize = -514, -512, -516, 2
	set, number := r.Set, r.Call.Number
	if r.Arch.Link != regs.None || number == syscalls.None {
		return &set
	}
	if r.Result() == byRestartSyscall {
		number, _ = syscalls.Number(r.Arch, "restart_syscall")
	} else if r.Result() < first || r.Result() > last {
		return &set
	}
	set.Put(r.Arch.PC, r.PC()-instructionSize)
	set.Put(r.Arch.Result, uint64(number))
	return &set
}

// overwrite writes bytes, and returns a way to put back what was there.
func (s *space) overwrite(addr uint64, data []byte) (restore func(), err error) {
	saved := make([]byte, len(data))
	n, _ := s.process.ReadAt(saved, int64(addr))
	if _, err := s.memory.WriteAt(data, int64(addr)); err != nil {
		return nil, fmt.Errorf("the kernel does not let its memory be written: %w", errors.Unwrap(err))
	}
	return func() { _, _ = s.memory.WriteAt(saved[:n], int64(addr)) }, nil
}

func (f *frozen) runInjection(th *frozenThread, b *injection, work func(*injection) error) error {
	restoreCode, err := f.overwrite(b.code, b.boot.Code)
	if err != nil {
		return err
	}
	defer restoreCode()
	restoreStack, err := f.overwrite(b.data, slices.Concat(make([]byte, injectionData), b.boot.Stack))
	if err != nil {
		return err
	}
	defer restoreStack()
	f.injection = b
	defer f.endInjection(th, b)
	return work(b)
}

// endInjection has the thread stop for an interrupt, where the kernel has yet to restart its call, and puts its state back.
func (f *frozen) endInjection(th *frozenThread, b *injection) {
	f.injection = nil
	th.regs = b.regs
	if !b.regsChanged { // it has not run
		return
	}
	_ = tracee.Interrupt(th.TID)
	_ = tracee.Continue(th.TID, 0)
	th.event, _ = b.await()
	if th.event.Kind != tracee.Interrupted && th.event.Kind != tracee.GroupStopped {
		th.Kept, th.event = nil, tracee.Event{} // it has been killed
		return
	}
	_ = tracee.SetSignalMask(th.TID, b.mask)
	if !kernel.HasSyscallFile() { // gVisor may have forgotten by now that there is a call to restart
		b.regs.Set = *restarted(&b.regs)
		b.regs.ForgetCall()
		th.regs = b.regs
	}
	_ = b.regs.Write()
	for _, info := range b.deferred {
		_ = unix.Tgkill(th.PID, th.TID, info.Signal())
	}
	if th.Kept != nil {
		f.engine.follower.Keep(th.Task, th.event)
	}
}

// start returns the registers that run the boot from an offset.
func (b *injection) start(offset uint64) tracee.Registers {
	r := b.regs
	r.Put(r.Arch.PC, b.code+offset)
	r.Put(r.Arch.SP, b.boot.SP)
	if !kernel.HasSyscallFile() { // gVisor restarts a call by its result alone
		r.Put(r.Arch.Result, 0)
	}
	return r
}

func (b *injection) syscall(offset uint64, name string, args ...uint64) (tracee.Registers, error) {
	const lastError = -4095
	s, r := b.space(), b.start(offset)
	number, _ := syscalls.Number(s.arch, name)
	r.Put(s.isa.SyscallNumber, uint64(number))
	for i, arg := range args {
		r.Put(s.arch.SyscallArgs[i], arg)
	}
	for after := b.code + offset + uint64(len(s.isa.Syscall)); r.PC() != after; {
		fault, err := b.run(&r, true)
		if err != nil {
			return r, err
		}
		if fault != nil || r.PC() != after && r.PC() != b.code+offset {
			return r, fmt.Errorf("its call of %s was trapped", name)
		}
	}
	if result := r.Result(); result < 0 && result >= lastError {
		return r, fmt.Errorf("its call of %s failed: %w", name, unix.Errno(-result))
	}
	return r, nil
}

// Syscall implements [patch.Caller].
func (f *frozen) Syscall(name string, args ...uint64) (result uint64, err error) {
	err = f.injectCalls(func(b *injection) error {
		r, err := b.syscall(b.boot.Call, name, args...)
		if err == nil {
			result, _ = r.Get(f.arch.Result)
		}
		return err
	})
	return result, err
}

// CreateFile implements [patch.Caller].
func (f *frozen) CreateFile(name string, use func(fd uint64, file *os.File) error) error {
	return f.injectCalls(func(b *injection) error {
		_, _ = f.memory.WriteAt(append([]byte(name), 0), int64(b.data))
		r, err := b.syscall(b.boot.Open, "memfd_create", b.data, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		if err != nil {
			return err
		}
		// The boot closes the descriptor next, whether or not we are there.
		fd := r.Result()
		_, _ = f.memory.WriteAt(wordBytes(uint64(fd))[:f.arch.WordSize], int64(b.boot.SP))
		defer func() {
			r = b.start(b.boot.Call + uint64(len(f.isa.Syscall)))
			_, _ = b.run(&r, true)
			_, _ = f.memory.WriteAt(b.boot.Stack, int64(b.boot.SP))
		}()
		file, err := os.OpenFile(procfs.Path(b.TID)+"/fd/"+strconv.FormatInt(fd, 10), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return use(uint64(fd), file)
	})
}

// call has a thread call a function with one argument, and returns its result.
func (f *frozen) call(function, arg uint64) (result uint64, err error) {
	const frames, mostCalls = 512, 16
	err = f.injectCalls(func(b *injection) error {
		// Its frames go below the boot's stack, where a goroutine may have nothing left.
		restore, err := f.overwrite(b.data-frames, make([]byte, frames))
		if err != nil {
			return err
		}
		defer restore()
		defer tracee.WriteFloat(b.TID, tracee.ReadFloat(b.TID, make([]byte, 1024)))
		r := b.start(b.boot.Return)
		f.enterFunction(&r, function, arg)
		for range mostCalls {
			fault, err := b.run(&r, true)
			if err != nil || fault != nil {
				break
			}
			if r.PC() == b.code+b.boot.Call+uint64(len(f.isa.Syscall)) {
				result, _ = r.Get(f.arch.SyscallArgs[1])
				return nil
			}
		}
		return errors.New("it did not return")
	})
	return result, err
}

// enterFunction turns registers into those at the entry of a function that returns to where they were.
func (s *space) enterFunction(r *tracee.Registers, function, arg uint64) {
	if s.arch.Link == regs.None {
		r.Put(s.arch.SP, r.SP()-uint64(s.arch.WordSize))
		_, _ = s.memory.WriteAt(wordBytes(r.PC())[:s.arch.WordSize], int64(r.SP()))
	}
	r.Put(s.arch.Link, r.PC())
	r.Put(s.arch.PC, function)
	for _, reg := range s.arch.CallArgs {
		r.Put(reg, arg)
		arg = 0
	}
}
