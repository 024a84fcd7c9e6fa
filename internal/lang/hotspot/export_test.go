package hotspot

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

// VersionAddress returns where a JVM has its JDK's number.
func VersionAddress(p *lang.Process) uint64 {
	libjvm := Detect(p).(*runtime).libjvm
	return libjvm.Bias + readVMStructs(remote.New(p.Memory, p.Arch), libjvm).field("Abstract_VM_Version::_vm_major_version").offset
}

// HideScans makes a JVM look like one that has no performance counters and no symbol table.
func HideScans(of lang.Runtime) {
	if r := of.(*runtime); r.started() {
		r.vm.counters.searchedIn = 1 << 32
	}
}

var SynchronizerName = synchronizerName

// StepThroughHeap returns the classes of a quiet JVM's objects, and whether their sizes add up to each range's.
func StepThroughHeap(p *lang.Process) (classes map[string]bool, exact bool) {
	r := Detect(p).(*runtime)
	r.started()
	h := &r.vm.heap
	ranges, exact := h.filled()
	classes = map[string]bool{}
	for _, rest := range ranges {
		for exact && rest.Start < rest.End {
			var size uint64
			size, exact = h.sizeAt(r.vm.memory.Reader, rest.Start)
			if o, ok := h.object(rest.Start, exact); ok {
				classes[o.klass.name] = true
			}
			rest.Start += size
		}
		exact = exact && rest.Start == rest.End
	}
	return classes, exact
}
