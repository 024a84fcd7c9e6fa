package hotspot

import (
	"errors"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/symbols"
)

// A vm is a JVM that has started, and what we have learnt of it so far.
type vm struct {
	layout  *layout
	machine *machine
	libjvm  *symbols.Image
	process *lang.Process
	// memory keeps what it has read until expire; now reads afresh each time.
	memory *remote.Cache
	now    remote.Reader
	second *remote.Cache  // for fresh
	late   *countedMemory // what memory reads
	epoch  uint64         // counts the calls of expire

	codeHeaps          []codeHeap
	callStubReturn     uint64 // where Java returns to the C++ that called it
	debugNonSafepoints bool
	heap               heap
	threads            threadList
	tids               lang.Cache[int, int] // by the IDs in the process's own namespace
	// mountedAtCapture is the Thread object that each carrier ran, by local ID, in a JDK that keeps no ID of it.
	mountedAtCapture lang.Cache[int, mountedThread]
	continuations    *continuations // nil until a stack has had one

	counters counters

	blobs     lang.Cache[uint64, *codeBlob] // by their own addresses, and by those within them
	blobBytes int                           // that they hold
	methods   lang.Cache[uint64, *method]
	klasses   lang.Cache[uint64, *klass]
	sites     lang.Cache[string, *lang.Site]
	searching lang.Allowance
}

func newVM(p *lang.Process, libjvm *symbols.Image, l *layout) (*vm, error) {
	late := &countedMemory{ReaderAt: p.Memory}
	v := &vm{
		layout: l, machine: machineFor(p.Arch, l.jdk), libjvm: libjvm, process: p, epoch: 1,
		late: late, memory: remote.NewCache(late, p.Arch), second: remote.NewCache(p.Memory, p.Arch), now: remote.New(p.Memory, p.Arch),
		searching: lang.Allowance{Warn: p.Warn},
	}
	var hasCode, hasStub bool
	v.codeHeaps, hasCode = v.readCodeHeaps()
	v.callStubReturn, hasStub = v.static(l.interpreter.callStubReturn)
	if !hasCode || !hasStub || !v.heap.open(v) {
		return nil, errors.New("its code cache or its heap cannot be read")
	}
	unloads, ok := v.findUnloads()
	if !ok {
		return nil, errors.New("it has Shenandoah, -XX:-UsePerfData and no symbol table, so nothing shows when it unloads a class")
	}
	v.counters, v.debugNonSafepoints = counters{unloads: unloads, era: 1}, v.flag("DebugNonSafepoints")
	return v, nil
}

func (v *vm) static(f field) (uint64, bool) { return f.read(v.now, v.libjvm.Bias) }

// flag reports whether the VM has a boolean -XX option, and has it on.
func (v *vm) flag(name string) bool {
	value, ok := v.static(v.layout.flags[name])
	return ok && value != 0
}

// fresh returns a reader that has kept nothing.
func (v *vm) fresh() remote.Reader {
	v.second.Expire()
	return v.second.Reader
}

// expire makes the next reads see memory as it is then, and has each blob and method checked again.
// That is for naming frames. To compare with frames that have their names, memory.Expire will do.
func (v *vm) expire() {
	v.memory.Expire()
	v.epoch++
	v.counters.trusted = 0
}
