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
		r.vm.counters.scans = nil
	}
}
