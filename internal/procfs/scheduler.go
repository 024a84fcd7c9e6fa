package procfs

import (
	"bytes"
	"os"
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

// A Switch is a thread's last context switch.
type Switch struct {
	// Time is the scheduler's clock when it left a CPU or, if it has just got one, when that was.
	// Two threads have the same if one took over from the other. It is empty if that cannot be read.
	Time string
	// Preemptions counts those that it did not ask for.
	Preemptions uint64
}

// ReadSwitch reads a thread's sched file.
func ReadSwitch(tid int) Switch {
	fd, err := unix.Open(Path(tid)+"/sched", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Switch{}
	}
	defer unix.Close(fd)
	return SwitchIn(fd)
}

// SwitchIn is ReadSwitch for a file that is open.
func SwitchIn(fd int) Switch {
	var text [4096]byte
	n, _ := unix.Pread(fd, text[:], 0)
	field := func(key string) []byte {
		_, rest, _ := bytes.Cut(text[:max(n, 0)], []byte(key))
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		return bytes.TrimLeft(line, " :")
	}
	preemptions, _ := decimal(field("\nnr_involuntary_switches "))
	return Switch{string(field("\nse.exec_start ")), preemptions}
}

// OwnQueued is how long the calling thread has waited for a CPU, in all.
func OwnQueued() time.Duration {
	text, _ := os.ReadFile("/proc/thread-self/schedstat")
	_, queued, _ := ParseSchedstat(text)
	return queued
}
