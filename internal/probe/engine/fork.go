package engine

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A fork copies memory some time before we hear of the child. So the child may have
// changes that its parent has lost since, to a dlclose or to our own disarming.

// A withdrawal is a change or a raised semaphore that a space once had.
type withdrawal struct {
	image     image
	addr      uint64
	semaphore bool
}

// withdraw forgets the changes to some images, except for the sake of a fork under way.
func (s *space) withdraw(from func(image) bool) {
	if s.withdrawn == nil || len(s.withdrawn) > 2*mostSites {
		s.withdrawn = map[withdrawal]change{}
	}
	for addr, p := range s.changes {
		if from(p.image) {
			s.withdrawn[withdrawal{p.image, addr, false}] = p
			delete(s.changes, addr)
		}
	}
	for addr, i := range s.counters {
		if from(i) {
			s.withdrawn[withdrawal{i, addr, true}] = change{}
			delete(s.counters, addr)
		}
	}
}

// forked returns the space of a child, which has a copy of every change.
func (s *space) forked(pid int) (*space, error) {
	child := *s
	child.process, child.memory, child.symbols, child.withdrawn, child.tasks = nil, nil, nil, nil, 0
	child.images, child.changes, child.counters, child.spare = slices.Clone(s.images), maps.Clone(s.changes), maps.Clone(s.counters), maps.Clone(s.spare)
	child.origins = maps.Clone(s.origins)
	child.sites = make(map[uint64]*site, len(s.sites))
	for addr, site := range s.sites {
		child.sites[addr] = site.clone()
	}
	child.patched, child.byID, child.threads = maps.Clone(s.patched), slices.Clip(s.byID), threads{}
	child.returns, child.repeats, child.parked = returns{seen: maps.Clone(s.seen)}, nil, nil
	err := child.open(pid)
	child.patcher = nil
	if err == nil && s.patcher != nil {
		child.patcher = s.patcher.Forked(child.forPatching())
	}
	if err == nil && len(s.withdrawn) > 0 {
		child.undoWithdrawn(s.withdrawn)
	}
	return &child, err
}

// undoWithdrawn takes out those of its parent's withdrawn changes that a child has.
func (s *space) undoWithdrawn(withdrawn map[withdrawal]change) {
	present, _ := s.remap()
	for w, p := range withdrawn {
		_, patched := s.changes[w.addr]
		_, raised := s.counters[w.addr]
		switch {
		case patched || raised || !slices.Contains(present, w.image): // loaded again, or unloaded before the fork
		case w.semaphore:
			_ = s.count(w.addr, -1)
		default:
			s.restore(w.addr, p)
		}
	}
}

// A forkKind is what a system call makes.
type forkKind int

const (
	noChild forkKind = iota
	childInCopy
	childInSameMemory
)

// forkKind looks at the call that a task is stopped or asleep in.
func (t *task) forkKind() forkKind {
	call, inCall := t.currentCall()
	if !inCall {
		return noChild
	}
	var flags uint64
	switch s := t.space(); syscalls.Name(s.arch, call.Number) {
	case "fork":
	case "vfork":
		flags = unix.CLONE_VM
	case "clone":
		flags = call.Args[0]
	case "clone3":
		flags, _ = s.load(call.Args[0], 8)
	default:
		return noChild
	}
	if flags&unix.CLONE_VM != 0 {
		return childInSameMemory
	}
	return childInCopy
}

// currentCall needs the task to be stopped if the kernel does not show a sleeping thread's call.
func (t *task) currentCall() (call syscalls.Call, ok bool) {
	if !kernel.HasSyscallFile() {
		var r tracee.Registers
		ok = r.Read(t.TID) == nil && r.Call.Number != syscalls.None
		return r.Call, ok
	}
	text, _ := os.ReadFile(procfs.Path(t.TID) + "/syscall")
	at, ok := procfs.ParseSyscall(text)
	return syscalls.Call{Number: at.Number, Args: at.Args}, ok
}

// copyingChanges reports whether a task is in a fork whose child may get what we have withdrawn.
func (t *task) copyingChanges() bool {
	return len(t.space().withdrawn) > 0 && t.forkKind() == childInCopy
}
