package target

import (
	"errors"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
)

// A Live is a program that is running now.
type Live struct {
	Program *Program
	Process *ptrace.Process

	session   *Session
	status    procfs.Status // as it was when the program was opened
	remapping Throttle
	remaps    int // that stacks have suggested
	libraries libraries
}

// acrossExec calls read again if the program is gone, since its process may be running the next.
func acrossExec(read func() error) (err error) {
	const tries = 32 // for a process that has exited, each takes microseconds
	for range tries {
		if err = read(); !errors.Is(err, ptrace.ErrGone) {
			break
		}
	}
	return err
}

// Open opens a process, even in the middle of an exec.
func (s *Session) Open(pid int) (l *Live, err error) {
	err = acrossExec(func() (err error) {
		l, err = s.openOnce(pid)
		return err
	})
	return l, err
}

func (s *Session) openOnce(pid int) (*Live, error) {
	process, err := ptrace.Open(pid)
	if err != nil {
		return nil, err
	}
	l, err := s.Load(process)
	if err != nil {
		_ = process.Close()
	}
	return l, err
}

// Load readies a process for unwinding.
func (s *Session) Load(process *ptrace.Process) (*Live, error) {
	mappings, err := process.Mappings()
	if err != nil {
		return nil, err
	}
	if s.Options.Stop != StopNever {
		tracee.Forbidden() // asked now, since the first answer is slow
	}
	l := &Live{Process: process, session: s}
	l.status, _ = procfs.ReadStatus(process.PID())
	target := symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}
	l.Program = s.newProgram(process.PID(), s.Modules.NewSpace(target, mappings), process, l.localID)
	l.libraries.update(l.Program.Process.Space)
	return l, nil
}

// localID gives a thread's ID in the innermost PID namespace that it is in.
func (l *Live) localID(tid int) int {
	if len(l.status.Ints("NSpid")) > 1 {
		status, _ := procfs.ReadStatus(tid)
		if ids := status.Ints("NSpid"); len(ids) > 0 {
			return ids[len(ids)-1]
		}
	}
	return tid
}

// Remap reads the mappings again, and reports whether they have changed.
func (l *Live) Remap() bool {
	mappings, err := l.Process.Mappings()
	if err != nil || !l.Program.Process.Space.Update(mappings) {
		return false
	}
	l.libraries.update(l.Program.Process.Space)
	l.Program.detectRuntimes()
	return true
}

// remapIfCheap is Remap for a stack that suggests new mappings. A program may
// give such stacks all the time, and have mappings by the thousand.
func (l *Live) remapIfCheap() (changed bool) {
	const atStart = 8 // while it loads its libraries, one slow look must not cost the next
	l.remaps++
	if l.remaps <= atStart {
		return l.Remap()
	}
	l.remapping.Run(5, func() { changed = l.Remap() })
	return changed
}
