package calls

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

// An Activity is what a thread does with its time.
type Activity uint8

// The activities, in the order in which reports list them.
const (
	Running Activity = iota
	Runnable
	Locks
	IO
	Sleep
	OtherWait
)

// ActivityNames has the words for each Activity. The kernel does not tell a lock from a condition variable.
var ActivityNames = [...]string{"running", stack.Runnable, "locks and conditions", "I/O", "sleep", "other waits"}

// waitingCalls has the beginnings of the names of the system calls in which threads wait.
var waitingCalls = [...][]string{
	Locks: {"futex", "semop", "semtimedop", "flock", "fcntl"},
	IO: {"read", "pread", "write", "pwrite", "recv", "send", "accept", "connect", "poll", "ppoll", "select", "pselect", "_newselect",
		"epoll_", "io_", "ioctl", "open", "splice", "tee", "vmsplice", "copy_file_range", "fsync", "fdatasync", "sync", "msync",
		"msgrcv", "msgsnd", "mq_", "socketcall"},
	Sleep: {"nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", "rt_sigtimedwait", "sigsuspend"},
}

// activityOf sorts a Sample.State, such as "sleeping in futex".
func activityOf(state string) Activity {
	switch state {
	case stack.Running:
		return Running
	case stack.Runnable:
		return Runnable
	}
	how, call, _ := strings.Cut(state, " in ")
	for activity, names := range waitingCalls {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(call, name) }) {
			return Activity(activity)
		}
	}
	if how == "disk sleep" && !strings.HasPrefix(call, "clone") && call != "vfork" { // also a page fault, or any call on a slow file system
		return IO
	}
	return OtherWait
}

// Activities divides the total by activity. The table must have Options.States.
func (t *Table) Activities() (weights [len(ActivityNames)]Weight) {
	for _, s := range t.Stacks {
		weights[t.Function(s.Sites[len(s.Sites)-1]).Activity].Add(s.Weight)
	}
	return weights
}
