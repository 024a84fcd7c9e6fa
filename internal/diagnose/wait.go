package diagnose

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
)

// A verdict is what a system call shows of a wait. Two are equal if the wait is the same.
type verdict struct {
	Kind      stack.WaitKind
	What      string
	Address   uint64
	Timed     bool
	Owner     int
	OwnerGone string
	refused   bool
	// binding means that nothing ends the wait but an act of the owner, known or not. Only such waits make a finding.
	binding bool
}

func waiting(kind stack.WaitKind, what string, timed bool) verdict {
	return verdict{Kind: kind, What: what, Timed: timed}
}

// explainWaits gives a wait to each blocked thread that has none from a runtime.
func (t *target) explainWaits() {
	for i := range t.Threads {
		thread := &t.Threads[i]
		if thread.Wait != nil {
			continue
		}
		v := t.wait(thread)
		if v.What == "" {
			continue
		}
		thread.Wait = &snapshot.Wait{Kind: v.Kind, What: v.What, Address: v.Address, Timed: v.Timed, OwnerGone: v.OwnerGone, Refused: v.refused}
		if v.Owner != 0 {
			thread.Wait.Owners = []snapshot.Node{snapshot.ThreadNode(v.Owner)}
		}
		if v.binding {
			thread.Wait.Recheck = func() bool { return t.wait(thread) == v }
		}
	}
}

// wait puts a thread's system call in words; What is empty if there is nothing to add to its name.
func (t *target) wait(thread *snapshot.Thread) verdict {
	if thread.Call == nil {
		return verdict{}
	}
	name, args := t.call(thread.Call)
	const none = 0
	switch name {
	case "futex":
		return t.futexWait(thread, args)
	case "restart_syscall":
		// A stop has interrupted a timed call; the registers still hold its arguments.
		if t.primitive(thread.Frames).named() && args[3] != none {
			return t.futexWait(thread, args)
		}
		return waiting(stack.WaitSleep, "in a timed wait, resumed after a stop", true)
	case "nanosleep", "clock_nanosleep":
		return waiting(stack.WaitSleep, "sleeping on a timer", true)
	case "pause", "sigsuspend", "rt_sigsuspend":
		if name == "pause" && t.primitive(thread.Frames) == inMutex { // as older versions of glibc do
			return refusal(false)
		}
		return waiting(stack.WaitSignal, "waiting for a signal", false)
	case "rt_sigtimedwait":
		return waiting(stack.WaitSignal, "waiting for a signal", args[2] != none)
	case "wait4", "waitpid":
		return t.childWait(int(int32(args[0])))
	case "waitid":
		switch args[0] {
		case unix.P_PID:
			return t.childWait(int(int32(args[1])))
		case unix.P_PIDFD:
			return t.pidfdWait(int32(args[1]))
		case unix.P_ALL:
			return t.childWait(anyChild)
		}
		return t.childWait(0)
	case "vfork", "clone", "clone3":
		return t.vforkWait(name, args)
	case "flock":
		return t.fileLockWait("flock", int32(args[0]))
	case "fcntl", "fcntl64":
		const setLockWait, setLockWait64 = 7, 14
		if args[1] == setLockWait || args[1] == setLockWait64 || args[1] == unix.F_OFD_SETLKW {
			return t.fileLockWait("fcntl lock", int32(args[0]))
		}
	case "semop", "semtimedop":
		return waiting(stack.WaitOther, fmt.Sprintf("semop on semaphore set %d", int32(args[0])), name != "semop" && args[3] != none)
	case "msgrcv", "msgsnd":
		return waiting(stack.WaitOther, fmt.Sprintf("%s on message queue %d", name, int32(args[0])), false)
	}
	return t.ioWait(name, args)
}

// call returns a system call by the name and arguments that it has on every architecture.
func (t *target) call(s *syscalls.Call) (name string, args [6]uint64) {
	for i, arg := range s.Args {
		args[i] = arg & (1<<(8*t.arch.WordSize) - 1)
	}
	name = syscalls.Name(s.Arch, s.Number)
	if name != "socketcall" {
		return strings.TrimSuffix(name, "_time64"), args
	}
	// 32-bit x86 has one call for all that concerns sockets, with the arguments in memory.
	names := [...]string{3: "connect", 5: "accept", 9: "send", 10: "recv", 11: "sendto", 12: "recvfrom",
		16: "sendmsg", 17: "recvmsg", 18: "accept4", 19: "recvmmsg", 20: "sendmmsg"}
	if fd, ok := t.memory.Word(args[1]); ok && args[0] < uint64(len(names)) {
		return names[args[0]], [6]uint64{fd}
	}
	return name, args
}

func (t *target) vforkWait(name string, args [6]uint64) verdict {
	flags := args[0]
	if name == "clone3" {
		flags, _ = t.memory.Word(args[0])
	}
	if name != "vfork" && flags&unix.CLONE_VFORK == 0 {
		return verdict{}
	}
	return waiting(stack.WaitChild, "waiting for a vfork child to exec or exit", false)
}
