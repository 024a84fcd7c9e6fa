package stack

import (
	"strconv"
	"strings"
	"time"
)

// Schema is the version of the JSON formats.
const Schema = 1

// Root is the End of a stack whose true bottom was reached.
const Root = "root"

// A Dump is every thread of some processes, at one moment.
type Dump struct {
	Schema    int       `json:"schema"`
	Time      time.Time `json:"time,omitzero"` // when it began; unknown for a core
	Host      string    `json:"host,omitempty"`
	Processes []Process `json:"processes"`
}

// A Process is one process of a dump.
type Process struct {
	PID        int         `json:"pid"`
	Parent     int         `json:"ppid,omitempty"`
	Name       string      `json:"name"`
	Exe        string      `json:"exe"`
	Command    []string    `json:"command,omitempty"` // its arguments, as far as the first 4 KiB
	Arch       string      `json:"arch"`
	Warnings   []string    `json:"warnings"`
	Threads    []Thread    `json:"threads"`
	Goroutines []Coroutine `json:"goroutines"`
	Tasks      []Coroutine `json:"tasks,omitempty"`
	Notes      []string    `json:"notes,omitempty"` // the state of a runtime as a whole
	Deadlocks  [][]int     `json:"deadlocks"`       // each a cycle of TIDs
	Findings   []Finding   `json:"findings"`
	Crash      *Crash      `json:"crash,omitempty"`
	Core       string      `json:"core,omitempty"` // the file that it was read from
}

// A Thread is one thread of a dump. Threads with the same stack may share one Frames.
type Thread struct {
	TID   int    `json:"tid"`
	Name  string `json:"name"`
	State string `json:"state"` // running, sleeping, disk sleep, stopped, traced, zombie, ...
	// These are the language's own name and state for the thread, and what it works on, such as a request.
	RuntimeName  string `json:"runtime_name,omitempty"`
	RuntimeState string `json:"runtime_state,omitempty"`
	Activity     string `json:"activity,omitempty"`
	// End is Root, or a short fixed phrase for why the stack stops early; EndDetail has the particulars.
	End       string  `json:"end"`
	EndDetail string  `json:"end_detail,omitempty"`
	Frames    []Frame `json:"frames"` // innermost first

	Kernel      []Frame        `json:"kernel_frames,omitempty"` // innermost first; the kernel shows them only to root
	WaitChannel string         `json:"wchan,omitempty"`         // the kernel function that it sleeps in, when there are none
	Syscall     *Syscall       `json:"syscall,omitempty"`
	Wait        *Wait          `json:"wait,omitempty"`
	Holds       []string       `json:"holds,omitempty"`  // a runtime's locks, such as "GIL"
	System      bool           `json:"system,omitempty"` // it is a runtime's own, and idle
	Registers   map[string]Hex `json:"registers,omitempty"`
}

// A Syscall is the system call that a thread is in.
type Syscall struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Args   [6]Hex `json:"args"`
}

// A Wait is what a blocked thread waits for.
type Wait struct {
	What    string   `json:"what"`              // in words: "read on fd 5 (pipe)", "mutex ledger", "GIL"
	Owner   int      `json:"owner,omitempty"`   // the TID that must act before the wait can end
	Kind    WaitKind `json:"kind,omitempty"`    // empty for a runtime's own lock
	Address Hex      `json:"address,omitempty"` // of the lock or futex word
	Timed   bool     `json:"timed,omitempty"`   // it ends by itself, so it is no part of a deadlock
	// OwnerGone is Exited or Forked if nobody is left to release the lock. Owner is then
	// the number found in the lock, if any, which is of the target's own PID namespace.
	OwnerGone string `json:"owner_gone,omitempty"`
	// Owners is in place of Owner where several must act, or a task must.
	Owners []Owner `json:"owners,omitempty"`
}

// An Owner is a thread or a task.
type Owner struct {
	Kind TaskKind `json:"kind,omitempty"` // empty for a thread
	ID   uint64   `json:"id"`
}

// String gives "83" for a thread, and otherwise the like of "goroutine 7".
func (o Owner) String() string {
	id := strconv.FormatUint(o.ID, 10)
	if o.Kind == "" {
		return id
	}
	return o.Kind.Noun() + " " + id
}

func listOwners(owners []Owner) string {
	const most = 4
	var names []string
	for _, o := range owners[:min(len(owners), most)] {
		names = append(names, o.String())
	}
	if len(owners) > most {
		names = append(names, strconv.Itoa(len(owners)-most)+" more")
	}
	return strings.Join(names, ", ")
}

// The values of Wait.OwnerGone.
const (
	Exited = "exited"
	Forked = "forked" // the owner was left behind by fork
)

// A WaitKind sorts waits for scripts.
type WaitKind string

// The kinds of wait.
const (
	WaitMutex    WaitKind = "mutex"
	WaitRWLock   WaitKind = "rwlock"
	WaitFileLock WaitKind = "file-lock"
	WaitFutex    WaitKind = "futex" // a condition variable, a semaphore, or a lock that records no owner
	WaitChannel  WaitKind = "channel"
	WaitJoin     WaitKind = "join"
	WaitChild    WaitKind = "child"
	WaitIO       WaitKind = "io"
	WaitSleep    WaitKind = "sleep"
	WaitSignal   WaitKind = "signal"
	WaitOther    WaitKind = "other"
)

// String says what the thread is doing: "waiting for mutex ledger, held by 83".
func (w *Wait) String() string {
	text := w.What
	switch w.Kind {
	case "", WaitMutex, WaitRWLock, WaitFileLock:
		text = "waiting for " + text
		if w.Owner != 0 {
			text += ", held by " + strconv.Itoa(w.Owner)
		} else if len(w.Owners) > 0 {
			text += ", held by " + listOwners(w.Owners)
		}
	}
	switch {
	case w.OwnerGone == Exited && w.Owner == 0:
		text += ", whose owner has exited"
	case w.OwnerGone == Exited:
		text += ", which has exited"
	case w.OwnerGone == Forked:
		text += ", which was left behind by fork"
	}
	if w.Timed && w.Kind != WaitSleep {
		text += ", with a timeout"
	}
	return text
}

// A Finding is a hang that the evidence proves.
type Finding struct {
	Kind    FindingKind `json:"kind"`
	Summary string      `json:"summary"`
	Threads []int       `json:"threads"` // in a cycle, each waits for the next
	Behind  []int       `json:"behind"`  // threads that wait, directly or not, for those
	// The members that are no threads, by ID.
	Tasks      []uint64 `json:"tasks,omitempty"`
	Goroutines []uint64 `json:"goroutines,omitempty"`
	// Members is all of them in order, with their kinds, if any is no thread.
	Members []Owner `json:"members,omitempty"`
}

// A FindingKind is the shape of a hang.
type FindingKind string

// The kinds of finding.
const (
	Deadlock  FindingKind = "deadlock"       // a cycle, perhaps of one thread
	Abandoned FindingKind = "abandoned-lock" // a lock that nobody is left to release
	// Refused is a priority-inheritance mutex that the kernel found to be deadlocked or abandoned.
	Refused FindingKind = "refused-lock"
	// Stuck is waiters that have not moved, on locks whose owners cannot be known. It proves less than the others.
	Stuck FindingKind = "stuck"
)

// A Crash is the signal that ends a process.
type Crash struct {
	TID    int    `json:"tid"`
	Signal string `json:"signal"` // "SIGSEGV"
	Number int    `json:"number"`
	Code   string `json:"code,omitempty"` // "SEGV_MAPERR"
	// Handled is the fault whose handler then raised Signal. Cause, Address and Detail are about that fault.
	Handled string `json:"handled,omitempty"`
	// Cause is a short fixed phrase, such as "stack overflow"; empty if the signal is all that is known.
	Cause   string `json:"cause,omitempty"`
	Address *Hex   `json:"address,omitempty"` // of the fault
	Detail  string `json:"detail,omitempty"`  // what is at Address, or who sent the signal
	Message string `json:"message,omitempty"` // what libc said before it aborted
}
