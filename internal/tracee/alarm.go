package tracee

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// alarmSignal is a real-time signal that Go's runtime catches and does nothing about.
const alarmSignal = 63

// An alarm gives waitid the deadline that it lacks, by failing it with EINTR.
type alarm struct {
	timer   int32
	created bool
}

// set makes the alarm ring after d; zero turns it off. It keeps ringing, in
// case the first ring comes before the wait has begun. It reports false if
// there can be no alarm, as when the user's limit of queued signals is reached.
func (a *alarm) set(d time.Duration) bool {
	if !a.created {
		a.created = a.create()
	}
	if !a.created {
		return false
	}
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d)), Interval: unix.NsecToTimespec(int64(time.Millisecond))}
	_, _, errno := unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(a.timer), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	return errno == 0
}

func (a *alarm) create() bool {
	const restartFlag, toThread = 0x10000000, 4
	// Go installs its handlers with SA_RESTART, which would resume the wait.
	var action Sigaction
	if SwapSigaction(alarmSignal, nil, &action) != 0 || action.Handler == 0 || action.Handler == Ignore {
		return false // a program that has the library in it may ignore every signal
	}
	action.Flags &^= restartFlag
	only := unix.Sigset_t{Val: [16]uint64{1 << (alarmSignal - 1)}}
	if SwapSigaction(alarmSignal, &action, nil) != 0 || unix.PthreadSigmask(unix.SIG_UNBLOCK, &only, nil) != nil {
		return false
	}
	event := struct {
		_                   uint64
		signal, notify, tid int32
		_                   [44]byte
	}{signal: alarmSignal, notify: toThread, tid: int32(unix.Gettid())}
	_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&a.timer)))
	return errno == 0
}

func (a *alarm) close() {
	if a.created {
		_, _, _ = unix.RawSyscall(unix.SYS_TIMER_DELETE, uintptr(a.timer), 0, 0)
	}
}
