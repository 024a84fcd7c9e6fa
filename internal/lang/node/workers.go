package node

import (
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/remote"
)

// The thread of a Worker is started with the Worker as its argument. glibc keeps that after the
// start routine in the thread's descriptor, which also holds the list that the kernel has the address of.

const (
	workerTable    = "_ZTVN4node6worker6WorkerE" // its table of virtual functions
	descriptorSize = 2304
	workerSize     = 1024
)

// ThreadName implements [lang.Runtime].
func (r *runtime) ThreadName(tid int) string {
	if r.process.PID == 0 || tid == r.process.PID {
		return ""
	}
	var list, size uintptr
	_, _, errno := unix.Syscall(unix.SYS_GET_ROBUST_LIST, uintptr(tid), uintptr(unsafe.Pointer(&list)), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return ""
	}
	return r.workerName(uint64(list))
}

// workerName returns "" unless the thread whose descriptor is at or just before an address is a Worker's.
func (r *runtime) workerName(descriptor uint64) string {
	image, memory := r.builtins.image, r.heap.now
	table, ok := image.Exported(workerTable)
	if !ok {
		return ""
	}
	fields := remote.Struct{Data: memory.Prefix(descriptor, descriptorSize), Arch: r.process.Arch}
	for at := uint64(word); at+word <= uint64(len(fields.Data)); at += word {
		if routine := fields.Word(at - word); routine < image.Start || routine >= image.End {
			continue
		}
		if worker, ok := memory.Struct(fields.Word(at), workerSize); ok && worker.Word(0) == image.Bias+table.Addr+2*word {
			return r.nameOf(worker, descriptor)
		}
	}
	return ""
}

// nameOf finds a Worker's threadId, the base of its stack, and the std::string of its name, which come in a row.
func (r *runtime) nameOf(worker remote.Struct, descriptor uint64) string {
	const maxBelow = 64 << 10 // how far the descriptor is from the top of the stack's own part
	const maxStack, maxID = 1 << 30, 1 << 24
	for at := uint64(0); at+4*word <= workerSize; at += word {
		id, base, text, length := worker.Word(at), worker.Word(at+word), worker.Word(at+2*word), worker.Word(at+3*word)
		if id == 0 || id > maxID || descriptor-base > maxStack || descriptor-base < maxBelow || text == 0 {
			continue
		}
		name, ok := r.heap.now.Bytes(text, min(length, maxName+1))
		if !ok || len(name) == 0 || string(name) == "WorkerThread" { // the default from Node 24
			return "worker " + strconv.FormatUint(id, 10)
		}
		return printable.Cut(string(name), maxName)
	}
	return ""
}
