package sampler

import "time"

// HeldUp says that a tracer has kept a program from running. That time is no sign that
// the program waits: to take it for one, and read thousands of threads, would hold it up further.
func (s *Sampler) HeldUp(d time.Duration) { s.lastWait.used -= d }
