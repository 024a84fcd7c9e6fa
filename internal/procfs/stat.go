package procfs

import (
	"bytes"
	"errors"
	"strconv"
	"time"
)

// Stat is the stat file of a process or thread.
type Stat struct {
	Name         string
	State        byte
	Parent       int
	KernelThread bool
	IOWorker     bool // a thread that io_uring has added to a process
	Dying        bool // of a fatal signal; it may be writing its core
	Exiting      bool // it is giving up its memory and files
	Forked       bool // and has executed no program since
	NoExitSignal bool // its parent gets no SIGCHLD for it
	HasTerminal  bool
	Foreground   bool // its process group has its terminal
	User, System time.Duration
	Children     time.Duration // the CPU time of the descendants that the process has waited for
	Started      uint64        // in clock ticks since boot; with the PID, it identifies a process
	CPU          int           // where it last ran
}

// clockTick is the unit of the times in stat, on every supported architecture.
const clockTick = 10 * time.Millisecond

var errMalformed = errors.New("a file in /proc is not in the kernel's format")

// ReadStat reads the stat file of a thread, or of a process's leader.
func ReadStat(id int) (Stat, error) {
	text, err := readFile(Path(id) + "/task/" + strconv.Itoa(id) + "/stat")
	if err != nil {
		return Stat{}, err
	}
	return ParseStat(text)
}

// ReadProcessStat is ReadStat with the times of all the threads together.
func ReadProcessStat(pid int) (Stat, error) {
	text, err := readFile(Path(pid) + "/stat")
	if err != nil {
		return Stat{}, err
	}
	return ParseStat(text)
}

// ReadState returns the letter of a thread's state, or 0 if it is gone.
func ReadState(tid int) byte {
	stat, _ := ReadStat(tid)
	return stat.State
}

// ParseStat parses a stat file. The name may hold anything, parentheses included.
func ParseStat(text []byte) (Stat, error) {
	const kernelThreadFlag, signalledFlag, forkedFlag, ioWorkerFlag, exitingFlag = 0x00200000, 0x400, 0x40, 0x10, 0x4
	open, closing := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || closing < open || len(text) < closing+4 {
		return Stat{}, errMalformed
	}
	parent, rest := decimal(text[closing+4:])
	group, rest := decimal(rest)
	terminal, _ := decimal(skipFields(rest, 1))
	rest = skipFields(rest, 2)
	terminalGroup, _ := decimal(rest)
	flags, rest := decimal(skipFields(rest, 1))
	user, rest := decimal(skipFields(rest, 4))
	system, rest := decimal(rest)
	childUser, rest := decimal(rest)
	childSystem, rest := decimal(rest)
	started, rest := decimal(skipFields(rest, 4))
	exitSignal := skipFields(rest, 15)
	cpu, _ := decimal(skipFields(exitSignal, 1))
	return Stat{
		Name: string(text[open+1 : closing]), State: text[closing+2], Parent: int(parent),
		KernelThread: flags&kernelThreadFlag != 0, Dying: flags&signalledFlag != 0, Forked: flags&forkedFlag != 0,
		Exiting: flags&exitingFlag != 0, IOWorker: flags&ioWorkerFlag != 0, HasTerminal: terminal != 0, Foreground: group != 0 && group == terminalGroup,
		User: time.Duration(user) * clockTick, System: time.Duration(system) * clockTick,
		Children: time.Duration(childUser+childSystem) * clockTick,
		Started:  started, CPU: int(cpu), NoExitSignal: bytes.HasPrefix(exitSignal, []byte("0 ")),
	}, nil
}

// Dead reports whether the thread has exited, and only waits to be reaped.
func (s *Stat) Dead() bool { return s.State == 'Z' || s.State == 'X' }

// StateName puts the kernel's letter for a state in words.
func StateName(state byte) string {
	switch state {
	case 'R':
		return "running"
	case 'S':
		return "sleeping"
	case 'D':
		return "disk sleep"
	case 'T':
		return "stopped"
	case 't':
		return "traced"
	case 'Z', 'X':
		return "zombie"
	case 'I':
		return "idle"
	}
	return "unknown"
}

// ParseSchedstat gives a thread's time on a CPU, its time waiting for one, and how often it got one.
func ParseSchedstat(text []byte) (running, waiting time.Duration, turns uint64) {
	onCPU, text := decimal(text)
	queued, text := decimal(text)
	turns, _ = decimal(text)
	return time.Duration(onCPU), time.Duration(queued), turns
}

// Blocked is the syscall file of a thread that is off the CPU.
type Blocked struct {
	Number int // -1 outside a system call
	Args   [6]uint64
	SP, PC uint64
}

// ParseSyscall parses the syscall file. It reports false for a running thread.
func ParseSyscall(text []byte) (b Blocked, blocked bool) {
	if len(text) == 0 || text[0] == 'r' {
		return b, false
	}
	if text[0] == '-' {
		b.Number, text = -1, skipFields(text, 1)
	} else {
		var number uint64
		number, text = decimal(text)
		b.Number = int(number)
		for i := range b.Args {
			b.Args[i], text = hexadecimal(text)
		}
	}
	b.SP, text = hexadecimal(text)
	b.PC, _ = hexadecimal(text)
	return b, true
}
