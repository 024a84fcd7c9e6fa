package diagnose

import (
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

const anyChild = -1

// childWait explains wait4 with this first argument.
func (t *target) childWait(local int) verdict {
	if local > 0 && (t.proc == nil || t.threadIDs().depth == 0) {
		return t.waitingForChild(local)
	}
	children := t.childProcesses()
	if local > 0 {
		if i := slices.IndexFunc(children, func(pid int) bool { return t.threadIDs().local(pid) == local }); i >= 0 {
			return t.waitingForChild(children[i])
		}
	}
	switch {
	case local != anyChild || len(children) == 0:
		return waiting(stack.WaitChild, "waiting for a child", false)
	case len(children) == 1:
		v := t.waitingForChild(children[0])
		v.binding = v.binding && len(t.Threads) == 1 // another thread could start another child
		return v
	}
	return waiting(stack.WaitChild, fmt.Sprintf("waiting for any of %d children", len(children)), false)
}

func (t *target) pidfdWait(fd int32) verdict {
	if pid := procfs.Status(t.file(fmt.Sprint("fdinfo/", fd))).Int("Pid"); pid > 0 {
		return t.waitingForChild(pid)
	}
	return waiting(stack.WaitChild, "waiting for a child", false)
}

func (t *target) waitingForChild(pid int) verdict {
	v := waiting(stack.WaitChild, "waiting for child "+strconv.Itoa(pid), false)
	v.Owner, v.binding = pid, t.dependsOnProcess(pid)
	return v
}

// dependsOnProcess reports whether a wait for a process is a wait for one thread, with no
// way out. An alarm is how programs put a time limit on the calls that have none.
func (t *target) dependsOnProcess(pid int) bool {
	if t.proc == nil || procfs.Status(t.file("status")).Bit("SigCgt", int(unix.SIGALRM)-1) {
		return false
	}
	status, _ := procfs.ReadStatus(pid)
	return status.Int("Threads") == 1
}

func (t *target) childProcesses() []int {
	if t.proc != nil && t.children == nil {
		t.children = []int{}
		for _, pid := range procfs.Descendants([]int{t.PID}) {
			if stat, err := procfs.ReadStat(pid); err == nil && stat.Parent == t.PID {
				t.children = append(t.children, pid)
			}
		}
	}
	return t.children
}
