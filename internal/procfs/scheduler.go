package procfs

import (
	"bytes"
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
func ReadSwitch(tid int) Switch { return readSwitch(Path(tid)) }

// OwnSwitch is ReadSwitch for the calling thread.
func OwnSwitch() Switch { return readSwitch("/proc/thread-self") }

func readSwitch(dir string) Switch {
	fd, err := unix.Open(dir+"/sched", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Switch{}
	}
	defer unix.Close(fd)
	return switchIn(fd)
}

func switchIn(fd int) Switch {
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

// OwnScheduling is the scheduler's files of one of our threads.
type OwnScheduling struct{ sched, schedstat int }

// OpenOwnScheduling opens those of the calling thread.
func OpenOwnScheduling() (*OwnScheduling, error) {
	sched, err := unix.Open("/proc/thread-self/sched", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	schedstat, err := unix.Open("/proc/thread-self/schedstat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(sched)
		return nil, err
	}
	return &OwnScheduling{sched, schedstat}, nil
}

// Close closes the files.
func (o *OwnScheduling) Close() {
	_ = unix.Close(o.sched)
	_ = unix.Close(o.schedstat)
}

// Switch returns the thread's last context switch.
func (o *OwnScheduling) Switch() Switch { return switchIn(o.sched) }

// Queued is how long the thread has waited for a CPU, in all.
func (o *OwnScheduling) Queued() time.Duration {
	var text [96]byte
	n, _ := unix.Pread(o.schedstat, text[:], 0)
	_, queued, _ := ParseSchedstat(text[:max(n, 0)])
	return queued
}

// ReadSchedstat returns a thread's time on a CPU, and how often it was given one.
func ReadSchedstat(tid int) (running time.Duration, turns uint64) {
	text, _ := readFile(Path(tid) + "/schedstat")
	running, _, turns = ParseSchedstat(text)
	return running, turns
}
