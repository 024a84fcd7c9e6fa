package target

import (
	"fmt"
	"time"

	"github.com/fpstack/fpstack/internal/notes"
)

// Cost is what the target has paid for being looked at.
type Cost struct {
	Asked, Stops        int // not every thread that is asked to stop does
	Paused, Longest     time.Duration
	Repaired, Disturbed int
}

func (c *Cost) addStop(pause time.Duration) {
	c.Stops++
	c.Paused += pause
	c.Longest = max(c.Longest, pause)
}

// Harm gives a line for each way in which system calls were touched.
func (c *Cost) Harm() []string {
	var lines []string
	if c.Repaired > 0 {
		lines = append(lines, fmt.Sprintf("%s interrupted and restarted or finished", notes.Count(c.Repaired, "system call")))
	}
	if c.Disturbed > 0 {
		lines = append(lines, fmt.Sprintf("%s may have been disturbed by a stop (a short read or write, or EINTR); --stop never avoids that", notes.Count(c.Disturbed, "system call")))
	}
	return lines
}
