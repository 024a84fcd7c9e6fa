package ptrace

import (
	"bytes"
	"strconv"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
)

// latestChild returns the last process that the thread has started, or zero; and whether the kernel tells.
func (t *Thread) latestChild() (pid int, known bool) {
	text, err := t.read(childrenFile)
	text = bytes.TrimSpace(text)
	pid, _ = strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	return pid, err == nil
}

// A seenChild is the latest child that a thread was seen to have.
type seenChild struct {
	pid int
	// inspectorSince is when it was first seen, if it reports its exit with no signal.
	// That is how LeakSanitizer and crash reporters start the process that traces their threads.
	inspectorSince time.Time
}

// isBeingInspected reports whether such a process has just been started, by this thread or the main one.
func (t *Thread) isBeingInspected() bool {
	leader := t.process.Thread(t.process.pid)
	return leader != t && leader.hasInspector() || t.hasInspector()
}

func (t *Thread) hasInspector() bool {
	const longest = time.Second // by then it has attached, or is something else
	pid, _ := t.latestChild()
	if pid != 0 && pid != t.child.pid {
		t.child = seenChild{pid: pid}
		if stat, _ := procfs.ReadStat(pid); stat.NoExitSignal {
			t.child.inspectorSince = time.Now()
		}
	}
	return pid != 0 && time.Since(t.child.inspectorSince) < longest
}
