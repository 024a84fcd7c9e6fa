package procfs

import (
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the time on a CPU of all the threads that a process has had. It reports false if there is no such process.
func CPUTime(pid int) (time.Duration, bool) {
	const schedulerClock = 2
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err == nil
}

// TurnsEnded returns how often a thread has left a CPU.
func (s Status) TurnsEnded() uint64 {
	return uint64(s.Int("voluntary_ctxt_switches") + s.Int("nonvoluntary_ctxt_switches"))
}
