package diagnose

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/stack"
)

// A verdict is what one thread waits for.
type verdict struct {
	stack.Wait
	// binding means that nothing but an act of Wait.Owner ends the wait. Only such waits make a deadlock.
	binding bool
}

func waiting(kind stack.WaitKind, what string, timed bool) verdict {
	return verdict{Wait: stack.Wait{Kind: kind, What: what, Timed: timed}}
}

func (t *target) explainWaits(g graph) {
	for i := range t.Dump.Threads {
		thread := &t.Dump.Threads[i]
		if w := thread.Wait; w != nil { // a runtime has said so
			if w.Owner != 0 && !w.Timed {
				g[thread.TID] = &waiter{target: t, thread: thread, byRuntime: true}
			}
		} else if v := t.wait(thread); v.What != "" {
			thread.Wait = &v.Wait
			if v.binding {
				g[thread.TID] = &waiter{target: t, thread: thread}
			}
		}
	}
}

// wait puts a thread's system call in words; What is empty if there is nothing to add to its name.
func (t *target) wait(thread *stack.Thread) verdict {
	if thread.Syscall == nil {
		return verdict{}
	}
	name, args := t.call(thread.Syscall)
	const none = 0
	switch name {
	case "futex":
		return t.futexWait(thread, args)
	case "restart_syscall":
		// A stop has interrupted a timed call; the registers still hold its arguments.
		if t.primitive(thread.Frames) != unnamed && args[3] != none {
			return t.futexWait(thread, args)
		}
		return waiting(stack.WaitSleep, "in a timed wait, resumed after a stop", true)
	case "nanosleep", "clock_nanosleep":
		return waiting(stack.WaitSleep, "sleeping on a timer", true)
	case "pause", "sigsuspend", "rt_sigsuspend":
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
func (t *target) call(s *stack.Syscall) (name string, args [6]uint64) {
	for i, arg := range s.Args {
		args[i] = uint64(arg) & (1<<(8*t.arch.WordSize) - 1)
	}
	if s.Name != "socketcall" {
		return strings.TrimSuffix(s.Name, "_time64"), args
	}
	// 32-bit x86 has one call for all that concerns sockets, with the arguments in memory.
	names := [...]string{3: "connect", 5: "accept", 9: "send", 10: "recv", 11: "sendto", 12: "recvfrom",
		16: "sendmsg", 17: "recvmsg", 18: "accept4", 19: "recvmmsg", 20: "sendmmsg"}
	if fd, ok := t.word(args[1]); ok && args[0] < uint64(len(names)) {
		return names[args[0]], [6]uint64{fd}
	}
	return s.Name, args
}

func (t *target) vforkWait(name string, args [6]uint64) verdict {
	flags := args[0]
	if name == "clone3" {
		flags, _ = t.word(args[0])
	}
	if name != "vfork" && flags&unix.CLONE_VFORK == 0 {
		return verdict{}
	}
	return waiting(stack.WaitChild, "waiting for a vfork child to exec or exit", false)
}
