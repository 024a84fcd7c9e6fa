package sampler

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/ptrace"
)

// The scheduler's clocks tell when a thread that we have stopped began to wait for its CPU. From then
// until its stop, it either waited or ran. From our waking until that same stop, we either ran or slept.
// The two spans are equal if it was our waking that took the CPU from it.

// ownTimes is the scheduler's account of our own thread.
type ownTimes struct {
	at       time.Time
	cpu      time.Duration // up to now
	finished time.Duration // up to the end of its last turn on a CPU
	queued   time.Duration
	cost     time.Duration // of reading these, which shows how fast the machine is
}

// An ownClock reads the times of the thread that it is first used on.
type ownClock struct {
	tid, fd int
	text    [80]byte
}

// prepare opens the calling thread's file, since read may not.
func (c *ownClock) prepare() {
	if tid := unix.Gettid(); tid != c.tid {
		c.close()
		c.tid = tid
		c.fd, _ = unix.Open("/proc/thread-self/schedstat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
}

func (c *ownClock) close() {
	if c.tid != 0 {
		_ = unix.Close(c.fd)
		c.tid = 0
	}
}

func (c *ownClock) read() (t ownTimes) {
	began := time.Now()
	// The file comes first, since to read the CPU clock brings it up to date.
	n, _ := unix.Pread(c.fd, c.text[:], 0)
	t.finished, t.queued, _ = procfs.ParseSchedstat(c.text[:max(n, 0)])
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &cpu)
	t.at, t.cpu = time.Now(), time.Duration(cpu.Nano())
	t.cost = t.at.Sub(began)
	return t
}

// preemptedAtWaking compares our times at our waking and during the stop with the thread's.
func preemptedAtWaking(woke, held ownTimes, before, stopped ptrace.Activity) bool {
	const switching = 4 * time.Microsecond
	slept := held.at.Sub(woke.at) - (held.cpu - woke.cpu) - (held.queued - woke.queued)
	ours := held.finished - woke.finished + slept
	its := stopped.Queued - before.Queued + stopped.Running - before.Running
	return (its - ours).Abs() <= switching+min(woke.cost, held.cost)
}
