package sampler

import "time"

// HeldUp says that a tracer has kept a process from running. That time is no sign that
// it waits: to take it for one, and read thousands of threads, would hold it up further.
func (s *Sampler) HeldUp(pid int, d time.Duration) {
	s.lastWait.used -= d
	if w := s.byPID[pid]; w != nil {
		w.heldUp += d
	}
}

// refreshEvery is how often a process of many threads has its clock read, and its idle threads looked at.
func (w *process) refreshEvery(now time.Time) time.Duration {
	// The clock is slow to read, and moves only at the scheduler's own ticks.
	const schedulerTick, perThread = 8 * time.Millisecond, 10 * time.Microsecond
	if w.heldUp > now.Sub(w.refreshedAt)/5 { // it needs its tracer so often that it stands still while we look
		return max(schedulerTick, time.Duration(len(w.threads))*perThread)
	}
	return schedulerTick
}
