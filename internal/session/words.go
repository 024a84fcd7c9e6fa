package session

import (
	"fmt"
	"slices"
	"time"
)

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

// brief rounds a duration to three digits.
func brief(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}
