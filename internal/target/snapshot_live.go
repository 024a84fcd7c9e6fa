package target

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// A Plan is what differs between a dump from outside and one by a tracer that is attached.
type Plan struct {
	Stop Stopper // nil to seize each thread for its stop
	// Frozen gives the status that threads had before the tracer stopped them.
	Frozen map[int]ptrace.Status
	Signal *snapshot.Signal
}

// each calls read for every thread, with the means to stop it.
func (plan Plan) each(threads []*ptrace.Thread, read func(*ptrace.Thread, Stopper)) {
	const threadsPerTurn = 128
	if plan.Stop != nil {
		for _, t := range threads {
			read(t, plan.Stop)
		}
		return
	}
	// The tracer is ready beforehand, so that a thread seen running has little time to enter a call.
	jobs.Unsuspendable(func() {
		ptrace.Trace(func(tracer *ptrace.Tracer) bool {
			read(threads[0], tracer.Stop)
			threads = threads[1:]
			// Once a goroutine has run for 10 ms, Go's monitor takes its processor at every chance, thousands of times a second.
			if len(threads)%threadsPerTurn == threadsPerTurn-1 {
				runtime.Gosched()
			}
			return len(threads) > 0
		})
	})
}

// Snapshot captures and unwinds every thread of a live process, even one in the middle of an exec.
func (s *Session) Snapshot(pid int, plan Plan) (taken *Snapshot, err error) {
	err = acrossExec(func() error {
		l, err := s.openOnce(pid)
		if err != nil {
			return err
		}
		taken, err = l.snapshot(plan)
		if err != nil {
			_ = l.Process.Close()
		}
		return err
	})
	return taken, err
}

func (l *Live) snapshot(plan Plan) (*Snapshot, error) {
	const manyThreads = 32 // where a dump's system calls come to outweigh its start
	threads, err := l.Process.Threads()
	if err != nil {
		return nil, err
	}
	if len(threads) > manyThreads {
		tracee.SpareProcessor()
	}
	exe, _ := os.Readlink(l.Process.Dir() + "/exe")
	s := newSnapshot(l.Program, snapshot.Process{
		PID: l.Process.PID(), Parent: l.status.Int("PPid"), Exe: strings.TrimSuffix(exe, " (deleted)"),
		Threads: make([]snapshot.Thread, 0, len(threads)), Signal: plan.Signal,
	})
	s.live, l.session.Cost = l, Cost{}
	if !kernel.HasSyscallFile() {
		s.Process.BlockedByStop = func(tid int) (procfs.Blocked, bool) { return l.blockedByStop(plan, tid) }
	}
	var unread Unread
	var r Reading
	plan.each(threads, func(t *ptrace.Thread, stop Stopper) {
		s.addLive(&Thread{Handle: t}, Plan{Stop: stop, Frozen: plan.Frozen}, &r, &unread)
	})
	read := len(s.Process.Threads)
	if !l.Process.Alive() {
		if read == 0 {
			return nil, ptrace.ErrGone
		}
		l.Program.warn("the process exited or executed another program while it was read, so threads may be missing")
	}
	if unread.Refused != nil && unread.Count == read {
		return nil, unread.Refused
	}
	if filter := l.session.Options.Thread; read == 0 {
		if filter == nil {
			return nil, fmt.Errorf("none of its threads could be read, as if %w; see fpstack doctor", ptrace.ErrGone) // or is in an exec
		}
		l.Program.warn(fmt.Sprintf("none of its %s matches --thread %s", notes.Count(len(threads), "thread"), filter))
	}
	s.Process.Warnings = slices.Concat(unread.Warnings(), l.session.Cost.Harm())
	return s, nil
}

func (s *Snapshot) addLive(t *Thread, plan Plan, r *Reading, unread *Unread) {
	tid, options := t.Handle.TID, &s.live.session.Options
	status, err := t.Handle.Status()
	how := PeekFirst
	if options.Regs || options.Args || options.Locals || options.Stop == StopAlways {
		how = PeekThenStop
	}
	if before, frozen := plan.Frozen[tid]; frozen {
		status = before
		if status.State == 'R' {
			how = StopFirst
		}
	}
	if tid == s.Process.PID {
		s.Process.Name = status.Name
	}
	thread := snapshot.Thread{TID: tid, Name: status.Name, RuntimeName: s.program.ThreadName(tid), State: snapshot.State(status.State)}
	if errors.Is(err, ptrace.ErrGone) || !options.Wants(tid, thread.Name, thread.RuntimeName) {
		return
	}
	if err == nil {
		err = s.live.Read(t, how, plan.Stop, r)
	}
	if plan.Frozen == nil {
		thread.State = stateWhenCaptured(t, thread.State)
	}
	switch {
	case err == nil:
		s.add(thread, r)
	case !errors.Is(err, ptrace.ErrGone):
		thread.Unread = unread.Note(s.Process.PID, tid, err)
		s.Process.Threads = append(s.Process.Threads, thread)
	case thread.State == snapshot.Zombie && tid == s.Process.PID:
		s.Process.Threads = append(s.Process.Threads, thread)
	}
}

// stateWhenCaptured corrects the state that was read a moment before the capture.
func stateWhenCaptured(t *Thread, before snapshot.State) snapshot.State {
	switch {
	case before == snapshot.Zombie || t.Blocked == (before != snapshot.Running):
		return before
	case t.Blocked:
		return snapshot.Sleeping
	}
	return snapshot.Running
}
