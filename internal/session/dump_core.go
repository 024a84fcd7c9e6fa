package session

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/core"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// DumpCore reads every thread of a core file.
func DumpCore(path string, options Options) (dump *stack.Dump, err error) {
	// The core is mapped, and the program's next crash may be overwriting it.
	if fault := elfview.Guard(func() { dump, err = dumpCore(path, options) }); fault != nil {
		return nil, fmt.Errorf("%s: %w; try again, on a copy", path, fault)
	}
	return dump, err
}

func dumpCore(path string, options Options) (*stack.Dump, error) {
	file, err := core.Open(path, core.Options{Exe: options.Symbols.Exe, Sysroot: options.Symbols.Sysroot})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	s := newSession(options)
	defer s.close()
	d := newDumped(s.openCore(file), stack.Process{
		PID: file.PID, Parent: file.Parent, Name: file.Name, Exe: file.Exe, Core: path, Warnings: file.Warnings,
	})
	if file.Signal != 0 {
		d.crash = &crash{tid: file.Threads[0].TID, siginfo: file.SignalInfo}
	}
	d.partial = file.Partial
	d.addCoreThreads(file)
	d.finish()
	return conclude([]*dumped{d}), nil
}

func (s *session) openCore(file *core.File) *program {
	// Files are checked against the core alone, and only those that pass fill its gaps.
	space := s.modules.NewSpace(symbols.Target{Arch: file.Arch, Memory: file, Entry: file.Entry}, file.Map)
	memory := file.Memory(func(addr uint64) []byte {
		if image := space.Find(addr); image != nil {
			return image.Bytes(addr - image.Bias)
		}
		return nil
	})
	// A core has the IDs of the process's own PID namespace.
	return s.newProgram(0, space, memory, func(tid int) int { return tid })
}

func (d *dumped) addCoreThreads(file *core.File) {
	var threads []*core.Thread
	for i := range file.Threads {
		threads = append(threads, &file.Threads[i])
	}
	// As in a live process: the main thread, then the others, even if their IDs have wrapped around.
	slices.SortStableFunc(threads, func(a, b *core.Thread) int { return cmp.Compare(uint(a.TID-file.PID), uint(b.TID-file.PID)) })
	matched := false
	for _, t := range threads {
		plain := stack.Thread{TID: t.TID, State: procfs.StateName('R')}
		if t.TID == file.PID { // a core has no other thread's name
			plain.Name = file.Name
		}
		if wanted(d.Thread, t.TID, plain.Name) {
			matched = true
		} else if d.crash == nil || d.crash.tid != t.TID { // the cause of a crash comes from its thread
			continue
		}
		r := reading{regs: t.Regs, stack: file, float: t.Vectors}
		if r.syscall, r.args = file.Syscall(t, d.Memory); r.syscall != syscalls.None {
			plain.State = procfs.StateName('S')
		}
		d.unwind(t.TID, &r)
		d.add(plain, &r)
		if r.end.Reason == unwind.NotCopied {
			d.result.Threads[len(d.result.Threads)-1].EndDetail = fmt.Sprintf("%#x is %s", r.end.Addr, file.Absence(r.end.Addr))
		}
	}
	if !matched {
		d.warn(fmt.Sprintf("none of its %s matches --thread %s; a core has their IDs, but not their names", count(len(threads), "thread"), d.Thread))
	}
}
