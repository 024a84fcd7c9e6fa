package tracee

import (
	"unsafe"

	"github.com/fpstack/fpstack/regs"
)

// ThreadPointer returns the thread's, or zero. On i386 that is no register, but the base of a segment.
func (r *Registers) ThreadPointer() uint64 {
	const getThreadArea, firstEntry = 25, 12
	if r.Arch != regs.I386 {
		pointer, _ := r.Get(regs.ThreadPointer)
		return pointer
	}
	var segment struct{ entry, base, limit, flags uint32 }
	_ = requestInto(getThreadArea, r.tid, firstEntry, unsafe.Pointer(&segment))
	return uint64(segment.base)
}
