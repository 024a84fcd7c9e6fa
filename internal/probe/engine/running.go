package engine

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// armRunning arms the processes that were running before we came.
func (e *engine) armRunning() error {
	e.halt()
	e.clearLoaders()
	if err := e.seizeVforkChildren(); err != nil {
		return err
	}
	e.halt()
	for _, t := range e.oneInEachProcess() {
		if t.PID == t.space().pid() && !t.process.releasing {
			e.removeLeftovers(t.space())
		}
	}
	for t := range e.tasks {
		status, _ := procfs.ReadStatus(t.TID)
		t.startMask(status, e.needsBreakpoints() && t.space().knowsTraps)
	}
	for _, t := range e.oneInEachProcess() {
		if err := e.learnAction(t); err != nil {
			return err
		}
	}
	e.halt()
	for _, t := range e.oneInEachProcess() {
		if !t.space().synced && !t.process.releasing {
			e.sync(t, whileRunning)
		}
	}
	if !e.Wait {
		if err := e.failures(); err != nil {
			return err
		}
	}
	e.halting = false
	for t := range e.tasks {
		if t.Kept != nil {
			e.resume(t, *t.Kept)
		}
	}
	return nil
}

// clearLoaders lets the threads that are in glibc's dynamic loader get out of
// it, since a module that is half mapped would lose what we wrote to it.
func (e *engine) clearLoaders() {
	loaders := map[*space]image{}
	for _, t := range e.oneInEachProcess() {
		if t.process.releasing {
			continue
		}
		present, _ := t.space().remap()
		for _, i := range present {
			if _, ok := i.Exported("_rtld_global"); ok && !i.Main {
				loaders[t.space()] = i
			}
		}
	}
	const most = 100
	for round, more := 0, true; more && round < most; round++ {
		e.halting, more = false, false
		for t := range e.tasks {
			var r tracee.Registers
			if loader, ok := loaders[t.space()]; ok && t.Kept != nil && t.Kept.Kind == tracee.Interrupted && r.Read(t.TID) == nil && loader.holds(r.PC()) {
				e.resume(t, *t.Kept)
				more = true
			}
		}
		if more {
			tracee.Sleep(200 * time.Microsecond)
		}
		e.halt()
	}
}

// seizeVforkChildren finds the children of vfork that were there before us. They run in their
// parents' memory, so they meet the same breakpoints. Such a parent is one that did not halt.
func (e *engine) seizeVforkChildren() error {
	for _, parent := range slices.Collect(e.tasks) {
		if parent.Kept != nil || parent.forkKind() != childInSameMemory {
			continue
		}
		for _, pid := range procfs.Descendants([]int{parent.process.pid}) {
			if stat, _ := procfs.ReadStat(pid); stat.Parent != parent.process.pid || !sameMemory(parent.TID, pid) {
				continue
			}
			if t := e.task(pid); t != nil {
				e.forget(t) // it was taken for a process with memory of its own
				e.addTask(t.Task, &process{pid: pid, space: parent.space(), unwatched: !e.Follow})
				continue
			}
			followed, err := e.follower.Add(pid, pid)
			if err == nil {
				e.addTask(followed, &process{pid: pid, space: parent.space(), unwatched: true})
			} else if sameMemory(parent.TID, pid) {
				// A breakpoint would kill it, and a patch could land under it.
				return fmt.Errorf("process %d runs in the memory of %d after a vfork, and cannot be traced; try again when it has started its program: %w",
					pid, parent.process.pid, access.Explain(pid, err))
			}
		}
	}
	return nil
}

// sameMemory asks the kernel or, where that is forbidden, compares their counts of pages, which a fork does not preserve.
func sameMemory(a, b int) bool {
	const compareMemory = 1 // KCMP_VM
	if differ, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), compareMemory, 0, 0, 0); errno == 0 {
		return differ == 0
	}
	first, _ := os.ReadFile(procfs.Path(a) + "/statm")
	second, _ := os.ReadFile(procfs.Path(b) + "/statm")
	return len(first) > 0 && bytes.Equal(first, second)
}

// oneInEachProcess prefers a thread that is held, and in a system call: that is a safe place to inject code.
func (e *engine) oneInEachProcess() []*task {
	chosen, scores := map[*process]*task{}, map[*process]int{}
	for t := range e.tasks {
		var r tracee.Registers
		score := 1
		if t.Kept != nil && r.Read(t.TID) == nil {
			score = 2 + min(r.Call.Number+1, 1)
		}
		if score > scores[t.process] {
			chosen[t.process], scores[t.process] = t, score
		}
	}
	return slices.Collect(maps.Values(chosen))
}
