package tracee

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Thread is an OS thread of ours that traces.
type Thread struct {
	alarm alarm
	// waiting says that it is in a wait for any tracee, and woken that Wake has been called since the last.
	waiting, woken atomic.Bool
}

// OnOwnThread runs work on an OS thread that ends with it. The kernel then
// releases whatever the thread still traces, which is the only way to let go of
// a tracee that will not stop. That has happened by the time this returns.
func OnOwnThread(work func(*Thread)) {
	type ending struct {
		thread identity
		panic  any
	}
	ended := make(chan ending, 1)
	var run func(locked chan<- struct{})
	run = func(locked chan<- struct{}) {
		runtime.LockOSThread()
		close(locked)
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. Keep it busy until another has been chosen.
			other := make(chan struct{})
			go run(other)
			<-other
			runtime.UnlockOSThread()
			return
		}
		thread := ownIdentity()
		defer func() { ended <- ending{thread, recover()} }()
		var t Thread
		defer t.alarm.close()
		wakePromptly()
		writeDespiteJobControl()
		GrowStack()
		work(&t)
	}
	go run(make(chan struct{}))
	end := <-ended
	end.thread.awaitEnd()
	if end.panic != nil {
		panic(end.panic)
	}
}

// An identity tells a thread of ours from a later one that gets its number.
type identity struct {
	tid int
	dir int // its directory in /proc, if that could be opened
}

func ownIdentity() identity {
	dir, _ := unix.Open("/proc/thread-self", unix.O_PATH|unix.O_CLOEXEC, 0)
	return identity{unix.Gettid(), dir}
}

func (i identity) awaitEnd() {
	defer unix.Close(i.dir)
	for unix.Tgkill(unix.Getpid(), i.tid, 0) == nil {
		if err := unix.Faccessat(i.dir, "stat", unix.F_OK, 0); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
			return
		}
		Sleep(10 * time.Microsecond)
	}
}

// wakePromptly asks for a short time slice, which kernels from 6.12 reward
// by letting us run as soon as we wake. Otherwise, on a shared CPU, a target's
// short bursts are over before we can look.
func wakePromptly() {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(400 * time.Microsecond) // any shorter, and it ends in the middle of a sample
		_ = unix.SchedSetAttr(0, attr, 0)
	}
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
}

// GrowStack gives the goroutine at once the stack that a dump takes. Growing it by
// doubling, with many frames on it, costs a twentieth of a small dump, and could fall in a stop.
func GrowStack() { reserveFrame(false) }

//go:noinline
func reserveFrame(touch bool) {
	if touch { // never: that would cost a fault for each page
		var frame [24 << 10]byte
		runtime.KeepAlive(&frame)
	}
}

// SpareProcessor sees that Go's scheduler has a second processor. With one alone, it takes that away from
// a goroutine in a system call, and gives it back, at a greater cost than the call's.
func SpareProcessor() {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2)
	}
}

// writeDespiteJobControl lets this thread write to a terminal that stops background
// jobs which do. A tracer must not be stopped, and to catch the signal would repeat the write for ever.
func writeDespiteJobControl() {
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGTTOU - 1)}}, nil)
}

// Sleep is time.Sleep without its rounding up to a millisecond. A signal may end it early.
func Sleep(d time.Duration) {
	if d > 0 {
		spec := unix.NsecToTimespec(int64(d))
		_ = unix.Nanosleep(&spec, nil)
	}
}

// RawSleep is Sleep for a loop that sleeps all the time. It keeps its processor from Go's scheduler,
// which would otherwise take that away and give it back at a greater cost than a sample's.
// Other goroutines need another processor, or else they wait for the scheduler to preempt this one.
func RawSleep(d time.Duration) {
	if d > 0 {
		spec := unix.NsecToTimespec(int64(d))
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&spec)), 0, 0)
	}
}
