// Package hotspot reads a HotSpot JVM, from JDK 8 to 25, with no flag, agent or safepoint.
//
// libjvm.so exports tables that give the offsets of its own structures' fields (vmstructs.go).
// Each file here reads one structure through them, under the name that the VM has for it.
//
// # Stacks
//
// Java frames lie on the thread's ordinary stack, among native ones. All their code is in the code cache,
// as CodeBlobs. An interpreted frame has a frame pointer, with its Method and its bytecode just below.
// A compiled method, an nmethod, keeps no frame pointer, but its frame has a fixed size, and a PcDesc
// at each call lists the methods that are inlined there. Those rules hold for a frame that is in a call.
// The innermost frame may be anywhere: half made, half gone, or in a stub with no frame at all. From
// there we run the code ahead, on a copy of the registers, to a place where they do hold (lookahead.go).
//
// A thread that leaves Java code notes its last frame in a JavaFrameAnchor, which gives the frame
// pointer that a blocked thread does not show. A virtual thread may have its older frames in the heap.
//
// # What is read late
//
// A capture holds the stack, the JavaThread, the code at the pc, a virtual thread's frozen frames, and some
// of the VM's counters. The rest is read when the thread has moved on, and the counters prove that it is still
// what it was (history.go). If they do not, the thread is captured again, and in the end its Java frames are unknown.
//
// # The heap
//
// Threads' names, the classes of locks and parked virtual threads are in objects, which a collector moves.
// Each chain of reads lies between two looks at the collector's state, and counts only if those agree (heap.go).
package hotspot

import (
	"bytes"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// capturedCode is how many bytes at the pc show that the code there is still the same.
const capturedCode = 64

type runtime struct {
	lang.Base
	process *lang.Process
	libjvm  *symbols.Image
	vm      *vm // nil until it has started
	startup

	copier   *remote.Copier
	captured *remote.Captured // reads the capture alone
	next     uint64           // the JavaThread of the coming capture, or zero
	unwinding

	// threads is each one's JavaThread at its last capture, and names its last known name.
	threads      lang.Cache[int, javaThread]
	names        lang.Cache[int, string]
	firstNames   map[int]string // by local ID
	firstNamesAt time.Time
}

// Detect implements [lang.Detector].
func Detect(p *lang.Process) lang.Runtime {
	for _, m := range p.Space.Map() {
		if m.Perm&vmem.Exec == 0 || !strings.HasSuffix(strings.TrimSuffix(m.Path, " (deleted)"), "/libjvm.so") {
			continue
		}
		if image := p.Space.Find(m.Start); image != nil {
			return &runtime{
				process: p, libjvm: image, copier: remote.NewCopier(p.Memory, p.Arch),
				captured: remote.NewCaptured(remote.New(bytes.NewReader(nil), p.Arch)),
			}
		}
	}
	return nil
}

// Prepare implements [lang.Runtime].
func (r *runtime) Prepare(tid int) {
	r.next = 0
	if !r.started() {
		return
	}
	r.vm.searchForScans()
	if listed := r.vm.listedThread(tid); listed != nil {
		r.next = listed.addr
	}
	if c := r.vm.continuations; c != nil {
		c.before = r.vm.heap.state(r.vm.now)
	}
}

// Capture implements [lang.Runtime].
func (r *runtime) Capture(_ int, registers *regs.Set, into *vmem.Snapshot) {
	v, memory := r.vm, r.process.Memory
	if v == nil {
		return
	}
	v.counters.captures++
	into.Copy(memory, v.counters.unloads, 4)
	for _, addr := range v.counters.scans {
		into.Copy(memory, addr, 4)
	}
	if v.codeHeapOf(registers.PC()) != nil {
		into.Copy(memory, registers.PC(), capturedCode)
	}
	if r.next == 0 {
		return
	}
	into.Copy(memory, r.next, int(v.layout.javaThread.size))
	r.copier.Into = into
	if v.layout.javaThread.needsMounted() {
		v.mountedThread(r.copier.Reader, r.next)
	}
	if c := v.continuations; c != nil && c.entry != 0 {
		v.copyChunks(r.copier, r.next)
	}
}

// Stepper implements [lang.Runtime].
func (r *runtime) Stepper() unwind.Stepper { return r }
