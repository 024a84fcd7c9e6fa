package kernel

import (
	"bytes"
	"sync"
)

// HasSwitchTimes reports whether /proc says when a thread was last switched in or out. Before Linux 6.15 that takes CONFIG_SCHED_DEBUG.
var HasSwitchTimes = sync.OnceValue(func() bool {
	text, _ := ownFile("sched")
	return HasSchedstat() && bytes.Contains(text, []byte("se.exec_start"))
})
