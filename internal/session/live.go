package session

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
)

// A live is a program that is running now.
type live struct {
	*program
	process *ptrace.Process
	status  procfs.Status // as it was when the program was opened

	// confirming is set for the dump that proves a hang, which a blocked thread must sleep through.
	confirming bool

	remapping throttle
	remaps    int // that stacks have suggested
	// unlike holds the images that differ from their files without having been replaced.
	unlike map[*symbols.Image]bool
	header [1024]byte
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

// open opens a process, even in the middle of an exec.
func (s *session) open(pid int) (l *live, err error) {
	err = acrossExec(func() (err error) {
		l, err = s.openOnce(pid)
		return err
	})
	return l, err
}

func (s *session) openOnce(pid int) (*live, error) {
	process, err := ptrace.Open(pid)
	if err != nil {
		return nil, err
	}
	l, err := s.openLive(process)
	if err != nil {
		_ = process.Close()
	}
	return l, err
}

// openLive readies a process for unwinding.
func (s *session) openLive(process *ptrace.Process) (*live, error) {
	mappings, err := process.Mappings()
	if err != nil {
		return nil, err
	}
	if s.Stop != StopNever {
		tracee.Forbidden() // asked now, since the first answer is slow
	}
	l := &live{process: process}
	l.status, _ = procfs.ReadStatus(process.PID())
	target := symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}
	l.program = s.newProgram(process.PID(), s.modules.NewSpace(target, mappings), process, l.localID)
	return l, nil
}

// localID gives a thread's ID in the innermost PID namespace that it is in.
func (l *live) localID(tid int) int {
	if len(l.status.Ints("NSpid")) > 1 {
		status, _ := procfs.ReadStatus(tid)
		if ids := status.Ints("NSpid"); len(ids) > 0 {
			return ids[len(ids)-1]
		}
	}
	return tid
}

// remap reads the mappings again, and reports whether they have changed.
func (l *live) remap() bool {
	mappings, err := l.process.Mappings()
	if err != nil || !l.Space.Update(mappings) {
		return false
	}
	l.detectRuntimes()
	return true
}

// remapIfCheap is remap for a stack that suggests new mappings. A program may
// give such stacks all the time, and have mappings by the thousand.
func (l *live) remapIfCheap() (changed bool) {
	const atStart = 8 // while it loads its libraries, one slow look must not cost the next
	if l.remaps++; l.remaps <= atStart {
		return l.remap()
	}
	l.remapping.run(5, func() { changed = l.remap() })
	return changed
}

// replaced reports whether a library of these frames has been unloaded. Another
// at the same address would unwind and be named as the first, with no sign of error.
func (l *live) replaced(frames []lang.Frame) (differs bool) {
	if elfview.Guard(func() { differs = l.differsFromMemory(frames) }) != nil {
		return l.remap() // a file was cut short
	}
	return differs
}

func (l *live) differsFromMemory(frames []lang.Frame) bool {
	var room [16]*symbols.Image
	checked := append(room[:0], nil, l.Space.Main())
	for i := range frames {
		image := frames[i].Image
		if slices.Contains(checked, image) {
			continue
		}
		checked = append(checked, image)
		// The start of a file has its segments' sizes and its build ID.
		want := image.Bytes(image.Start - image.Bias)
		want = want[:min(len(want), len(l.header))]
		n, _ := l.process.ReadAt(l.header[:len(want)], int64(image.Start))
		if bytes.Equal(l.header[:n], want) || l.unlike[image] || !l.process.Alive() {
			continue
		}
		if l.remap(); l.Space.Find(frames[i].Address()) != image || n < len(want) {
			return true
		}
		// Either it was put back in the meantime, or it has been written to.
		if n, _ = l.process.ReadAt(l.header[:len(want)], int64(image.Start)); bytes.Equal(l.header[:n], want) {
			return true
		}
		if l.unlike == nil {
			l.unlike = map[*symbols.Image]bool{}
		}
		l.unlike[image] = true
	}
	return false
}

// wanted reports whether a thread passes the --thread filter.
func wanted(filter *regexp.Regexp, tid int, name string) bool {
	if filter == nil || filter.MatchString(name) {
		return true
	}
	id := strconv.Itoa(tid)
	return filter.FindString(id) == id
}
