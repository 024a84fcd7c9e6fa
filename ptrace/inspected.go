package ptrace

import (
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
)

// children returns the processes that the thread has started, oldest first, and whether the kernel tells.
func (t *Thread) children() (pids []string, known bool) {
	text, err := t.read(childrenFile)
	return strings.Fields(string(text)), err == nil
}

// A latestChild is the last process that a thread was seen to have started.
type latestChild struct {
	pid string
	// inspectorSince is when it was first seen, if it reports its exit with no signal.
	// That is how LeakSanitizer and crash reporters start the process that traces their threads.
	inspectorSince time.Time
}

// isBeingInspected reports whether such a process has just been started, by this thread or the main one.
func (t *Thread) isBeingInspected(children []string) bool {
	if found := t.hasInspector(children); found || t.TID == t.process.pid {
		return found
	}
	leader := t.process.Thread(t.process.pid)
	children, _ = leader.children()
	return leader.hasInspector(children)
}

func (t *Thread) hasInspector(children []string) bool {
	const longest = time.Second // by then it has attached, or is something else
	if len(children) == 0 {
		return false
	}
	if latest := children[len(children)-1]; latest != t.child.pid {
		t.child = latestChild{pid: latest}
		pid, _ := strconv.Atoi(latest)
		if stat, _ := procfs.ReadStat(pid); stat.NoExitSignal {
			t.child.inspectorSince = time.Now()
		}
	}
	return time.Since(t.child.inspectorSince) < longest
}
