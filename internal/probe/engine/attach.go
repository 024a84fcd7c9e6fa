package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

var errExecuting = errors.New("the process executed another program each time that it was attached to")

func (e *engine) seizeChild() error {
	if err := e.follower.Add(e.Child.PID, e.Child.PID); err != nil {
		return access.ExplainLaunch(e.Child.PID, err)
	}
	p := &process{pid: e.Child.PID, space: &space{}}
	if status, _ := procfs.ReadStatus(p.pid); status.Bit("SigIgn", int(unix.SIGTRAP)-1) {
		p.onTrap.setIgnored()
	}
	e.addTask(p.pid, p)
	return nil
}

// seizeAll traces every thread of the PIDs, and stops none.
func (e *engine) seizeAll() (err error) {
	rescue := startRescue()
	defer func() {
		if rescue.end() {
			err = errExecuting
		}
	}()
	seen := map[int]bool{}
	for more := true; more; {
		more = false
		pids := e.PIDs
		if e.Follow {
			pids = slices.Concat(pids, procfs.Descendants(pids))
		}
		for i, pid := range pids {
			if seen[pid] || e.tasks[pid] != nil {
				continue
			}
			seen[pid], more = true, true
			switch err := e.seize(pid, rescue); {
			case errors.Is(err, errExecuting):
				return err
			case err != nil && i < len(e.PIDs):
				return access.Explain(pid, err)
			case err != nil && !errors.Is(err, ptrace.ErrGone):
				e.warn("process %d is not probed: %v", pid, err)
			}
		}
	}
	return nil
}

func (e *engine) seize(id int, rescue *rescue) error {
	s, err := e.openSpace(id)
	if err != nil {
		return err
	}
	p := &process{pid: s.process.PID(), space: s}
	defer func() {
		if p.tasks == 0 {
			s.close()
		}
	}()
	// A thread that we trace brings those that it starts, so the list soon stops growing.
	for more, ours := true, false; more; {
		more = false
		threads, _ := s.process.Threads()
		for _, thread := range threads {
			if e.tasks[thread.TID] != nil {
				continue
			}
			err := e.follower.Add(p.pid, thread.TID)
			if err == nil {
				rescue.watch(p.pid, thread.TID)
				e.addTask(thread.TID, p)
				more = true
				continue
			}
			status, _ := procfs.ReadStatus(thread.TID)
			if status.Int("TracerPid") == unix.Gettid() {
				ours = true
			} else if status.Field("VmSize") != "" && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("ptrace: %w", err)
			}
		}
		if !more && p.tasks == 0 && !ours {
			return ptrace.ErrGone
		}
	}
	if !s.process.Alive() {
		return errExecuting
	}
	return nil
}

// A rescue undoes a deadlock. An exec waits until the process's other threads have
// been reaped, which is for their tracer to do; and SEIZE waits for the exec.
type rescue struct {
	sync.Mutex
	tids          []int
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

func (r *rescue) watch(pid, tid int) {
	r.Lock()
	defer r.Unlock()
	if tid != pid {
		r.tids = append(r.tids, tid)
	}
}

// reapIfStuck takes it for an exec when every thread that we have seized is dead.
func (r *rescue) reapIfStuck() (ended bool) {
	r.Lock()
	defer r.Unlock()
	alive := func(tid int) bool {
		stat, err := procfs.ReadStat(tid)
		return err == nil && !stat.Dead() && stat.State != 'D'
	}
	if r.ended || len(r.tids) == 0 || alive(r.tids[len(r.tids)-1]) {
		return r.ended
	}
	for _, tid := range r.tids {
		// Threads that those went on to start are traced too.
		dir, err := procfs.OpenDir(procfs.Path(tid) + "/task")
		if err != nil {
			continue
		}
		siblings, _ := dir.IDs()
		dir.Close()
		siblings = slices.DeleteFunc(siblings, func(id int) bool { return id == siblings[0] })
		if slices.ContainsFunc(siblings, alive) {
			continue
		}
		for _, id := range siblings {
			if stat, _ := procfs.ReadStat(id); stat.Dead() {
				tracee.Reap(id)
				r.reaped = true
			}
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

// armRunning arms the processes that were running before we came.
func (e *engine) armRunning() error {
	e.halt()
	for _, t := range e.tasks {
		status, _ := procfs.ReadStatus(t.tid)
		t.mask = signalsIn(status, "SigBlk")
	}
	for _, t := range e.oneInEachProcess() {
		if err := e.learnAction(t); err != nil {
			return err
		}
	}
	e.halt()
	for _, t := range e.oneInEachProcess() {
		if !t.space().synced && !t.process.stranger {
			e.sync(t, whileRunning)
		}
	}
	if !e.Wait {
		if err := e.failures(); err != nil {
			return err
		}
	}
	e.halting = false
	for _, t := range e.tasks {
		if t.held != nil {
			e.resume(t, *t.held)
		}
	}
	return nil
}

// oneInEachProcess prefers a thread that is held, and in a system call: that is a safe place to borrow it.
func (e *engine) oneInEachProcess() []*task {
	chosen, scores := map[*process]*task{}, map[*process]int{}
	for _, t := range e.tasks {
		var r tracee.Registers
		score := 1
		if t.held != nil && r.Read(t.tid) == nil {
			score = 2 + min(r.Call.Number+1, 1)
		}
		if score > scores[t.process] {
			chosen[t.process], scores[t.process] = t, score
		}
	}
	return slices.Collect(maps.Values(chosen))
}

// halt stops every task that can be stopped. One that sleeps where no signal reaches
// it runs no instruction before it does stop, which is as good.
func (e *engine) halt() {
	e.halting = true
	for _, t := range e.tasks {
		if t.held != nil {
			continue
		}
		// An interrupt would cut short a core that is being written.
		if status, _ := procfs.ReadStatus(t.tid); status.Int("CoreDumping") == 0 {
			e.interrupt(t)
		}
	}
	const briefSleep = 100 * time.Millisecond
	for start := time.Now(); e.anyLoose(time.Since(start) > briefSleep); {
		e.serve(10 * time.Millisecond)
	}
}

func (e *engine) anyLoose(exceptAsleep bool) bool {
	for _, t := range e.tasks {
		if t.held != nil {
			continue
		}
		// A leader that has exited gives no event while its threads live.
		stat, err := procfs.ReadStat(t.tid)
		if err == nil && !(stat.Dead() && t.tid == t.process.pid && t.process.tasks > 1) && (stat.State != 'D' || !exceptAsleep) {
			return true
		}
	}
	return len(e.newborn)+len(e.queue) > 0
}

// leave puts everything back, and lets every task go. It waits as long as that takes.
func (e *engine) leave() {
	e.arming = false
	if !e.halting {
		e.drainMarkers()
	}
	e.halt()
	for _, t := range e.oneInEachProcess() {
		if t.process.actionLost && t.held != nil {
			e.restoreAction(t)
		}
	}
	e.halt()
	for start, warned := time.Now(), false; ; e.serve(10 * time.Millisecond) {
		for _, t := range e.tasks {
			t.space().disarm()
		}
		for _, t := range e.tasks {
			if t.held != nil {
				e.reportCall(t, 0, false) // one that it is still blocked in
				e.release(t, *t.held)
			}
		}
		if !e.anyAtRisk() {
			return
		}
		if !warned && time.Since(start) > time.Second {
			warned = true
			e.warn("waiting for a thread in uninterruptible sleep, which must wake before it can be let go")
		}
	}
}

// anyAtRisk reports whether a task that is still traced could come to harm without us.
func (e *engine) anyAtRisk() bool {
	for _, t := range e.tasks {
		stat, err := procfs.ReadStat(t.tid)
		if err == nil && !stat.Dead() && (stat.State != 'D' || t.registers != tracee.Breakpoints{} || t.trapPending()) {
			return true
		}
	}
	return len(e.newborn)+len(e.queue) > 0
}

func (e *engine) release(t *task, event tracee.Event) {
	t.held = nil
	e.syncHardware(t)
	if e.follower.Release(event) {
		e.forget(t)
	}
}
