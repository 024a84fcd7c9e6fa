package session

import (
	"fmt"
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
