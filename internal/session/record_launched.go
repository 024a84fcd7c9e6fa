package session

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

// A launched is the recording of a command that we started.
type launched struct {
	*recorder
	child *launch.Child
	// inherited is the children that we had before our exec, as from a shell's >(tee log).
	inherited []int

	exited bool
	status int
	crash  *stack.Dump
	// overdue is set once the time for DumpAfter has come.
	overdue bool
}

func (r *recorder) launch(command []string) (*Recording, error) {
	if err := procfs.CheckOurs(); err != nil {
		return nil, access.Explain(0, err)
	}
	child, err := launch.Start(command)
	if err != nil {
		return nil, err
	}
	l := &launched{recorder: r, child: child}
	r.job = jobs.Catch(l.rootStopped)
	title := strings.Join(command, " ")
	if r.options.NoAttach || r.Stop == StopNever {
		err = l.unattached(title)
	} else {
		err = l.attached(title)
	}
	if err != nil {
		r.job.Release()
		return nil, err
	}
	elapsed := r.elapsed()
	r.job.Stopped = l.rootStopped
	r.job.Detached()
	if l.exited {
		r.job.Release()
		// This includes the processes that came and went between two ticks.
		var usage unix.Rusage
		_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage)
		r.used = max(r.used, time.Duration(usage.Utime.Nano()+usage.Stime.Nano()))
	} else if signal := r.job.Ending(); signal != 0 {
		r.job.Release()
		r.notes.add(leftRunning(signal, child))
	}
	return &Recording{Profile: r.finish(elapsed), Crash: l.crash, killed: l.overdue && l.options.Kill, Wait: l.wait}, nil
}

func leftRunning(signal unix.Signal, child *launch.Child) string {
	return fmt.Sprintf("we got %s; the command runs on as pid %d", unix.SignalName(signal), child.PID)
}

func (l *launched) unattached(title string) error {
	// Orphans come to us rather than to init, so that they stay in sight and Yama lets us read them.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	defer func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) }() // nothing reaps them afterwards
	l.inherited = slices.DeleteFunc(l.tree(), func(pid int) bool { return pid == l.child.PID })
	l.child.Release()
	if err := l.child.ExecError(); err != nil {
		return err
	}
	l.watch(l.child.PID, true)
	l.start(title)
	l.fromOutside(func() bool {
		l.discovering.run(20, l.adopt)
		l.dumpIfOverdue(l.tree, nil)
		return l.poll()
	})
	return nil
}

// adopt watches all that is below us, and reaps the orphans that have exited.
func (l *launched) adopt() {
	for _, pid := range l.tree() {
		if stat, err := procfs.ReadStat(pid); err == nil && stat.Dead() && stat.Parent == os.Getpid() && pid != l.child.PID {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
		l.watch(pid, true)
	}
}

// tree is the command's processes: all that is below us, but for what we inherited.
func (l *launched) tree() []int {
	others := append(procfs.Descendants(l.inherited), l.inherited...)
	return slices.DeleteFunc(procfs.Descendants([]int{os.Getpid()}), func(pid int) bool { return slices.Contains(others, pid) })
}

// poll reports whether the command has ended. It is for when we are not attached.
func (l *launched) poll() bool {
	if !l.exited {
		if signal := l.child.NewStop(); jobs.Stops(signal) {
			l.job.StoppedItself(signal)
		}
		l.status, l.exited = l.child.Poll()
	}
	return l.exited
}

func (l *launched) rootStopped() bool { return procfs.ReadState(l.child.PID) == 'T' }

// wait stands in for the command until it ends, as its shell expects.
func (l *launched) wait() int {
	const lookEvery = 10 * time.Millisecond
	for !l.poll() {
		if signal := l.job.Ending(); signal != 0 {
			return 128 + int(signal)
		}
		l.job.Suspend()
		time.Sleep(lookEvery)
	}
	return l.status
}

// dumpIfOverdue dumps the command's processes once their time is up, and ends them if that was asked for.
func (l *launched) dumpIfOverdue(tree func() []int, stop stopper) {
	if after := l.options.DumpAfter; l.overdue || after == 0 || l.elapsed() < after {
		return
	}
	l.overdue = true
	l.warn(fmt.Sprintf("the command is still running after %v", l.options.DumpAfter))
	if dump := l.dumpApart(tree(), dumpPlan{stop: stop}); dump != nil {
		l.options.Dumped(dump)
	}
	if !l.options.Kill {
		return
	}
	// A process that is killed forks no more, so a few rounds reach them all.
	killed := map[int]bool{}
	for more := true; more; {
		more = false
		for _, pid := range tree() {
			if !killed[pid] {
				killed[pid], more = true, true
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}

// dumpApart dumps in a session of its own, which leaves the sampler's state as it is.
func (l *launched) dumpApart(pids []int, plan dumpPlan) *stack.Dump {
	options := l.Options
	options.Follow, options.Thread = false, nil
	options.Symbols.Offline = true // the command would wait for the download
	s := newSession(options)
	defer s.close()
	defer func() { l.clock.skip(time.Now()) }() // no one sample should stand for the time that this takes
	dump, err := s.dump(pids, plan)
	if dump == nil && err != nil {
		l.warn("no dump: " + err.Error())
	}
	return dump
}

func (l *launched) warn(line string) {
	if l.options.Warn != nil {
		l.options.Warn(line)
	}
}
