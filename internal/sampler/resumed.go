package sampler

import (
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// A new thread, or one that stops for its tracer again and again, is likely to stop or to exit within microseconds
// of being resumed. By the time that a tick has listed the threads or visited a CPU, it would stand
// still or be gone. So it is stopped first, and its process is opened while it is held.

const (
	// settling is how long a resumed thread takes to get going. A tick that came sooner, or
	// while the thread was still in its stop, would always find it at the place of that stop.
	settling = 15 * time.Microsecond
	// brief is how long after that it is sampled in this way; and how much CPU time a new thread has then used.
	brief = 2 * time.Millisecond
	// longestStart is how long a new thread on a crowded machine may take to use that much.
	longestStart = 50 * time.Millisecond
	// often is how many stops, each briefly after the last, show that a thread will go on so.
	often       = 4
	mostResumed = 8
)

type resumed struct {
	task  *follow.Task
	at    time.Time
	young bool
	stops int // in a row
}

// Born says that a tracer has a new task.
func (s *Sampler) Born(task *follow.Task) {
	s.addResumed(resumed{task: task, at: time.Now(), young: true})
}

// Resumed says that a tracer has let a task go on from an event of its own.
func (s *Sampler) Resumed(task *follow.Task) {
	r := resumed{task: task}
	if i := slices.IndexFunc(s.resumed, func(r resumed) bool { return r.task == task }); i >= 0 {
		r = s.resumed[i]
		s.resumed = slices.Delete(s.resumed, i, i+1)
	}
	if task.Resumed.Sub(r.at) > brief {
		r.stops = 0
	}
	r.at = task.Resumed
	r.stops++
	s.addResumed(r)
}

func (s *Sampler) addResumed(r resumed) {
	if len(s.resumed) == mostResumed {
		s.resumed = slices.Delete(s.resumed, 0, 1)
	}
	s.resumed = append(s.resumed, r)
}

// SampleResumed samples those of such tasks that are on a CPU. It comes just before
// Begin, when a tick is due, and the rest of that tick leaves the tasks alone.
func (s *Sampler) SampleResumed(tracer *follow.Tracer) {
	if s.options.Wall || !kernel.HasSchedstat() {
		return
	}
	s.now = time.Now()
	s.resumed = slices.DeleteFunc(s.resumed, func(r resumed) bool {
		return tracer.Task(r.task.TID) != r.task || !r.lasts(s.now)
	})
	// All are asked before any is read, which takes longer than the others would last.
	var caught []catch
	for _, r := range slices.Backward(s.resumed) {
		if !r.young && r.stops < often {
			continue
		}
		s.tried = append(s.tried, r.task.TID)
		if s.clock.next.Sub(r.task.Resumed) < settling {
			continue
		}
		if c, running := catchRunning(tracer, r.task); running {
			caught = append(caught, c)
		}
	}
	for _, c := range caught {
		s.sampleCaught(tracer, c)
	}
}

func (r resumed) lasts(now time.Time) bool {
	age := now.Sub(r.at)
	if age < brief || age > longestStart || !r.young {
		return age < brief
	}
	running, _ := procfs.ReadSchedstat(r.task.TID)
	return running < brief
}

// A catch is a task that wanted a CPU when it was interrupted.
type catch struct {
	task      *follow.Task
	at        time.Time
	turns     uint64 // on a CPU, that it had begun by then
	preempted bool   // by us
	exiting   bool   // and so not interrupted
}

func catchRunning(tracer *follow.Tracer, task *follow.Task) (c catch, running bool) {
	stat, err := procfs.ReadStat(task.TID)
	if err != nil || stat.State != 'R' || stat.Dying {
		return c, false
	}
	c = catch{task: task, exiting: stat.Exiting}
	_, c.turns = procfs.ReadSchedstat(task.TID)
	if stat.CPU == ourCPU() && kernel.HasSwitchTimes() {
		c.preempted = task.Resumed.Before(tracer.FellAsleep) && procfs.ReadSwitch(task.TID).Time == procfs.OwnSwitch().Time
		if !c.preempted {
			return c, false // it waits for this CPU, and did before we took it
		}
	}
	if !c.exiting {
		c.at = time.Now()
		tracer.Interrupt(task)
	}
	return c, true
}

func (s *Sampler) sampleCaught(tracer *follow.Tracer, c catch) {
	w := s.watch(c.task.PID, true)
	if c.exiting {
		s.commandOf(w).exiting++
		return
	}
	event, err := tracer.AwaitHalt(c.task)
	if err != nil {
		return
	}
	// To stop, a thread that was not on a CPU must begin a turn on one.
	_, turns := procfs.ReadSchedstat(c.task.TID)
	wasOnCPU := c.preempted || turns == c.turns
	switch event.Kind {
	case tracee.Exited:
		s.commandOf(w).exiting++
	case tracee.Execed:
		s.commandOf(w).execing++
	default:
		s.readCaught(w, c, wasOnCPU)
	}
	if event.Kind == tracee.Interrupted {
		tracer.Resume(c.task, event)
	}
}

// readCaught reads a task that is in a stop.
func (s *Sampler) readCaught(w *process, c catch, wasOnCPU bool) {
	if !wasOnCPU || w.handle == nil && w.open() != nil {
		return
	}
	t := &thread{reader: target.Thread{Handle: w.handle.Thread(c.task.TID)}, of: w}
	s.stop = func(handle *ptrace.Thread, capture *ptrace.Capture) error {
		capture.Prepare()
		err := handle.ReadStopped(capture)
		capture.Pause, c.at = time.Since(c.at), time.Now()
		return err
	}
	if !s.selects(t) || s.read(t, target.StopFirst) != nil {
		return
	}
	if r := &s.reading; r.Syscall != syscalls.None && !c.preempted && !s.allowsCall(w) {
		r.Frames, r.Syscall = callerOfCall(r.Frames), syscalls.None
	}
	s.addCPU(t, 1)
	if i := slices.IndexFunc(w.hot, func(hot *thread) bool { return hot.tid() == t.tid() }); i >= 0 {
		s.accountOf(w.hot[i]).owed--
	}
}
