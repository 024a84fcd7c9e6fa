package procfs

import (
	"bytes"
	"fmt"
	"os"
	"time"
)

// ClockOffset returns how far the monotonic clock of a process's time namespace is ahead of the host's.
func ClockOffset(proc string) time.Duration {
	var seconds, nanoseconds time.Duration
	text, _ := os.ReadFile(proc + "/timens_offsets")
	_, _ = fmt.Fscanf(bytes.NewReader(text), "monotonic %d %d", &seconds, &nanoseconds) // without the file there is none
	return seconds*time.Second + nanoseconds
}
