package engine

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A clock turns readings of CLOCK_MONOTONIC into times.
type clock struct {
	start   time.Time
	reading time.Duration
}

func newClock() clock {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return clock{time.Now(), time.Duration(now.Nano())}
}

func (c *clock) now() time.Duration                { return c.reading + time.Since(c.start) }
func (c *clock) timeOf(at time.Duration) time.Time { return c.start.Add(at - c.reading) }

// clockAhead returns how much later than ours a process's CLOCK_MONOTONIC is, given its directory in /proc.
func clockAhead(proc string) (time.Duration, error) {
	theirs, _ := os.Readlink(proc + "/ns/time")
	if ours, _ := os.Readlink("/proc/self/ns/time"); theirs == ours {
		return 0, nil
	}
	// The kernel shows only the offsets that a process's children would have.
	if children, _ := os.Readlink(proc + "/ns/time_for_children"); children != theirs {
		return 0, errors.New("the offset of its time namespace cannot be read")
	}
	return procfs.ClockOffset(proc) - procfs.ClockOffset("/proc/self"), nil
}
