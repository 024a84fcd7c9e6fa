// Package snapshot is a process as a dump found it: its threads, its tasks, and what each waits for.
//
// It is the working state of a dump. Package target fills in the threads, the runtimes add
// what they know, package diagnose explains it, and package dump writes it out as plain data.
package snapshot

import (
	"io"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// A Process is one process, live or in a core.
type Process struct {
	PID, Parent int
	Name, Exe   string
	Core        string // the file that it was read from

	Space  *symbols.Space // its mappings and, if it is alive, its directory in /proc
	Memory io.ReaderAt
	// BlockedByStop is [Process.BlockedNow] on a kernel that shows a thread's call only at a stop, and otherwise nil.
	BlockedByStop func(tid int) (procfs.Blocked, bool)

	Threads  []Thread
	Tasks    []Task
	Partial  bool    // some of its threads are left out
	Signal   *Signal // the fatal one, if it has crashed
	Warnings []string
	// Notes say what state a runtime as a whole is in, such as collecting garbage.
	Notes []string

	// ScanHeap asks runtimes for the tasks that only a search of the heap finds. Progress, which may be nil, is told how that goes.
	ScanHeap bool
	Progress func(string)

	// These are diagnosed.
	Command  []string
	Crash    *stack.Crash
	Findings []Finding
}

// Thread returns the thread with this ID, or nil.
func (p *Process) Thread(tid int) *Thread {
	for i := range p.Threads {
		if p.Threads[i].TID == tid {
			return &p.Threads[i]
		}
	}
	return nil
}

// A Signal is the one that a process is dying of.
type Signal struct {
	TID  int    // the thread that took it
	Info []byte // its siginfo_t
	// WordSize gives the layout of Info: ours if it came by ptrace, the program's if it came in a core.
	WordSize int
	// Contexts is where that thread's signal handlers have their ucontext_t, innermost first.
	Contexts []uint64
}

// A State is the kernel's letter for what a thread is doing.
type State byte

// The states that anything depends on.
const (
	Running   State = 'R'
	Sleeping  State = 'S'
	DiskSleep State = 'D'
	Idle      State = 'I'
	Zombie    State = 'Z'
)

// A Thread is one of the kernel's threads.
type Thread struct {
	TID   int
	Name  string
	State State
	// Unread says why the thread gave no stack. If so, what follows is empty.
	Unread string

	Regs   regs.Set       // of its innermost frame
	Call   *syscalls.Call // nil outside a system call
	Frames []stack.Frame  // innermost first; threads with the same stack share one array
	End    unwind.End
	// EndDetail has the particulars of an End that is not the root.
	EndDetail string

	// These come from a runtime, but for a Wait that it leaves nil.
	RuntimeName  string
	RuntimeState string   // in the language's own words, such as "BLOCKED"
	Activity     string   // what it works on, such as a request
	Holds        []string // a runtime's locks, such as "GIL"
	System       bool     // it is a runtime's own, and of no interest
	Wait         *Wait

	Kernel      []stack.Frame
	WaitChannel string
}

// Whole reports whether the thread's stack reaches its root.
func (t *Thread) Whole() bool { return t.End.Reason == unwind.Root }

// In reports whether the thread is in the system call of this name.
func (t *Thread) In(call string) bool {
	return t.Call != nil && syscalls.Name(t.Call.Arch, t.Call.Number) == call
}

// A Task is work that a runtime schedules by itself, with a stack of its own.
type Task struct {
	Kind   stack.TaskKind
	ID     uint64 // unique among the process's tasks of this kind
	Name   string
	State  string        // in the runtime's own words
	Frames []stack.Frame // innermost first; tasks with the same stack share one array
	End    string        // stack.Root, or why the stack is short
	TID    int           // the thread that runs it now, or 0

	Wait      *Wait
	Waited    time.Duration // zero if the runtime does not know
	AwaitedBy []Node        // those that wait for its end
	Labels    map[string]string
	Creator   *stack.Frame
	System    bool // it is the runtime's own
	Moved     bool // it ran while it was being read
}

// Node returns the task's place in the wait graph.
func (t *Task) Node() Node { return Node{t.Kind, t.ID} }
