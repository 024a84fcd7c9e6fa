package trace

import (
	"cmp"
	"errors"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
)

// A Reader gives the names and the stack of a hit's thread.
type Reader struct {
	Session *target.Session

	commands  func(name string) bool // nil for all
	processes map[int]*traced
	threads   map[int]*named
	comms     comms
	renamed   time.Time // when the names were last read again
	reading   target.Reading
	notes     notes.Lines
}

// A traced is a program that has had a hit.
type traced struct {
	live    *target.Live
	threads map[int]*target.Thread
	stale   bool // its modules have changed
	exits   int
}

// A named is a thread under the names that it last had.
type named struct {
	who    probe.Who // with the kernel's name for it
	shown  string    // its language's name for it, or else the kernel's
	wanted bool
	stale  bool
}

func newReader(options *Options) *Reader {
	return &Reader{
		Session: target.NewSession(options.Target), commands: options.Commands,
		processes: map[int]*traced{}, threads: map[int]*named{}, comms: comms{},
	}
}

// name reads a thread's names, unless it has gone on since the hit: a thread waits for us after it has been renamed.
func (r *Reader) name(hit *engine.Hit) *named {
	n := r.threads[hit.TID]
	if n != nil && hit.Copy != nil && !n.stale {
		return n
	}
	if n == nil {
		n = &named{who: probe.Who{PID: hit.PID, TID: hit.TID}}
		r.threads[hit.TID] = n
	}
	n.who.Thread = cmp.Or(r.comms.read(hit.TID), n.who.Thread)
	if hit.TID == hit.PID {
		n.who.Command = n.who.Thread
	} else {
		n.who.Command = cmp.Or(r.comms.read(hit.PID), n.who.Command)
	}
	var runtimeName string
	if p, _, err := r.threadOf(hit); err == nil {
		runtimeName = p.live.Program.ThreadName(hit.TID)
	}
	n.shown, n.stale = cmp.Or(runtimeName, n.who.Thread), false
	n.wanted = r.Session.Options.Wants(hit.TID, n.who.Thread, runtimeName) && (r.commands == nil || r.commands(n.who.Command))
	return n
}

// refreshNames catches up now and then with the names that are set in ways that we do not see.
func (r *Reader) refreshNames() {
	const every = 250 * time.Millisecond
	if time.Since(r.renamed) > every {
		r.renamed = time.Now()
		for _, n := range r.threads {
			n.stale = true
		}
	}
}

// Who returns a hit's thread as a profile shows it, and whether it passes --thread and --comm.
func (r *Reader) Who(hit *engine.Hit) (who probe.Who, wanted bool) {
	n := r.name(hit)
	who = n.who
	who.Thread = n.shown
	return who, n.wanted
}

// Stack unwinds a hit's thread. The reading is valid until the next.
func (r *Reader) Stack(hit *engine.Hit) *target.Reading {
	reading := &r.reading
	p, th, err := r.threadOf(hit)
	switch {
	case err != nil:
	case hit.Copy != nil:
		reading.Regs, reading.Stack = *hit.At, hit.Copy
		p.live.UnwindCopy(hit.TID, reading)
	case hit.At != nil:
		err = p.live.Read(th, target.StopFirst, p.live.StoppedAt(hit.At), reading)
	default:
		err = p.live.Read(th, target.StopFirst, readStopped, reading)
	}
	if err != nil {
		if !errors.Is(err, ptrace.ErrGone) {
			r.notes.Add("some hits have no stack: " + err.Error())
		}
		*reading = target.Reading{Frames: []lang.Frame{{}}, End: unwind.End{Reason: unwind.NotCopied}}
	}
	if hit.AfterCall && len(reading.Frames) > 0 {
		reading.Frames[0].Exact = false
	}
	return reading
}

// readStopped is the Stopper of a thread that is at a breakpoint or a system call.
func readStopped(t *ptrace.Thread, c *ptrace.Capture) error {
	c.Prepare()
	return t.ReadStopped(c)
}

// StackEnd implements [engine.Observer]. An interpreter's frames are not on the stack, so its threads must wait.
func (r *Reader) StackEnd(hit *engine.Hit) (end uint64) {
	reading := r.Stack(hit)
	p, runtimes := r.processes[hit.PID], 0
	if hit.Point.Go {
		runtimes = 1
	}
	if p == nil || p.live.Program.Runtimes() > runtimes || reading.End.Reason != unwind.Root {
		return 0
	}
	for i := range reading.Frames {
		end = max(end, reading.Frames[i].SP)
	}
	return end
}

func (r *Reader) threadOf(hit *engine.Hit) (*traced, *target.Thread, error) {
	p := r.processes[hit.PID]
	if p == nil {
		l, err := r.Session.Open(hit.PID)
		if err != nil {
			return nil, nil, err
		}
		p = &traced{live: l, threads: map[int]*target.Thread{}}
		r.processes[hit.PID] = p
	}
	if p.stale {
		p.stale = false
		p.live.Remap()
	}
	th := p.threads[hit.TID]
	if th == nil {
		th = &target.Thread{Handle: p.live.Process.Thread(hit.TID)}
		p.threads[hit.TID] = th
	}
	return p, th, nil
}

// Remapped implements [engine.Observer].
func (r *Reader) Remapped(pid int) {
	if p := r.processes[pid]; p != nil {
		p.stale = true
	}
}

// Exited implements [engine.Observer].
func (r *Reader) Exited(pid, tid int, last bool) {
	const tidyEvery = 64
	r.comms.forget(tid)
	delete(r.threads, tid)
	if last {
		r.comms.forget(pid)
	}
	switch p := r.processes[pid]; {
	case p == nil:
	case last:
		r.drop(pid)
	case p.threads[tid] != nil:
		delete(p.threads, tid)
		p.exits++
		if p.exits%tidyEvery == 0 {
			_, _ = p.live.Process.Threads() // which closes the files of those that are gone
		}
	}
}

func (r *Reader) drop(pid int) {
	if p := r.processes[pid]; p != nil {
		r.notes.Add(p.live.Program.Finish()...)
		_ = p.live.Process.Close()
		delete(r.processes, pid)
	}
}
