package tracee

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Any stands for every tracee of the calling thread.
const Any = 0

// An Event is why a tracee needs its tracer.
type Event struct {
	TID    int
	Kind   Kind
	Signal unix.Signal // of a Signalled or GroupStopped thread
	Status int         // of a thread that has Exited, as a shell gives it
}

// A Kind is a kind of Event.
type Kind int

// The kinds of Event.
const (
	Nothing      Kind = iota // the wait ran out
	Exited                   // the thread stays a zombie until Reap
	Signalled                // a signal is about to be delivered
	Interrupted              // by Interrupt; also a new tracee's first stop, and the end of a group-stop
	GroupStopped             // by SIGSTOP or job control
	Spawned                  // it made a thread or process
	Execed
	AtSyscall
)

// Pass returns the signal that must go with the request that resumes the thread.
func (e Event) Pass() unix.Signal {
	if e.Kind == Signalled {
		return e.Signal
	}
	return 0
}

// childInfo is siginfo_t as waitid fills it.
type childInfo struct {
	_, _, code, _  int32
	pid, _, status int32
	_              [100]byte
}

// watching leaves an event in place. A tracer that consumes a signal's stop and
// then dies takes the signal with it; this way the kernel delivers it.
const watching = unix.WEXITED | unix.WNOWAIT | unix.WALL | unix.WNOTHREAD

// Poll returns the event that a tracee has, if any.
func Poll(tid int) (Event, error) {
	var info childInfo
	_, _, errno := unix.RawSyscall6(unix.SYS_WAITID, idType(tid), uintptr(tid), uintptr(unsafe.Pointer(&info)), watching|unix.WNOHANG, 0, 0)
	return info.event(), errorOf(errno)
}

// Wake ends the thread's wait for any tracee, or else its next one, as its deadline would. Any goroutine may call it.
func (t *Thread) Wake() {
	t.woken.Store(true)
	if t.waiting.Load() {
		t.alarm.set(1)
	}
}

// Wait returns the next event of a tracee, or Nothing once the deadline has passed.
func (t *Thread) Wait(tid int, deadline time.Time) (Event, error) {
	for {
		event, err := Poll(tid)
		left := time.Until(deadline)
		if event.Kind != Nothing || err != nil || left <= 0 || tid == Any && t.woken.Swap(false) {
			return event, err
		}
		if !t.alarm.set(left) {
			const pollEvery = 200 * time.Microsecond
			Sleep(min(left, pollEvery))
			continue
		}
		var info childInfo
		errno := unix.EINTR
		t.waiting.Store(tid == Any)
		if tid != Any || !t.woken.Load() {
			_, _, errno = unix.Syscall6(unix.SYS_WAITID, idType(tid), uintptr(tid), uintptr(unsafe.Pointer(&info)), watching, 0, 0)
		}
		t.waiting.Store(false)
		t.alarm.set(0)
		if errno != unix.EINTR {
			return info.event(), errorOf(errno)
		}
	}
}

// Reap acknowledges a thread's exit, which its real parent hears of only then. It returns the final status:
// until then, a leader that exited before its other threads may show its own rather than that of its process.
func Reap(tid int) Event {
	var info childInfo
	_, _, _ = unix.RawSyscall6(unix.SYS_WAITID, unix.P_PID, uintptr(tid), uintptr(unsafe.Pointer(&info)), unix.WEXITED|unix.WALL|unix.WNOHANG, 0, 0)
	return info.event()
}

// Acknowledge consumes the stop of a thread, so that it is not reported again while it lasts.
func Acknowledge(tid int) {
	var info childInfo
	_, _, _ = unix.RawSyscall6(unix.SYS_WAITID, unix.P_PID, uintptr(tid), uintptr(unsafe.Pointer(&info)), unix.WSTOPPED|unix.WALL|unix.WNOHANG, 0, 0)
}

func idType(tid int) uintptr {
	if tid == Any {
		return unix.P_ALL
	}
	return unix.P_PID
}

// The values of si_code in what waitid gives.
const exited, killed, dumped, trapped = 1, 2, 3, 4

// completeStop makes a stop what Linux reports: the signal, with the event above it. gVisor gives the
// event alone, which may look like a low signal, or in older versions a death by signal 127. The stop's siginfo has both.
func (c *childInfo) completeStop() {
	const stopMark = 0x7f
	lowSignal := c.code == trapped && c.status > 0 && c.status <= unix.PTRACE_EVENT_EXEC
	noSignal := c.code == killed && c.status == stopMark || c.code == trapped && c.status&stopMark == 0
	if !lowSignal && !noSignal {
		return
	}
	var info Siginfo
	switch err := info.Read(int(c.pid)); {
	case err != nil && noSignal:
		c.pid = 0 // it has been killed since
	case err != nil, lowSignal && info.Signal() != unix.SIGTRAP:
	case info.Code() > 0 && unix.Signal(info.Code()&stopMark) == info.Signal():
		c.code, c.status = trapped, int32(info.Code())
	default:
		c.code, c.status = trapped, int32(info.Signal())
	}
}

func (c *childInfo) event() Event {
	c.completeStop()
	e := Event{TID: int(c.pid), Signal: unix.Signal(c.status & 0xff)}
	switch event := c.status >> 8; {
	case c.pid == 0:
	case c.code == exited:
		e.Kind, e.Status = Exited, int(c.status)
	case c.code == killed || c.code == dumped:
		e.Kind, e.Status = Exited, 128+int(c.status)
	case event == unix.PTRACE_EVENT_STOP && e.Signal == unix.SIGTRAP:
		e.Kind = Interrupted
	case event == unix.PTRACE_EVENT_STOP:
		e.Kind = GroupStopped
	case event == unix.PTRACE_EVENT_EXEC:
		e.Kind = Execed
	case event != 0:
		e.Kind = Spawned
	case e.Signal == unix.SIGTRAP|0x80:
		e.Kind = AtSyscall
	default:
		e.Kind = Signalled
	}
	return e
}
