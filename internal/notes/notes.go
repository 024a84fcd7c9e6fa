// Package notes words and collects the one-line remarks that go with a result.
package notes

import (
	"fmt"
	"slices"
	"time"
)

// Count gives "1 thread" or "3 threads".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Lines is a bounded list of messages without repeats.
type Lines []string

// Add appends the lines that are new.
func (l *Lines) Add(more ...string) {
	const most = 100
	for _, line := range more {
		if len(*l) < most && !slices.Contains(*l, line) {
			*l = append(*l, line)
		}
	}
}

// Brief rounds a duration to three digits.
func Brief(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}
