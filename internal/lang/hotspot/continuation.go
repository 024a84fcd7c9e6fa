package hotspot

import (
	"slices"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
)

// A virtual thread runs in a Continuation. When it parks, its frames are frozen into StackChunks in the heap.
// When it runs again only the top few are thawed, and the last of those returns to a stub, the return
// barrier, which thaws more. Under them the carrier has a frame of enterSpecial, which holds a ContinuationEntry.

const (
	continuationClass = "jdk.internal.vm.Continuation"
	stackChunkClass   = "jdk.internal.vm.StackChunk"

	// Where a ContinuationEntry has the one outside it, and its oop.
	entrysParent, entrysContinuation = 1 * word, 2 * word

	maxChunks    = 1 << 10
	maxChunkSize = 64 << 20
	// capturedChunks leaves a capture room for its other ranges.
	capturedChunks = 16
)

// continuations is where their fields are. The VM's tables have none of them, so they come from its classes and its code.
type continuations struct {
	cont                     uint64 // in a VirtualThread
	tail                     uint64 // in a Continuation: its newest chunk
	parent, sp, bottom, base uint64 // in a StackChunk; sp and bottom count words from the base

	entry          uint64 // in a JavaThread; zero until a stack has had the stubs
	entryFrameSize uint64
	// before is the collector's state before the last capture, which the chunks in that are good for.
	before gcState
}

// virtualThreadKlass returns nil if the program has made no virtual thread.
func (v *vm) virtualThreadKlass() *klass {
	addr, ok := v.static(v.layout.klass.threadKlass)
	if !ok || !v.layout.javaThread.vthread.exists() {
		return nil
	}
	return v.subclass(v.subclass(v.klass(addr), "java.lang.BaseVirtualThread"), virtualThreadClass)
}

// openContinuations reports whether v.continuations is known.
func (v *vm) openContinuations() bool {
	if v.continuations != nil {
		return true
	}
	vthread := v.virtualThreadKlass()
	if vthread == nil {
		return false
	}
	continuation, chunk := v.classBeside(vthread, continuationClass), v.classBeside(vthread, stackChunkClass)
	all := true
	offset := func(k *klass, name string) uint64 {
		offset, ok := v.fieldOffset(k, name)
		all = all && ok
		return offset
	}
	c := &continuations{
		cont: offset(vthread, "cont"), tail: offset(continuation, "tail"),
		parent: offset(chunk, "parent"), sp: offset(chunk, "sp"), bottom: offset(chunk, "bottom"),
	}
	if !all {
		return false
	}
	c.base = chunk.instanceSize()
	method, _ := v.findMethod(continuation, "enterSpecial") // without it there is no code
	code, _ := v.layout.method.code.read(v.memory.Reader, method)
	if b := v.readBlob(code); b != nil {
		c.entryFrameSize = b.frameSize
	}
	if c.entryFrameSize > 0 {
		v.continuations = c
	}
	return v.continuations != nil
}

// findEntryField returns where a JavaThread has its ContinuationEntry: the stubs load the stack pointer from there.
func (v *vm) findEntryField(stubs *codeBlob) uint64 {
	const reach = 1024
	sp := v.process.Arch.SP
	loaded := flow.Move{Reg: regs.None}
	// There is padding between the stubs, so each possible start is tried.
	for pc := stubs.codeBegin; pc < min(stubs.codeBegin+reach, stubs.codeEnd); pc += uint64(v.machine.MinLen) {
		inst, _ := v.machine.Decode(v.codeAt(pc), pc) // what is no instruction has no moves
		for _, m := range inst.Moves {
			if m.Op == flow.Load && m.Base == v.machine.thread {
				loaded = m
			}
			if m.Reg == sp && (m == loaded || m == flow.Move{Op: flow.Set, Reg: sp, Base: loaded.Reg}) {
				return uint64(loaded.Offset)
			}
		}
	}
	return 0
}

// mounted returns a thread's ContinuationEntry, or zero, and the Continuation that it has entered.
func (v *vm) mounted(memory remote.Reader, thread uint64) (entry, continuation uint64, ok bool) {
	c := v.continuations
	entry, ok = memory.Follow(thread, c.entry)
	if !ok {
		return 0, 0, false
	}
	if v.heap.badMask == 0 {
		continuation, ok = v.heap.loadRoot(memory, entry+entrysContinuation)
		return entry, continuation, ok
	}
	// An oop in a stack does not show whether ZGC has moved its object.
	handle, hasHandle := v.layout.javaThread.vthread.read(memory, thread)
	vthread, hasThread := v.heap.loadRoot(memory, handle)
	outer, _ := memory.Word(entry + entrysParent)
	if !hasHandle || !hasThread || outer != 0 || v.isCarrier(memory, thread, vthread) {
		return entry, 0, false
	}
	continuation, ok = v.heap.load(memory, vthread+c.cont)
	return entry, continuation, ok
}

// isCarrier reports whether an object may be a thread's own java.lang.Thread.
func (v *vm) isCarrier(memory remote.Reader, thread, vthread uint64) bool {
	handle, hasHandle := v.layout.javaThread.object.read(memory, thread)
	own, hasOwn := memory.Word(handle)
	if !hasHandle || !hasOwn {
		return true
	}
	// One that is out of date is not the one that the thread has just stored.
	addr, ok := v.heap.resolve(memory, own)
	return ok && addr == vthread
}

// A mountedThread is where a VirtualThread was in one state of the collector.
type mountedThread struct {
	addr  uint64
	state gcState
}

// needsMounted reports whether only the heap tells which virtual thread a carrier runs, as before JDK 24.
func (l *javaThreadLayout) needsMounted() bool { return l.vthread.exists() && !l.ownerID.exists() }

func (v *vm) mountedThread(memory remote.Reader, thread uint64) mountedThread {
	handle, _ := v.layout.javaThread.vthread.read(memory, thread) // no oop is at zero
	addr, _ := memory.Word(handle)
	return mountedThread{addr, v.heap.state(memory)}
}

// copyChunks adds the frozen frames of a mounted virtual thread to its carrier's capture.
func (v *vm) copyChunks(copier *remote.Copier, thread uint64) {
	if _, continuation, ok := v.mounted(copier.Reader, thread); ok {
		v.eachChunk(copier.Reader, continuation, capturedChunks, func(chunk stackChunk) bool {
			_, ok := copier.Bytes(chunk.sp-2*word, chunk.bottom-chunk.sp+2*word)
			return ok
		})
		v.heap.state(copier.Reader)
	}
}

// continuationFrame steps from the stubs that thaw, to the carrier's frames.
func (w *walk) continuationFrame(f *frame) bool {
	v := w.vm
	if !v.openContinuations() {
		return false
	}
	c := v.continuations
	if c.entry == 0 {
		c.entry = v.findEntryField(f.blob)
		w.again = c.entry != 0 // this capture has no chunks
	}
	if w.thread == nil || c.entry == 0 {
		w.again = w.thread == nil
		return false
	}
	entry, continuation, ok := v.mounted(w.stack, w.thread.addr)
	if entry < f.sp || !w.thread.stackHolds(entry) {
		return false
	}
	// Otherwise it is in the middle of a thaw, and the frames are neither here nor there.
	if atBarrier := w.callee.blob != nil; atBarrier && (!ok || !w.findFrozen(continuation)) {
		return false
	}
	senderSP := entry + c.entryFrameSize
	return w.leaveByRecord(f, w.stack.Word, senderSP-2*word, senderSP) && w.calledByJava()
}

// findFrozen reads the frames that a mounted virtual thread has yet to thaw.
func (w *walk) findFrozen(continuation uint64) bool {
	v := w.vm
	state := v.heap.state(w.stack)
	if state.active || v.process.PID != 0 && state != v.continuations.before {
		return false
	}
	frames, whole := v.frozenFrames(w.stack, continuation)
	// A thread that has just frozen the rest has those frames twice.
	first := slices.IndexFunc(frames, func(f frame) bool { return f.site != nil })
	if !whole || frames[first].site == w.yielding {
		return false
	}
	w.frozen = frames
	return true
}

// noteYielding finds the frame that would be the first in a chunk, if the thread were freezing its frames now.
func (w *walk) noteYielding(f *frame) {
	if w.pastTop || f.site == nil || f.isIn(continuationClass+".doYield") {
		return
	}
	w.pastTop = true
	// Since JDK 24 a thread also freezes in the VM, when it has to wait for a monitor.
	if w.callee.isIn(continuationClass+".doYield") || w.anchor.sp != 0 || f.blob != nil && f.blob.kind == nativeWrapper {
		w.yielding = f.site
	}
}
