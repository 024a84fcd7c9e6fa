package python

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/vmem"
)

// A subject is a real process at rest, whose memory can be read with damage.
type subject struct {
	process lang.Process
	threads []snapshot.Thread
}

func newSubject(f *testing.F, b build, script, scene string) *subject {
	p := testprog.Spawn(f, b.command(f, script, scene))
	threads, _ := strconv.Atoi(p.Expect("ready"))
	awaitCalls(f, p.PID, max(threads, 1))
	s := &subject{process: langtest.Describe(f, p.PID)}
	s.process.Files, s.process.Wanted = new(lang.Files), lang.Wanted{Args: true, Locals: true}
	live := snapshot.Process{Space: s.process.Space}
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID))
	for _, task := range tasks {
		tid, _ := strconv.Atoi(task.Name())
		at, _ := live.BlockedNow(tid)
		s.threads = append(s.threads, snapshot.Thread{TID: tid, Call: &syscalls.Call{Arch: s.process.Arch, Number: at.Number, Args: at.Args}})
	}
	var seal func()
	s.process.Memory, seal = langtest.Remember(s.process.Memory)
	if waits := s.dump(nil); waits < 10 {
		f.Fatalf("with no damage, %s has only %d waits", script, waits)
	}
	seal()
	return s
}

// dump reads all that a dump would, and returns the number of waits.
func (s *subject) dump(edits []byte) (waits int) {
	process := s.process
	process.Memory = &langtest.Damaged{ReaderAt: process.Memory, Edits: edits}
	python := Detect(&process)
	p := snapshot.Process{Space: process.Space, Threads: slices.Clone(s.threads)}
	for _, t := range p.Threads {
		python.ThreadName(t.TID)
		python.Frames(&lang.Thread{TID: t.TID, Stack: new(vmem.Snapshot)})
	}
	python.Describe(&p)
	recheck := func(w *snapshot.Wait) {
		if w != nil && (w.Recheck == nil || w.Recheck()) {
			waits++
		}
	}
	for _, t := range p.Threads {
		recheck(t.Wait)
	}
	for _, t := range p.Tasks {
		recheck(t.Wait)
	}
	return waits
}

func FuzzObjects(f *testing.F) {
	var subjects []*subject
	for _, suits := range []func(build) bool{
		func(b build) bool { return b.Version.series() == v3_10 },
		func(b build) bool { return b.Version >= v3_14 },
	} {
		b := firstBuild(f, "CPython 3.10, or none from 3.14 on,", suits)
		subjects = append(subjects, newSubject(f, b, "locks.py", "idle"), newSubject(f, b, "tasks.py", "idle"))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 80 {
		var edits []byte
		for range 1 + i%8 {
			edits = langtest.Edit(edits, byte(random.Uint32()), byte(random.Uint32()), 1<<random.UintN(48))
		}
		f.Add(byte(i), edits)
	}
	f.Fuzz(func(t *testing.T, which byte, edits []byte) {
		testprog.Capped(t, 512, func() { subjects[int(which)%len(subjects)].dump(edits) })
	})
}
