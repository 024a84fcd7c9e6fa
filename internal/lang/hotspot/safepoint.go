package hotspot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
)

// noteSafepoint says whether the VM has stopped its Java threads, or is trying to. Its tables
// tell only of a collection; the rest shows in the stack of the VM thread, if libjvm has its symbols.
func (d *dump) noteSafepoint() {
	operation, arriving := "", false
	for i := range d.Threads {
		t := &d.Threads[i]
		for j := 1; j < len(t.Frames); j++ {
			switch t.Frames[j].Label() {
			case "SafepointSynchronize::begin", "SafepointSynchronize::synchronize_threads":
				arriving = true
			case "VM_Operation::evaluate":
				operation = operationIn(t.Frames[j-1].Label())
			}
		}
	}
	late := d.lateThreads()
	switch {
	case d.vm.heap.collecting || isCollection(operation):
		d.Notes = append(d.Notes, "the JVM is collecting garbage, and its Java threads are stopped until that ends")
	case operation != "":
		d.Notes = append(d.Notes, "the JVM is at a safepoint for "+operation+", and its Java threads are stopped until that ends")
	case arriving && len(late) > 0:
		d.Notes = append(d.Notes, "the JVM is stopping its Java threads for a safepoint, and waits for "+strings.Join(late, ", "))
	}
}

// operationIn names the operation of a function such as VM_HeapDumper::doit, if it needs a safepoint.
func operationIn(function string) string {
	class, _, _ := strings.Cut(function, "::")
	name, ok := strings.CutPrefix(class, "VM_")
	if !ok || strings.HasPrefix(name, "Handshake") {
		return ""
	}
	return name
}

func isCollection(operation string) bool {
	return slices.ContainsFunc([]string{"Collect", "GCFailedAllocation", "SystemGC", "G1Pause"}, func(part string) bool {
		return strings.Contains(operation, part)
	})
}

// lateThreads names those that were neither blocked nor in native code, and still are not.
func (d *dump) lateThreads() (names []string) {
	const most = 4
	l := &d.vm.layout.javaThread
	runs := func(t javaThread, ok bool) bool { return ok && (t.state == l.inJava || t.state == l.inVM) }
	for i := range d.Threads {
		t := &d.Threads[i]
		captured, ok := d.captured[t.TID]
		if !runs(captured, ok) || !runs(d.vm.currentThread(&captured)) {
			continue
		}
		if len(names) == most {
			return append(names, "and others")
		}
		names = append(names, threadTitle(t))
	}
	return names
}

func threadTitle(t *snapshot.Thread) string {
	if t.RuntimeName == "" {
		return fmt.Sprintf("thread %d", t.TID)
	}
	return fmt.Sprintf("thread %d (%s)", t.TID, t.RuntimeName)
}
