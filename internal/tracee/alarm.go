package tracee

import (
	"fmt"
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
// case the first ring comes before the wait has begun.
func (a *alarm) set(d time.Duration) error {
	if !a.created {
		if err := a.create(); err != nil {
			return fmt.Errorf("cannot make a timer: %w", err)
		}
	}
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d)), Interval: unix.NsecToTimespec(int64(time.Millisecond))}
	_, _, errno := unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(a.timer), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	return errorOf(errno)
}

func (a *alarm) create() error {
	const restartFlag, toThread = 0x10000000, 4
	// Go installs its handlers with SA_RESTART, which would resume the wait.
	var action Sigaction
	if errno := SwapSigaction(alarmSignal, nil, &action); errno != 0 {
		return errno
	}
	action.Flags &^= restartFlag
	if errno := SwapSigaction(alarmSignal, &action, nil); errno != 0 {
		return errno
	}
	if err := unix.PthreadSigmask(unix.SIG_UNBLOCK, &unix.Sigset_t{Val: [16]uint64{1 << (alarmSignal - 1)}}, nil); err != nil {
		return err
	}
	event := struct {
		_                   uint64
		signal, notify, tid int32
		_                   [44]byte
	}{signal: alarmSignal, notify: toThread, tid: int32(unix.Gettid())}
	_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&a.timer)))
	a.created = errno == 0
	return errorOf(errno)
}

func (a *alarm) close() {
	if a.created {
		_, _, _ = unix.RawSyscall(unix.SYS_TIMER_DELETE, uintptr(a.timer), 0, 0)
	}
}
