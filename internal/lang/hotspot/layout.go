package hotspot

import "fmt"

const (
	word = 8

	oldestJDK, newestJDK = 8, 25
)

// A layout is all that we know of one libjvm.so. It holds nothing of a process.
type layout struct {
	jdk   int
	flags map[string]field

	codeCache     codeCacheLayout
	codeBlob      codeBlobLayout
	nmethod       nmethodLayout
	interpreter   interpreterLayout
	method        methodLayout
	klass         klassLayout
	heap          heapLayout
	space         spaceLayout
	javaThread    javaThreadLayout
	objectMonitor objectMonitorLayout
	perfMemory    perfMemoryLayout
}

// readLayout needs a VM that has started. It gives the flags even if it fails.
func readLayout(v *vmStructs) (*layout, error) {
	l := &layout{jdk: readVersion(v), flags: v.flags()}
	if v.err == nil && (l.jdk < oldestJDK || l.jdk > newestJDK) {
		return l, fmt.Errorf("it is JDK %d, and fpstack knows %d to %d", l.jdk, oldestJDK, newestJDK)
	}
	l.codeCache.read(v)
	l.codeBlob.read(v)
	l.nmethod.read(v)
	l.interpreter.read(v)
	l.method.read(v)
	l.klass.read(v)
	l.heap.read(v)
	l.space.read(v)
	l.javaThread.read(v)
	l.objectMonitor.read(v, l.jdk)
	l.perfMemory.read(v)
	return l, v.err
}

func readVersion(v *vmStructs) int {
	major, _ := v.field("Abstract_VM_Version::_vm_major_version").read(v.memory, v.libjvm.Bias) // zero is no JDK that we know
	if !v.optional("Abstract_VM_Version::_vm_security_version").exists() {
		// Before JDK 9 the VM had numbers of its own, and that of JDK 8 was 25.
		return int(major) - 25 + 8
	}
	return int(major)
}
