package ptrace

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A Thread is one thread of a [Process].
type Thread struct {
	TID int // as the caller's PID namespace numbers it

	process  *Process
	files    [len(threadFiles)]keptFile
	halter   tracee.Halter
	ioWorker bool // once found out, so that it is not stopped again
	running  bool // at the last look, so any call that a stop finds it in has only just begun
	lastWait lastWait
	child    seenChild
}

// Threads lists the threads anew, the leader first. One that was listed before keeps its *Thread.
func (p *Process) Threads() ([]*Thread, error) {
	tids, err := p.tasks.IDs()
	if err != nil {
		return nil, goneIfMissing(err)
	}
	if len(tids) == 0 {
		return nil, ErrGone
	}
	before := p.threads
	p.threads = make(map[int]*Thread, len(tids))
	threads := make([]*Thread, 0, len(tids))
	for _, tid := range tids {
		if p.threads[tid] != nil {
			continue // a listing that races with exits can repeat itself
		}
		if t := before[tid]; t != nil {
			p.threads[tid] = t
			delete(before, tid)
		}
		threads = append(threads, p.Thread(tid))
	}
	for _, t := range before {
		t.close()
	}
	return threads, nil
}

// Thread returns the thread with this ID, without checking that there is one.
func (p *Process) Thread(tid int) *Thread {
	t := p.threads[tid]
	if t == nil {
		t = &Thread{TID: tid, process: p}
		p.threads[tid] = t
	}
	return t
}

// ThreadCount returns the number of threads, much faster than listing them.
func (p *Process) ThreadCount() int { return p.tasks.Count() }

// Status is what the kernel says of a thread.
type Status struct {
	Name         string        // of the thread's own choosing, so it may hold any bytes
	State        byte          // as ps shows it: R, S, D, T, t, Z
	User, System time.Duration // its CPU time outside and inside the kernel
	CPU          int           // where it last ran
	Dying        bool          // of a signal; a stop would cut its core file short
}

// Status reads the thread's name and state.
func (t *Thread) Status() (Status, error) {
	stat, err := t.stat()
	return Status{stat.Name, stat.State, stat.User, stat.System, stat.CPU, stat.Dying}, err
}

func (t *Thread) stat() (procfs.Stat, error) {
	text, err := t.read(statFile)
	if err != nil {
		return procfs.Stat{}, err
	}
	return procfs.ParseStat(text)
}

func (t *Thread) state() byte {
	stat, _ := t.stat()
	return stat.State
}

// Activity is the scheduler's account of a thread. While it stays the same, a blocked thread has not run.
type Activity struct {
	Running time.Duration // on a CPU; for a thread that is on one now, up to a scheduler tick behind
	Queued  time.Duration // waiting for a CPU
	Turns   uint64        // how often it was given one
}

// Activity reads the scheduler's account of the thread. It is the cheapest look that there is.
func (t *Thread) Activity() (a Activity, err error) {
	if !kernel.HasSchedstat() {
		return t.coarseActivity()
	}
	text, err := t.read(schedstatFile)
	a.Running, a.Queued, a.Turns = procfs.ParseSchedstat(text)
	return a, err
}

func (t *Thread) coarseActivity() (Activity, error) {
	stat, err := t.stat()
	if err != nil {
		return Activity{}, err
	}
	p := t.process
	p.scratch, err = p.tasks.Read(strconv.Itoa(t.TID)+"/status", p.scratch)
	if err != nil {
		return Activity{}, goneIfMissing(err)
	}
	turns := procfs.Status(p.scratch).TurnsEnded()
	if stat.State == 'R' {
		turns++
	}
	return Activity{Running: stat.User + stat.System, Turns: turns}, nil
}

// explain recognises the several errors that the kernel gives for a thread that is on its way out.
func (t *Thread) explain(err error) error {
	if (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)) && t.process.exiting(t.TID) {
		return ErrGone
	}
	return goneIfMissing(err)
}
