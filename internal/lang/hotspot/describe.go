package hotspot

import (
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/vmem"
)

// A dump is a JVM that is being described, a moment after its threads were captured.
type dump struct {
	vm *vm
	*snapshot.Process
	captured map[int]javaThread // by TID
	standing []standstill       // those that have Java frames, but are not in Java code

	blockers map[int]blocker // of some of the parked threads, by TID

	byAddress, byOwnerID map[uint64]*javaThread
	byThreadID           map[uint64]*javaThread // nil until it is needed
	virtual              virtualThreads
	walk                 walk
	stack                *remote.Captured // reads stackCopy, and beyond that the thread's own
	stackCopy            vmem.Snapshot
}

// Describe implements [lang.Runtime].
func (r *runtime) Describe(p *snapshot.Process) {
	if !r.started() {
		r.warnIfUnread()
		return
	}
	v := r.vm
	v.refreshThreads(0)
	d := &dump{vm: v, Process: p, captured: r.threads, byAddress: map[uint64]*javaThread{}, byOwnerID: map[uint64]*javaThread{}}
	d.stack = remote.NewCaptured(v.memory.Reader)
	d.stack.Frozen = &d.stackCopy
	for i := range v.threads.all {
		t := &v.threads.all[i]
		d.byAddress[t.addr], d.byOwnerID[t.ownerID] = t, t
	}
	d.virtual.open(v)
	const batch = 64
	for i := range p.Threads {
		t := &p.Threads[i]
		if i%batch == 0 {
			d.blockers, _ = atOnce(&v.heap, func() (map[int]blocker, bool) { return d.parkBlockers(p.Threads[i:min(i+batch, len(p.Threads))]), true })
		}
		calls := javaCalls(t.Frames)
		if captured, ok := d.captured[t.TID]; ok {
			d.describeThread(t, &captured, calls)
		}
		t.System = t.System || isSystem(t, calls) && !d.crashed(t)
	}
	d.addSynchronizers(d.standing)
	d.addVirtualThreads()
	d.noteSafepoint()
	const leftOut = "some of Java's names for threads, classes and owners of locks, and parked virtual threads"
	switch {
	case v.heap.keptMoving:
		r.process.Warn(leftOut + " are left out, since objects move during a collection")
	case v.heap.stalePointer:
		r.process.Warn(leftOut + " are left out where ZGC may have moved their objects")
	}
}

func (d *dump) crashed(t *snapshot.Thread) bool { return d.Signal != nil && d.Signal.TID == t.TID }

func (d *dump) node(t *javaThread) (snapshot.Node, bool) {
	if t == nil {
		return snapshot.Node{}, false
	}
	tid, ok := d.vm.tids[t.localID]
	return snapshot.ThreadNode(tid), ok
}

func (d *dump) describeThread(t *snapshot.Thread, captured *javaThread, calls []*stack.Frame) {
	v := d.vm
	if t.RuntimeName == "" { // there may have been a collection just then
		t.RuntimeName, _ = inDump(&v.heap, func() (string, bool) { return v.threadName(captured) })
	}
	if len(calls) == 0 {
		return
	}
	s := standstill{d, t, captured, calls}
	t.RuntimeState, t.Wait = s.explain()
	if t.Wait != nil && !v.process.Plumbing && !d.crashed(t) { // the wait says all that the native frames would
		t.Frames = t.Frames[slices.IndexFunc(t.Frames, func(f stack.Frame) bool { return f.Lang == stack.Java }):]
	}
	if captured.anchor.sp != 0 {
		d.standing = append(d.standing, s)
	}
	// ZGC does not keep the oops of a stack up to date.
	if captured.hasLocks && v.heap.badMask == 0 {
		t.Holds, _ = inDump(&v.heap, s.heldMonitors)
	}
}

func javaCalls(frames []stack.Frame) []*stack.Frame {
	calls := make([]*stack.Frame, 0, len(frames))
	for i := range frames {
		if f := &frames[i]; f.Lang == stack.Java && f.Function != continuationClass+".enterSpecial" {
			calls = append(calls, f)
		}
	}
	return calls
}

// systemLoops are what the JDK's own Java threads run.
var systemLoops = []string{
	"java.lang.ref.Reference$ReferenceHandler.run", "java.lang.ref.Finalizer$FinalizerThread.run",
	"jdk.internal.ref.CleanerImpl.run", "java.lang.VirtualThread.unblockVirtualThreads",
}

// isSystem reports whether a thread is the JVM's own, and runs nothing of the program's.
func isSystem(t *snapshot.Thread, calls []*stack.Frame) bool {
	if len(calls) > 0 {
		return t.RuntimeState != blockedState && slices.ContainsFunc(calls, func(f *stack.Frame) bool { return slices.Contains(systemLoops, f.Function) }) &&
			!slices.ContainsFunc(calls, func(f *stack.Frame) bool { return !f.IsLibrary() })
	}
	if !t.Whole() {
		return false
	}
	in := func(f *stack.Frame, prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path.Base(f.Module), prefix) })
	}
	startedByProgram := false
	for _, f := range slices.Backward(t.Frames) {
		switch {
		case in(&f, "libjli.so"): // the launcher, which waits for the main thread
			return true
		case in(&f, "libjvm.so"):
			return !startedByProgram
		case !in(&f, "libc.so", "libc-", "libpthread", "ld-musl"):
			startedByProgram = true
		}
	}
	return false
}
