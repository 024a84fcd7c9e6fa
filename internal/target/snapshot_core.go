package target

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/core"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// CoreSnapshot unwinds every thread of a core file.
func (s *Session) CoreSnapshot(file *core.File) *Snapshot {
	taken := newSnapshot(s.openCore(file), snapshot.Process{
		PID: file.PID, Parent: file.Parent, Name: file.Name, Exe: file.Exe, Warnings: file.Warnings, Partial: file.Partial,
	})
	if file.Signal != 0 {
		taken.Process.Signal = &snapshot.Signal{TID: file.Threads[0].TID, Info: file.SignalInfo, WordSize: file.Arch.WordSize}
	}
	taken.addCoreThreads(file)
	return taken
}

func (s *Session) openCore(file *core.File) *Program {
	// Files are checked against the core alone, and only those that pass fill its gaps.
	space := s.Modules.NewSpace(symbols.Target{Arch: file.Arch, Memory: file, Entry: file.Entry}, file.Map)
	memory := file.Memory(func(addr uint64) []byte {
		if image := space.Find(addr); image != nil {
			return image.Bytes(addr - image.Bias)
		}
		return nil
	})
	// A core has the IDs of the process's own PID namespace.
	return s.newProgram(0, space, memory, func(tid int) int { return tid })
}

func (s *Snapshot) addCoreThreads(file *core.File) {
	p, options, crash := s.program, &s.program.session.Options, s.Process.Signal
	var threads []*core.Thread
	for i := range file.Threads {
		threads = append(threads, &file.Threads[i])
	}
	// As in a live process: the main thread, then the others, even if their IDs have wrapped around.
	slices.SortStableFunc(threads, func(a, b *core.Thread) int { return cmp.Compare(uint(a.TID-file.PID), uint(b.TID-file.PID)) })
	matched := false
	for _, t := range threads {
		thread := snapshot.Thread{TID: t.TID, RuntimeName: p.ThreadName(t.TID), State: snapshot.Running}
		if t.TID == file.PID { // a core has no other thread's name
			thread.Name = file.Name
		}
		if options.Wants(t.TID, thread.Name, thread.RuntimeName) {
			matched = true
		} else if crash == nil || crash.TID != t.TID { // the cause of a crash comes from its thread
			continue
		}
		r := Reading{Regs: t.Regs, Stack: file, Float: t.Vectors}
		r.Syscall, r.Args = file.Syscall(t, p.Process.Memory)
		if r.Syscall != syscalls.None {
			thread.State = snapshot.Sleeping
		}
		p.Unwind(t.TID, &r)
		if r.End.Reason == unwind.NotCopied {
			thread.EndDetail = fmt.Sprintf("%#x is %s", r.End.Addr, file.Absence(r.End.Addr))
		}
		s.add(thread, &r)
	}
	if !matched {
		p.warn(fmt.Sprintf("none of its %s matches --thread %s; a core has their IDs, but not their names",
			notes.Count(len(threads), "thread"), options.Thread))
	}
}
