package tracee

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
)

// The reasons why a thread did not halt.
var (
	ErrGone   = errors.New("it has exited")
	ErrNoStop = errors.New("it did not stop in time")
)

// A Halter stops one seized thread, time after time.
type Halter struct {
	// misses counts the stops in a row that spinning was too short for, as when we share its CPU.
	misses int
}

// Halt interrupts a seized thread and waits for its next event, which need not
// be the interruption. state gives the thread's state letter, or 0 if it is gone.
func (h *Halter) Halt(t *Thread, tid int, state func() byte) (Event, error) {
	if Interrupt(tid) != nil {
		return Event{}, ErrGone
	}
	return h.Await(t, tid, state)
}

// Await is the wait of Halt, for a thread that has been interrupted.
func (h *Halter) Await(t *Thread, tid int, state func() byte) (event Event, err error) {
	const (
		firstLook, lookEvery = time.Millisecond, 10 * time.Millisecond
		// A thread that wants a CPU needs one in order to stop, which a busy machine is slow to give.
		patience   = 2 * time.Second
		briefSleep = 100 * time.Millisecond
		respin     = 16
	)
	if h.misses < 2 || h.misses%respin == 0 {
		event, err = Spin(tid)
		if event.Kind != Nothing {
			h.misses = 0
			return event, nil
		}
	}
	h.misses++
	for waited, look := time.Duration(0), firstLook; err == nil && waited < patience; waited, look = waited+look, lookEvery {
		event, err = t.Wait(tid, time.Now().Add(look))
		if event.Kind != Nothing {
			return event, nil
		}
		switch state() {
		case 0, 'Z', 'X': // a leader's exit gives no event while its threads live
			return event, ErrGone
		case 'D':
			if kernel.HasSyscallFile() || waited > briefSleep { // with that file, it can be read as it is
				return event, ErrNoStop
			}
		}
	}
	switch {
	case errors.Is(err, unix.ECHILD): // an exec has given the thread its leader's ID
		return event, ErrGone
	case err != nil:
		return event, err
	}
	return event, ErrNoStop
}

// Spin polls for as long as a thread on another CPU takes to stop. Sleeping
// instead would add our own waking to the time that it is held.
func Spin(tid int) (Event, error) {
	const usualStop = 60 * time.Microsecond
	for start := time.Now(); ; {
		event, err := Poll(tid)
		if event.Kind != Nothing || err != nil || time.Since(start) > usualStop {
			return event, err
		}
	}
}
