package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

var errExecuting = errors.New("the process executed another program each time that it was attached to")

// explain is for an error from a process that the user named.
func explain(pid int, err error) error {
	if errors.Is(err, ptrace.ErrGone) && exists(pid) {
		return errExecuting
	}
	return access.Explain(pid, err)
}

func exists(pid int) bool {
	status, err := procfs.ReadStatus(pid)
	return err == nil && (status.Field("VmSize") != "" || status.Int("Threads") > 1)
}

func (e *engine) seizeChild() error {
	followed, err := e.follower.Add(e.Child.PID, e.Child.PID)
	if err != nil {
		return access.ExplainLaunch(e.Child.PID, err)
	}
	p := &process{pid: e.Child.PID, space: &space{}}
	if status, _ := procfs.ReadStatus(p.pid); status.Bit("SigIgn", int(unix.SIGTRAP)-1) {
		p.onTrap.setIgnored()
	}
	e.addTask(followed, p)
	return nil
}

// seizeAll traces every thread of the PIDs, and stops none.
func (e *engine) seizeAll() (err error) {
	rescue := new(tracee.ExecRescue)
	defer func() {
		if rescue.End() {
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
			if seen[pid] || e.task(pid) != nil {
				continue
			}
			seen[pid], more = true, true
			switch err := e.seize(pid, rescue); {
			case errors.Is(err, ptrace.ErrGone) && exists(pid):
				return errExecuting
			case e.files.nearlyOut():
				return errors.New(e.files.advice())
			case err != nil && i < len(e.PIDs):
				return explain(pid, err)
			case err != nil && !errors.Is(err, ptrace.ErrGone):
				e.warn("process %d is not probed: %v", pid, err)
			}
		}
	}
	return nil
}

func (e *engine) seize(id int, rescue *tracee.ExecRescue) error {
	if status, _ := procfs.ReadStatus(id); status.Int("CoreDumping") != 0 {
		return ptrace.ErrDying
	}
	s, err := e.openSpace(id)
	if err != nil {
		return err
	}
	hazard, _ := e.hazards.Of(s.process.PID())
	p := &process{pid: s.process.PID(), space: s, checksLeaks: hazard == access.LeakCheck}
	defer func() {
		if p.tasks == 0 {
			s.close()
		}
	}()
	rescue.Watch(p.pid)
	const passingRefusals = 5
	refusals := 0
	// A thread that we trace brings those that it starts, so the list soon stops growing.
	for more, ours := true, false; more; {
		more = false
		threads, _ := s.process.Threads()
		for _, thread := range threads {
			if e.task(thread.TID) != nil {
				continue
			}
			followed, err := e.follower.Add(p.pid, thread.TID)
			if err == nil {
				e.addTask(followed, p)
				more = true
				continue
			}
			switch status, _ := procfs.ReadStatus(thread.TID); {
			case status.Int("TracerPid") == unix.Gettid():
				ours = true
			case !s.process.Alive():
				return ptrace.ErrGone
			case status.Field("VmSize") == "" || errors.Is(err, unix.ESRCH):
			case refusals < passingRefusals: // as when an exec hands the leader's ID to another thread
				refusals, more = refusals+1, true
				tracee.Sleep(time.Millisecond)
			default:
				return fmt.Errorf("ptrace: %w", err)
			}
		}
		if !more && p.tasks == 0 && !ours {
			return ptrace.ErrGone
		}
	}
	if !s.process.Alive() {
		return ptrace.ErrGone
	}
	return nil
}
