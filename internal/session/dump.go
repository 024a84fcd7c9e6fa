package session

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// Dump reads every thread of some processes. If only some of them can be read,
// it returns both their dump and an error.
func Dump(pids []int, options Options) (*stack.Dump, error) {
	s := newSession(options)
	defer s.close()
	return s.dump(pids, dumpPlan{})
}

// A dumpPlan is what differs between a dump from outside and one by a tracer that is attached.
type dumpPlan struct {
	stop stopper // nil to seize each thread for its stop
	// frozen gives the status that threads had before the tracer stopped them.
	frozen map[int]ptrace.Status
	crash  *crash
}

const threadsPerTurn = 128

// each calls read for every thread, with the means to stop it.
func (plan dumpPlan) each(threads []*ptrace.Thread, read func(*ptrace.Thread, stopper)) {
	if plan.stop != nil {
		for _, t := range threads {
			read(t, plan.stop)
		}
		return
	}
	// The tracer is ready beforehand, so that a thread seen running has little time to enter a call.
	jobs.Unsuspendable(func() {
		ptrace.Trace(func(tracer *ptrace.Tracer) bool {
			read(threads[0], tracer.Stop)
			// Once a goroutine has run for 10 ms, Go's monitor takes its processor at every chance, thousands of times a second.
			if threads = threads[1:]; len(threads)%threadsPerTurn == threadsPerTurn-1 {
				runtime.Gosched()
			}
			return len(threads) > 0
		})
	})
}

func (s *session) dump(pids []int, plan dumpPlan) (*stack.Dump, error) {
	asked := len(pids)
	if s.Follow {
		pids = append(slices.Clone(pids), descendants(pids)...)
	}
	var processes []*dumped
	var failures []error
	var skipped []string
	var opened []*live
	defer func() {
		for _, l := range opened {
			_ = l.process.Close()
		}
	}()
	for i, pid := range pids {
		err := acrossExec(func() error {
			l, err := s.openOnce(pid)
			if err != nil {
				return err
			}
			opened = append(opened, l)
			if slices.ContainsFunc(processes, func(d *dumped) bool { return d.PID == l.PID }) {
				return nil
			}
			d, err := l.dump(plan)
			if err == nil {
				processes = append(processes, d)
			}
			return err
		})
		if err == nil {
			continue
		}
		if i < asked {
			failures = append(failures, access.Explain(pid, err))
		} else if !errors.Is(err, ptrace.ErrGone) {
			skipped = append(skipped, "left out a descendant: "+access.Explain(pid, err).Error())
		}
	}
	if len(processes) == 0 {
		return nil, errors.Join(failures...)
	}
	processes[0].result.Warnings = append(processes[0].result.Warnings, skipped...)
	for _, d := range processes {
		d.finish()
	}
	return conclude(processes), errors.Join(failures...)
}

// descendants leaves out ourselves, who may be below a shell that is being looked at.
func descendants(pids []int) []int {
	return slices.DeleteFunc(procfs.Descendants(pids), func(pid int) bool { return pid == os.Getpid() })
}

// manyThreads is where a dump's system calls come to outweigh its start.
const manyThreads = 32

// dump captures and unwinds every thread.
func (l *live) dump(plan dumpPlan) (*dumped, error) {
	threads, err := l.process.Threads()
	if err != nil {
		return nil, err
	}
	if len(threads) > manyThreads {
		tracee.SpareProcessor()
	}
	exe, _ := os.Readlink(l.process.Dir() + "/exe")
	d := newDumped(l.program, stack.Process{PID: l.PID, Parent: l.status.Int("PPid"), Exe: strings.TrimSuffix(exe, " (deleted)")})
	d.result.Threads, d.details = make([]stack.Thread, 0, len(threads)), make([]threadDetail, 0, len(threads))
	d.crash = plan.crash
	d.again = func() (*dumped, error) {
		l.confirming = true
		second, err := l.dump(plan)
		if err == nil {
			second.finish()
		}
		return second, err
	}
	l.cost = cost{}
	var unread unreadThreads
	var r reading
	plan.each(threads, func(t *ptrace.Thread, stop stopper) {
		l.dumpThread(d, &thread{Thread: t}, dumpPlan{stop: stop, frozen: plan.frozen}, &r, &unread)
	})
	if !l.process.Alive() {
		if len(d.result.Threads) == 0 {
			return nil, ptrace.ErrGone
		}
		l.warn("the process exited or executed another program while it was read, so threads may be missing")
	}
	if unread.refused != nil && unread.count == len(d.result.Threads) {
		return nil, unread.refused
	}
	if l.Thread != nil && len(d.result.Threads) == 0 {
		l.warn(fmt.Sprintf("none of its %s matches --thread %s", count(len(threads), "thread"), l.Thread))
	}
	d.result.Warnings = slices.Concat(unread.warnings(), l.cost.harm())
	return d, nil
}

func (l *live) dumpThread(d *dumped, t *thread, plan dumpPlan, r *reading, unread *unreadThreads) {
	status, err := t.Status()
	how := peekFirst
	if before, frozen := plan.frozen[t.TID]; frozen {
		if status = before; status.State == 'R' {
			how = stopFirst
		}
	}
	if t.TID == l.PID {
		d.result.Name = status.Name
	}
	if errors.Is(err, ptrace.ErrGone) || !wanted(l.Thread, t.TID, status.Name) {
		return
	}
	if err == nil {
		err = l.read(t, how, plan.stop, r)
	}
	plain := stack.Thread{TID: t.TID, Name: status.Name, State: stateOf(t, status, plan.frozen != nil)}
	switch {
	case err == nil:
		d.add(plain, r)
	case errors.Is(err, ptrace.ErrGone):
		if status.State == 'Z' && t.TID == l.PID {
			plain.End = "exited"
			d.addUnread(plain)
		}
	default:
		plain.End, plain.EndDetail = "not read", unread.note(l.PID, t.TID, err)
		d.addUnread(plain)
	}
}

// stateOf gives the state in which a thread was captured, which may not be the one read a moment before.
func stateOf(t *thread, before ptrace.Status, frozen bool) string {
	switch {
	case frozen || before.State == 'Z' || t.blocked == (before.State != 'R'):
		return procfs.StateName(before.State)
	case t.blocked:
		return procfs.StateName('S')
	}
	return procfs.StateName('R')
}
