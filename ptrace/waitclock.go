package ptrace

import (
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A waitClock keeps the time of a bystander's wait. To restart a call starts its timeout again, so under
// a stream of signals it would never end. We see the thread only now and then, and tell one
// wait from the next by how often it has gone to sleep. In doubt it is the next, which ends late rather than early.
type waitClock struct {
	activity Activity
	sleeps   int       // the count that the thread has while it is asleep in the wait
	since    time.Time // by when the wait had begun; zero if we know of none
	ends     time.Time // zero unless we have restarted it
}

func countSleeps(tid int) int {
	status, _ := procfs.ReadStatus(tid)
	return status.Int("voluntary_ctxt_switches")
}

// ranLittle reports whether the thread has run for no longer than it takes to leave a call and enter it again.
func (w *waitClock) ranLittle(now Activity) bool {
	const little = 500 * time.Microsecond
	return now.Running-w.activity.Running < little
}

// look is for each time that the thread is seized.
func (w *waitClock) look(tid int, now Activity, blocked bool) {
	if blocked && now == w.activity && !w.since.IsZero() {
		return
	}
	sleeps := countSleeps(tid)
	restarting := !blocked && sleeps == w.sleeps-1 && !w.ends.IsZero()
	switch {
	case !w.since.IsZero() && w.ranLittle(now) && (restarting || blocked && sleeps == w.sleeps):
		w.activity = now
	case blocked:
		*w = waitClock{activity: now, sleeps: sleeps, since: time.Now()}
	default:
		*w = waitClock{}
	}
}

func (w *waitClock) overdue() bool { return !w.ends.IsZero() && time.Now().After(w.ends) }

// stopped is for a stop that has failed a wait with this time limit. It reports whether
// that time is up; if not, the wait is to be restarted. signalled says that a signal has come.
func (w *waitClock) stopped(tid int, now Activity, limit time.Duration, signalled bool) (over bool) {
	sleeps := countSleeps(tid) // the stop counts as one
	// With no signal or deadline to explain it, the thread has woken by itself.
	same := !w.since.IsZero() && sleeps <= w.sleeps+1 && w.ranLittle(now) && (signalled || w.overdue())
	if same && w.overdue() {
		*w = waitClock{}
		return true
	}
	if !same || w.ends.IsZero() && time.Since(w.since) > limit { // by then, the wait that we saw had ended
		w.since = time.Now()
	}
	w.activity, w.sleeps, w.ends = now, sleeps+1, time.Time{}
	if limit > 0 {
		w.ends = w.since.Add(limit)
	}
	return false
}
