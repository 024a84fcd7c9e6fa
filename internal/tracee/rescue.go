package tracee

import (
	"slices"
	"sync"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
)

// An ExecRescue undoes a deadlock of a tracer that seizes several threads of a process. An exec waits
// until the process's other threads have been reaped, which is for their tracer to do; and SEIZE waits for the exec.
type ExecRescue struct {
	mutex         sync.Mutex
	timer         *time.Timer
	pid           int
	ended, reaped bool
}

const rescueEvery = 50 * time.Millisecond

// Watch names the process that is being seized from now on.
func (r *ExecRescue) Watch(pid int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.pid = pid
	if r.timer == nil {
		r.timer = time.AfterFunc(rescueEvery, r.reapIfStuck)
	}
}

// reapIfStuck takes it for an exec when all of a process's threads but one are dead.
func (r *ExecRescue) reapIfStuck() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.ended {
		return
	}
	r.timer.Reset(rescueEvery)
	dir, err := procfs.OpenDir(procfs.Path(r.pid) + "/task")
	if err != nil {
		return
	}
	defer dir.Close()
	tids, _ := dir.IDs()
	dead := slices.DeleteFunc(slices.Clone(tids), func(tid int) bool {
		stat, err := procfs.ReadStat(tid)
		return err == nil && !stat.Dead()
	})
	for _, tid := range dead {
		if len(dead) >= len(tids)-1 && tid != r.pid {
			Reap(tid)
			r.reaped = true
		}
	}
}

// End reports whether an exec was let through.
func (r *ExecRescue) End() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.ended = true
	if r.timer != nil {
		r.timer.Stop()
	}
	return r.reaped
}
