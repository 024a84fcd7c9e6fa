package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A rescue undoes a deadlock. An exec waits until the process's other threads have
// been reaped, which is for their tracer to do; and SEIZE waits for the exec.
type rescue struct {
	sync.Mutex
	pid           int // the process that is being seized
	ended, reaped bool
}

func startRescue() *rescue {
	const lookEvery = 100 * time.Millisecond
	r := &rescue{}
	go func() {
		for ended := false; !ended; {
			time.Sleep(lookEvery)
			ended = r.reapIfStuck()
		}
	}()
	return r
}

func (r *rescue) watch(pid int) {
	r.Lock()
	defer r.Unlock()
	r.pid = pid
}

// reapIfStuck takes it for an exec when all of a process's threads but one are dead.
func (r *rescue) reapIfStuck() (ended bool) {
	r.Lock()
	defer r.Unlock()
	if r.ended {
		return true
	}
	dir, err := procfs.OpenDir(procfs.Path(r.pid) + "/task")
	if err != nil {
		return false
	}
	defer dir.Close()
	tids, _ := dir.IDs()
	dead := slices.DeleteFunc(slices.Clone(tids), func(tid int) bool {
		stat, err := procfs.ReadStat(tid)
		return err == nil && !stat.Dead()
	})
	for _, tid := range dead {
		if len(dead) >= len(tids)-1 && tid != r.pid {
			tracee.Reap(tid)
			r.reaped = true
		}
	}
	return false
}

// end reports whether an exec was let through.
func (r *rescue) end() bool {
	r.Lock()
	defer r.Unlock()
	r.ended = true
	return r.reaped
}
