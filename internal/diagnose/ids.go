package diagnose

import (
	"slices"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
)

// threadIDs finds threads by the numbers that the target knows them by. Locks hold
// those, and in a PID namespace they are not the ones that we see.
type threadIDs struct {
	depth     int    // of the target's PID namespace below ours
	namespace string // its name, if depth is not zero
	localID   int    // of the process
	byLocal   map[int]int
	unread    []int // threads whose own number has not been looked up yet
}

func (t *target) threadIDs() *threadIDs {
	if t.ids != nil {
		return t.ids
	}
	t.ids = &threadIDs{localID: t.PID, byLocal: map[int]int{}}
	if pids := procfs.Status(t.file("status")).Ints("NStgid"); len(pids) > 1 {
		t.ids.depth, t.ids.localID = len(pids)-1, pids[len(pids)-1]
		t.ids.namespace, _ = t.proc.Link("ns/pid")
	}
	if t.proc == nil {
		for i := range t.Threads {
			t.ids.unread = append(t.ids.unread, t.Threads[i].TID)
		}
	} else if tasks, err := procfs.OpenDir(t.proc.Path + "/task"); err == nil {
		defer tasks.Close()
		t.ids.unread, _ = tasks.IDs()
	}
	// A main thread that has exited stays listed until the others have.
	if leader, err := procfs.ParseStat(t.threadFile(t.PID, "stat")); err == nil && leader.Dead() {
		t.ids.unread = slices.DeleteFunc(t.ids.unread, func(tid int) bool { return tid == t.PID })
	}
	return t.ids
}

// thread returns our number for the living thread that the target calls local, or 0.
func (t *target) thread(local int) int {
	ids := t.threadIDs()
	for ; ids.byLocal[local] == 0 && len(ids.unread) > 0; ids.unread = ids.unread[1:] {
		ids.byLocal[ids.local(ids.unread[0])] = ids.unread[0]
	}
	return ids.byLocal[local]
}

// local returns the target's number for a thread or process, or -1.
func (ids *threadIDs) local(id int) int {
	if ids.depth == 0 {
		return id
	}
	status, _ := procfs.ReadStatus(id)
	if numbers := status.Ints("NSpid"); len(numbers) > ids.depth {
		return numbers[ids.depth]
	}
	return -1
}

// absence says why no thread has the number that is in a lock in private memory, or "" if that is not certain.
func (t *target) absence(local int) string {
	older := local < t.threadIDs().localID
	switch {
	case t.Live() && t.proc == nil, !t.Live() && (t.Partial || !t.coreHasLocalIDs()):
		return ""
	case !t.Live() && older:
		return stack.Forked
	case t.forked() && (older || t.elsewhere(local) != 0):
		return stack.Forked
	}
	return stack.Exited
}

// elsewhere returns our number for the thread of another process that the target calls local, or 0.
// In a PID namespace, it knows only the processes of the dump.
func (t *target) elsewhere(local int) int {
	if t.proc == nil {
		return 0
	}
	if t.threadIDs().depth == 0 {
		if stat, err := procfs.ReadStat(local); err != nil || stat.Dead() || local == t.PID {
			return 0
		}
		return local
	}
	for _, peer := range t.peers {
		if peer.proc != nil && t.threadIDs().namespace == peer.threadIDs().namespace && peer.thread(local) != 0 {
			return peer.thread(local)
		}
	}
	return 0
}

// forked reports whether the process still runs the memory that fork gave it.
func (t *target) forked() bool {
	stat, _ := procfs.ParseStat(t.threadFile(t.PID, "stat"))
	return stat.Forked
}

// coreHasLocalIDs reports whether a core numbers its threads as the process did, which
// one that gcore wrote from outside a container does not. libc keeps each thread's
// number beside its thread pointer.
func (t *target) coreHasLocalIDs() bool {
	const reach = 2560 // the size of glibc's struct pthread, rounded up
	if len(t.Threads) == 0 {
		return false
	}
	tid := t.Threads[0].TID
	set := registers(&t.Threads[0])
	if set == nil {
		return false
	}
	register := regs.ThreadPointer
	if t.arch == regs.Loong64 {
		register, _ = t.arch.Register("r2")
	}
	pointer, known := set.Get(register)
	if t.arch != regs.AMD64 {
		pointer -= reach // there the structure lies below the pointer
	}
	const chunk = 128 // small, since the mapping may end anywhere
	for at := uint64(0); known && at < reach; at += chunk {
		if slices.Contains(t.ints(pointer+at, chunk/4), uint32(tid)) {
			return true
		}
	}
	return false
}

// registers returns those of a thread's innermost frame, or nil if it was not read.
func registers(thread *snapshot.Thread) *regs.Set {
	if thread.Regs.Arch == nil {
		return nil
	}
	return &thread.Regs
}
