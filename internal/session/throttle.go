package session

import "time"

// A throttle keeps a chore to a small share of our time, however long it takes.
type throttle struct{ next time.Time }

// run does the chore, unless we have rested for less than rest times what it has taken of late.
func (t *throttle) run(rest time.Duration, chore func()) {
	const saved = 50 * time.Millisecond // chores come in bursts, as when a program loads its libraries
	start := time.Now()
	if start.Before(t.next) {
		return
	}
	chore()
	if earliest := start.Add(-saved); t.next.Before(earliest) {
		t.next = earliest
	}
	t.next = t.next.Add((1 + rest) * time.Since(start))
}
