package session

import (
	"fmt"
	"slices"
	"time"
)

// cost is what the target has paid for being looked at.
type cost struct {
	asked, stops        int // not every thread that is asked to stop does
	paused, longest     time.Duration
	repaired, disturbed int
}

func (c *cost) addStop(pause time.Duration) {
	c.stops++
	c.paused += pause
	c.longest = max(c.longest, pause)
}

// harm gives a line for each way in which system calls were touched.
func (c *cost) harm() []string {
	var lines []string
	if c.repaired > 0 {
		lines = append(lines, fmt.Sprintf("%s interrupted and restarted; the program saw no EINTR", count(c.repaired, "system call")))
	}
	if c.disturbed > 0 {
		lines = append(lines, fmt.Sprintf("%s may have been disturbed by a stop (a short read or write, or EINTR); --stop never avoids that", count(c.disturbed, "system call")))
	}
	return lines
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// lines is a bounded list of messages without repeats.
type lines []string

func (l *lines) add(more ...string) {
	const most = 100
	for _, line := range more {
		if len(*l) < most && !slices.Contains(*l, line) {
			*l = append(*l, line)
		}
	}
}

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
