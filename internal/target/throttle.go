package target

import "time"

// A Throttle keeps a chore to a small share of our time, however long it takes.
type Throttle struct{ next time.Time }

// Run does the chore, unless we have rested for less than rest times what it has taken of late.
func (t *Throttle) Run(rest time.Duration, chore func()) {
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
