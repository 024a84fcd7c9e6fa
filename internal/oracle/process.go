package oracle

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// A process is a child of which one thread is traced. Its other threads run free.
type process struct {
	*ptrace.Process
	tid    int
	regs   tracee.Registers
	exited bool
}

// start runs a program up to its first instruction. The caller's goroutine must be locked to its thread.
func start(path string, args, env []string) (*process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	pid, err := syscall.ForkExec(path, append([]string{path}, args...), &syscall.ProcAttr{
		Env: env, Files: []uintptr{null.Fd(), null.Fd(), os.Stderr.Fd()},
		Sys: &syscall.SysProcAttr{Ptrace: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", path, err)
	}
	p := &process{tid: pid}
	_, err = p.wait(pid)
	if err == nil {
		p.Process, err = ptrace.Open(pid)
	}
	if err != nil {
		p.kill(pid)
		return nil, err
	}
	return p, nil
}

func (p *process) close() {
	p.kill(p.PID())
	_ = p.Close() // it was only read
}

func (p *process) kill(pid int) {
	if p.exited && p.tid == pid {
		return
	}
	_ = unix.Kill(pid, unix.SIGKILL) // it is our child, so it is there
	if !p.exited && p.tid != pid {
		_, _ = p.wait(p.tid) // the errors would say that it was killed
	}
	_, _ = p.wait(pid)
}

// wait returns the signal that the next stop is for, or zero if that is our own trap.
func (p *process) wait(pid int) (unix.Signal, error) {
	var status unix.WaitStatus
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, unix.WALL, nil)
	}
	p.exited = err != nil || !status.Stopped()
	switch {
	case p.exited && err == nil && status != 0:
		return 0, fmt.Errorf("the program failed, with wait status %#x", int(status))
	case p.exited:
		return 0, err
	case status.StopSignal() == unix.SIGTRAP:
		return 0, p.regs.Read(pid)
	}
	return status.StopSignal(), p.regs.Read(pid)
}

// step runs one instruction or, given a signal, enters its handler.
func (p *process) step(signal unix.Signal) (unix.Signal, error) {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_SINGLESTEP, uintptr(p.tid), 0, uintptr(signal), 0, 0); errno != 0 {
		return 0, errno
	}
	return p.wait(p.tid)
}

// runToNewThread runs at full speed until a thread is started, and traces that one instead.
func (p *process) runToNewThread() (err error) {
	err = unix.PtraceSetOptions(p.tid, unix.PTRACE_O_TRACECLONE)
	if err != nil {
		return err
	}
	err = p.runToTrap()
	if err != nil {
		return err
	}
	tid, err := tracee.EventMessage(p.tid)
	if err != nil {
		return err
	}
	p.tid = tid
	_, err = p.wait(p.tid)
	if err != nil {
		return err
	}
	return tracee.Detach(p.PID(), 0)
}

func (p *process) runToTrap() (err error) {
	for signal, first := unix.Signal(0), true; err == nil && (first || signal != 0); first = false {
		err = tracee.Continue(p.tid, signal)
		if err == nil {
			signal, err = p.wait(p.tid)
		}
	}
	return err
}

// runTo runs at full speed up to addr.
func (p *process) runTo(addr uint64, trap []byte) error {
	code := bytes.Clone(trap)
	if _, err := p.ReadAt(code, int64(addr)); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(p.PID(), uintptr(addr), trap); err != nil {
		return err
	}
	if err := p.runToTrap(); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(p.PID(), uintptr(addr), code); err != nil {
		return err
	}
	p.regs.Put(p.regs.Arch.PC, addr)
	return p.regs.Write()
}

// started spreads the programs that run at one time over the CPUs.
var started atomic.Int32

// shareCPU keeps the calling thread and the traced one on one CPU, which spares each
// step two wake-ups across CPUs. The calling thread must not be used again afterwards.
func (p *process) shareCPU() {
	var cpus unix.CPUSet
	if unix.SchedGetaffinity(0, &cpus) != nil {
		return
	}
	for cpu, skip := 0, int(started.Add(1))%cpus.Count(); ; cpu++ {
		if cpus.IsSet(cpu) {
			skip--
			if skip < 0 {
				cpus.Zero()
				cpus.Set(cpu)
				break
			}
		}
	}
	_ = unix.SchedSetaffinity(0, &cpus) // only speed depends on these
	_ = unix.SchedSetaffinity(p.tid, &cpus)
}

// returnAddress is that of a function that has just been entered.
func (p *process) returnAddress() position {
	arch := p.regs.Arch
	if link, ok := p.regs.Get(arch.Link); ok {
		return position{link, p.regs.SP()}
	}
	word := make([]byte, arch.WordSize)
	_, _ = p.ReadAt(word, int64(p.regs.SP())) // a zero fails the comparison
	return position{arch.Word(word), p.regs.SP() + uint64(len(word))}
}
