package sampler

import (
	"math/rand/v2"
	"time"
)

// A clock cuts time into slots of one period, and ticks at a random moment in
// each. A fixed moment would always meet the same phase of a periodic program.
type clock struct {
	period time.Duration
	slot   time.Time // the start of the slot that next is in
	next   time.Time
	due    time.Time // of the last tick

	ticks, slots int64
}

func (c *clock) restart(now time.Time) {
	c.slot = now
	c.next = c.slot.Add(rand.N(c.period))
}

// kept is the share of the slots so far that had a tick of their own.
func (c *clock) kept() float64 {
	if c.slots == 0 {
		return 1
	}
	return float64(c.ticks) / float64(c.slots)
}

// skip gives up the slots that have been missed.
func (c *clock) skip(now time.Time) {
	if now.Sub(c.next) > c.period {
		c.restart(now)
	}
}

// tick returns the number of slots that a sample taken now stands for: none
// before the next tick, and more than one if we have fallen behind.
func (c *clock) tick(now time.Time) int64 {
	if now.Before(c.next) {
		return 0
	}
	slots := 1 + now.Sub(c.next)/c.period
	c.due = c.next
	c.restart(c.slot.Add(slots * c.period))
	c.ticks++
	c.slots += int64(slots)
	return int64(slots)
}
