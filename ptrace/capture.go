package ptrace

import (
	"errors"
	"time"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// ErrRunning means that a thread cannot be read without a stop, because it is running.
var ErrRunning = errors.New("it is running")

var errIOWorker = errors.New("it is a worker of io_uring, with no stack outside the kernel")

// A Capture is a thread's registers and stack at one moment. The zero Capture is ready
// for use, and each use overwrites the last. The caller may set the first four fields.
type Capture struct {
	// StackLimit is the most bytes to copy from the stack pointer up; zero means 64 KiB.
	// The copy also ends with the stack's mapping.
	StackLimit int
	// StackEnd, if it lies above the stack pointer, ends the copy sooner.
	StackEnd uint64
	// More, if set, may add to Stack. The thread is waiting, so it must be quick.
	More func(*Capture)
	// Float, if it has capacity, receives a stopped thread's NT_PRFPREG register set.
	Float []byte

	// Regs holds only pc, sp and a system call's arguments unless the thread was stopped.
	Regs        regs.Set
	Stack       vmem.Snapshot // the stack, and what More has added
	Syscall     int           // the number of the call that the thread is in, or -1
	SyscallArgs [6]uint64     // the argument registers of that call

	// Pause is the time from asking the thread to stop until letting it go.
	Pause time.Duration
	// Repaired says that the stop failed a system call with EINTR or cut a transfer short, and that this was undone.
	Repaired bool
	// Disturbed says that the stop failed a system call for good, or may have cut it short.
	Disturbed bool

	registers tracee.Registers
}

func (c *Capture) note(effect tracee.Effect) {
	c.Repaired = c.Repaired || effect == tracee.Repaired
	c.Disturbed = c.Disturbed || effect == tracee.Disturbed
}

// Blocked reports whether the thread is off the CPU with no wish for one, so that Peek can read it.
func (t *Thread) Blocked() (bool, error) {
	var err error
	if kernel.HasSyscallFile() {
		_, err = t.blockedAt()
	} else {
		_, err = t.blockedByState()
	}
	if errors.Is(err, ErrRunning) {
		return false, nil
	}
	return err == nil, err
}

func (t *Thread) blockedAt() (at procfs.Blocked, err error) {
	if t.ioWorker {
		return at, errIOWorker
	}
	text, err := t.read(syscallFile)
	if err != nil {
		return at, err
	}
	at, blocked := procfs.ParseSyscall(text)
	t.running = !blocked
	if t.running {
		return at, ErrRunning
	}
	return at, nil
}

// whyNoStack explains a thread whose pc and sp are zero.
func (t *Thread) whyNoStack() error {
	stat, _ := t.stat()
	t.ioWorker = stat.IOWorker
	if t.ioWorker {
		return errIOWorker
	}
	return ErrGone
}

// Peek captures a blocked thread without stopping it, or making any ptrace call.
// It works in uninterruptible sleep, and under another debugger. It returns the
// thread's activity at that moment, or [ErrRunning] or [ErrMustStop].
func (t *Thread) Peek(c *Capture) (Activity, error) {
	const tries = 3
	if !kernel.HasSyscallFile() {
		return Activity{}, t.recall(c)
	}
	if file := &t.files[schedstatFile]; !file.open && t.open(schedstatFile) == nil {
		defer file.done()
	}
	before, err := t.Activity()
	for try := 0; err == nil && try < tries; try++ {
		if err := t.copyBlocked(c); err != nil {
			return before, err
		}
		// The same call at the same place is no proof: the thread may have run and come back.
		var after Activity
		after, err = t.Activity()
		if err == nil && after == before {
			return after, nil
		}
		before = after
	}
	if err == nil {
		err = ErrRunning
	}
	return before, err
}

func (t *Thread) copyBlocked(c *Capture) error {
	at, err := t.blockedAt()
	if err != nil {
		return err
	}
	if at.SP == 0 && at.PC == 0 {
		return t.whyNoStack()
	}
	c.Prepare()
	arch := t.process.arch
	if arch == regs.Loong64 && !t.process.followsLoong64Call(at.PC) {
		at.Number, at.Args = -1, [6]uint64{}
	}
	c.Regs, c.Syscall, c.SyscallArgs = regs.Set{Arch: arch}, at.Number, at.Args
	c.Regs.Put(arch.PC, at.PC)
	c.Regs.Put(arch.SP, at.SP)
	if at.Number >= 0 {
		for i, r := range arch.SyscallArgs {
			c.Regs.Put(r, at.Args[i])
		}
	}
	return t.process.copyStack(c)
}

// followsLoong64Call tells a thread in a system call from one that is stopped or in a
// page fault, for which that kernel gives whatever a7 holds as the call's number.
func (p *Process) followsLoong64Call(pc uint64) bool {
	var before [4]byte
	_, err := p.ReadAt(before[:], int64(pc-4))
	return err == nil && string(before[:]) == "\x00\x00\x2b\x00"
}

// Prepare empties the capture and reserves its memory. Only a caller of [Thread.ReadStopped] needs it.
func (c *Capture) Prepare() {
	const roomForMore = 16 << 10
	if c.StackLimit == 0 {
		c.StackLimit = 64 << 10
	}
	c.Stack.Reset(c.StackLimit + roomForMore)
	c.Float, c.Pause, c.Repaired, c.Disturbed = c.Float[:0], 0, false, false
}

// ReadStopped captures a thread that the calling OS thread traces and has in a
// ptrace-stop. Call [Capture.Prepare] before the stop, so that the copy allocates nothing.
func (t *Thread) ReadStopped(c *Capture) error {
	if err := t.readRegisters(c); err != nil {
		return err
	}
	return t.copyStopped(c)
}

func (t *Thread) readRegisters(c *Capture) error {
	if err := c.registers.Read(t.TID); err != nil {
		return goneIfMissing(err)
	}
	c.Regs, c.Syscall, c.SyscallArgs = c.registers.Set, c.registers.Call.Number, c.registers.Call.Args
	if c.Regs.SP() == 0 && c.Regs.PC() == 0 {
		return t.whyNoStack()
	}
	if t.running {
		t.running = false
		c.registers.AvoidRestartSyscall()
	}
	return nil
}

func (t *Thread) copyStopped(c *Capture) error {
	if cap(c.Float) > 0 {
		c.Float = tracee.ReadFloat(t.TID, c.Float[:cap(c.Float)])
	}
	err := t.process.copyStack(c)
	if err == nil && !kernel.HasSyscallFile() {
		t.remember(c)
	}
	return err
}

func (p *Process) copyStack(c *Capture) error {
	p.capturing = true
	defer func() { p.capturing = false }()
	sp := c.Regs.SP()
	start, end := sp-min(sp, uint64(p.arch.RedZone)), sp+uint64(c.StackLimit)
	if c.StackEnd > sp {
		end = min(end, c.StackEnd)
	}
	if m := p.stackAt(sp); m != nil {
		start, end = max(start, m.Start), min(end, m.End)
	}
	if start >= end || c.Stack.Copy(p, start, int(end-start)) == nil {
		if !p.Alive() {
			return ErrGone
		}
		p.copyAboveGuard(c, sp)
	}
	if number, inStub := stub.Leave(&c.Regs, &c.Stack, p); inStub {
		c.Syscall = number
		for i, r := range p.arch.SyscallArgs {
			c.SyscallArgs[i], _ = c.Regs.Get(r)
		}
	}
	if c.More != nil {
		c.More(c)
	}
	return nil
}

// copyAboveGuard copies from the first page at or above sp that can be read. What has failed may be the red zone
// alone. Or the stack has overflowed into a guard that madvise made, which is no mapping and cannot be read.
func (p *Process) copyAboveGuard(c *Capture, sp uint64) {
	const page, largestGuard = 4096, 64 << 10
	var first [1]byte
	for start := sp; start-sp <= largestGuard; start = start&^(page-1) + page {
		if n, _ := p.ReadAt(first[:], int64(start)); n == 1 {
			c.Stack.Copy(p, start, c.StackLimit)
			return
		}
	}
}

// stackAt returns the mapping of the stack that sp is in, or has just overflowed.
func (p *Process) stackAt(sp uint64) *vmem.Mapping {
	if sp >= p.gapStart && sp < p.gapEnd {
		return p.mappings.Find(p.gapEnd)
	}
	m := p.mappings.Find(sp)
	if m != nil && m.Perm&vmem.Read == 0 {
		// A guard, or else address space that has become a stack since we looked.
		return nil
	}
	return m
}
