package unwind

import (
	"bytes"
	"encoding/binary"
)

// From version 2.41, glibc makes nearly every call that blocks in one routine, which on arm64 never saves
// the link register. A read without a stop lacks that register. But the routine is private to the
// library and is only called directly, so if there is just one call to it, that is where it returns.

// cancellableCall is __syscall_cancel_arch up to its system call: ldr w0, [x0]; tbnz w0, #3; seven moves; svc.
const cancellableCall = "\x00\x00\x40\xb9\x40\x01\x18\x37\xe8\x03\x01\xaa\xe0\x03\x02\xaa\xe1\x03\x03\xaa" +
	"\xe2\x03\x04\xaa\xe3\x03\x05\xaa\xe4\x03\x06\xaa\xe5\x03\x07\xaa\x01\x00\x00\xd4"

// supplyLink gives the link register its value, if it is unknown and the site allows only one.
func (w *Walker) supplyLink(s *site) {
	if _, known := w.regs.Get(w.arch.Link); known {
		return
	}
	var link uint64
	guard(func() { link = s.module.returnOfCancellable(s.pc - s.image.Bias) })
	if link != 0 {
		w.regs.Put(w.arch.Link, s.image.Bias+link)
	}
}

// endsCancellable reports whether vaddr lies just after the routine's system call.
func (m *module) endsCancellable(vaddr uint64) bool {
	return bytes.HasPrefix(m.Bytes(vaddr-uint64(len(cancellableCall))), []byte(cancellableCall))
}

// returnOfCancellable returns where the routine that holds vaddr returns to, or zero if that is open.
func (m *module) returnOfCancellable(vaddr uint64) uint64 {
	if m.cancellable.at != vaddr {
		m.cancellable.at, m.cancellable.link = vaddr, 0
		if fde, ok := m.findFDE(vaddr); ok {
			m.cancellable.link = m.afterSoleCall(fde.Start)
		}
	}
	return m.cancellable.link
}

// afterSoleCall returns the address after the only branch to an arm64 function, if that is a call; else zero.
func (m *module) afterSoleCall(function uint64) (after uint64) {
	const branch, links = 0x14000000, 0x80000000 // b, and the bit that makes it bl
	text, start := m.Section(".text")
	for at := 0; at+4 <= len(text); at += 4 {
		op, pc := binary.LittleEndian.Uint32(text[at:]), start+uint64(at)
		if op&0x7c000000 != branch || pc+uint64(int32(op<<6)>>4) != function {
			continue
		}
		if after != 0 || op&links == 0 {
			return 0
		}
		after = pc + 4
	}
	return after
}
