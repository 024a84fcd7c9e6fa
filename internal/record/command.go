package record

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
)

// A command is the process that we started.
type command struct {
	child *launch.Child
	// inherited is the children that we had before our exec, as from a shell's >(tee log).
	inherited []int

	// followed says that we were told of every process that it started.
	followed bool

	exited bool
	status int
	crash  *stack.Dump
	// overdue is set once the time for DumpAfter has come.
	overdue bool
}

func (r *recorder) recordCommand(words []string) (*Recording, error) {
	if err := procfs.CheckOurs(); err != nil {
		return nil, access.Explain(0, err)
	}
	usedBefore := usedByChildren() // by those of a shell that has executed us
	child, err := launch.Start(words)
	if err != nil {
		return nil, err
	}
	r.command.child = child
	r.job = jobs.Catch(r.rootStopped)
	title := strings.Join(words, " ")
	r.command.inherited = slices.DeleteFunc(r.tree(), func(pid int) bool { return pid == child.PID })
	switch {
	case r.options.NoAttach || r.options.Target.Stop == target.StopNever:
		err = r.unattached(title)
	case access.LosesPrivilege(child.PID, child.Path): // it may be unreadable, and then its exec would be too late
		r.sampler.Notes.Add(asideNote(child.Path, access.Privileged))
		err = r.unattached(title)
	default:
		err = r.attached(title)
	}
	if err != nil {
		r.job.Release()
		return nil, err
	}
	elapsed := r.sampler.Elapsed()
	r.job.Stopped = r.rootStopped
	r.job.Detached()
	if r.command.exited {
		r.job.Release()
		// This includes the processes that came and went between two ticks.
		r.sampler.UsedAtLeast(usedByChildren()-usedBefore, r.command.followed)
	} else if signal := r.job.Ending(); signal != 0 {
		r.job.Release()
		r.sampler.Notes.Add(child.LeftRunning(signal))
	}
	return &Recording{Profile: r.finish(elapsed), Crash: r.command.crash, killed: r.command.overdue && r.options.Kill, Wait: r.wait}, nil
}

// usedByChildren returns the CPU time of the children that have been waited for.
func usedByChildren() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (r *recorder) unattached(title string) error {
	defer adoptOrphans()()
	r.command.child.Release()
	if err := r.command.child.ExecError(); err != nil {
		return err
	}
	r.sampler.Watch(r.command.child.PID, 0)
	r.sampler.Start(title)
	r.sampleTree()
	return nil
}

// adoptOrphans has orphans come to us rather than to init, so that they stay in sight and Yama lets us read them.
func adoptOrphans() (end func()) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) } // nothing reaps them afterwards
}

// sampleTree samples the command's processes from outside.
func (r *recorder) sampleTree() {
	r.fromOutside(func() bool {
		r.discovering.Run(20, r.adopt)
		r.dumpIfOverdue(r.tree, nil)
		return r.poll()
	})
}

// adopt watches all that is below us, and reaps the orphans that have exited.
func (r *recorder) adopt() {
	for _, pid := range r.tree() {
		if stat, err := procfs.ReadStat(pid); err == nil && stat.Dead() && stat.Parent == os.Getpid() && pid != r.command.child.PID {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
		r.sampler.Watch(pid, 0)
	}
}

// tree is the command's processes: all that is below us, but for what we inherited.
func (r *recorder) tree() []int {
	others := append(procfs.Descendants(r.command.inherited), r.command.inherited...)
	return slices.DeleteFunc(procfs.Descendants([]int{os.Getpid()}), func(pid int) bool { return slices.Contains(others, pid) })
}

// poll reports whether the command has ended. It is for when we are not attached.
func (r *recorder) poll() bool {
	if !r.command.exited {
		if signal := r.command.child.NewStop(); jobs.Stops(signal) {
			r.job.StoppedItself(signal)
		}
		r.command.status, r.command.exited = r.command.child.Poll()
	}
	return r.command.exited
}

func (r *recorder) rootStopped() bool { return procfs.ReadState(r.command.child.PID) == 'T' }

// wait stands in for the command until it ends, as its shell expects.
func (r *recorder) wait() int {
	const lookEvery = 10 * time.Millisecond
	for !r.poll() {
		if signal := r.job.Ending(); signal != 0 {
			return 128 + int(signal)
		}
		r.job.Suspend()
		time.Sleep(lookEvery)
	}
	return r.command.status
}

// dumpIfOverdue dumps the command's processes once their time is up, and ends them if that was asked for.
func (r *recorder) dumpIfOverdue(tree func() []int, stop target.Stopper) {
	if after := r.options.DumpAfter; r.command.overdue || after == 0 || r.sampler.Elapsed() < after {
		return
	}
	r.command.overdue = true
	r.warn(fmt.Sprintf("the command is still running after %v", r.options.DumpAfter))
	if dump := r.dumpApart(tree(), target.Plan{Stop: stop}); dump != nil {
		r.options.Dumped(dump)
	}
	if !r.options.Kill {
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

func (r *recorder) dumpOptions() target.Options {
	options := r.options.Target
	options.Follow, options.Thread = false, nil
	options.Symbols.Offline = true // the command would wait for the download
	return options
}

// dumpApart dumps in a session of its own, which leaves the sampler's state as it is.
func (r *recorder) dumpApart(pids []int, plan target.Plan) *stack.Dump {
	defer r.sampler.Skip()
	result, err := dump.Live(pids, r.dumpOptions(), plan)
	if result == nil && err != nil {
		r.warn("no dump: " + err.Error())
	}
	return result
}

func (r *recorder) warn(line string) {
	if r.options.Warn != nil {
		r.options.Warn(line)
	}
}
