package snapshot

import "github.com/fpstack/fpstack/internal/stack"

// A Node is a thread or a task. A thread may be of any process; a task is of the process that names it.
type Node struct {
	Kind stack.TaskKind // empty for a thread
	ID   uint64
}

// ThreadNode returns a thread's place in the wait graph.
func ThreadNode(tid int) Node { return Node{ID: uint64(tid)} }

// IsThread reports whether the node is a thread, whose ID is a TID.
func (n Node) IsThread() bool { return n.Kind == "" }

// A Wait is what a thread or a task waits for.
type Wait struct {
	Kind    stack.WaitKind // empty for a runtime's own lock
	What    string         // in words: "read on fd 5 (pipe)", "mutex ledger", "GIL"
	Address uint64         // of the lock or other object
	Timed   bool           // it ends by itself, so it is no part of a hang

	// Owners must each act before the wait can end, as the readers of a lock must for a writer.
	// Only proved ones are listed. A wait that any one of several could end has none.
	Owners []Node
	// OwnerGone is stack.Exited or stack.Forked if nobody is left to release the lock.
	// An owner is then the number found in the lock, which is of the target's own PID namespace.
	OwnerGone string
	// Refused means that the kernel has found that the wait could never end.
	Refused bool

	// Recheck reads the live target anew, and reports whether the waiter is still in this very wait, with
	// the same owners. A wait without one is no part of a finding, since something else might end it.
	Recheck func() bool
	// Polls means that the waiting thread wakes now and then to try again, so it cannot be shown to stand still.
	Polls bool
}

// A Finding is a hang that a second look has confirmed.
type Finding struct {
	Kind    stack.FindingKind
	Summary string
	Members []Node // in a cycle, each waits for the next
	Behind  []Node // those that wait, directly or not, for the members
	// Elsewhere marks the copy of a finding that another process of the dump reports.
	Elsewhere bool
}
