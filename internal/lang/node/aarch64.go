package node

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// executeARM64 follows the return address, which is in the link register unless there is a frame.
func executeARM64(code []byte, s shape) (shape, transfer) {
	const size = 4
	if len(code) < size {
		return s, transfer{}
	}
	inst := binary.LittleEndian.Uint32(code)
	f := transfer{size: size, continues: true}
	branch := func(lowest, bits int) {
		f.branches, f.distance = true, int(int32(inst<<(32-lowest-bits))>>(32-bits))*size
	}
	switch {
	case inst&0xfc000000 == 0x14000000: // b
		branch(0, 26)
		f.continues = false
	case inst&0xff000000 == 0x54000000, inst&0x7e000000 == 0x34000000: // b.cond, cbz, cbnz
		branch(5, 19)
	case inst&0x7e000000 == 0x36000000: // tbz, tbnz
		branch(5, 14)
	case inst&0xfc000000 == 0x94000000, inst&0xfffffc1f == 0xd63f0000: // bl, blr
		f.calls, s.register = true, regs.None
	case inst&0xffbffc1f == 0xd61f0000, inst&0xffe0001f == 0xd4200000: // br, ret, brk
		f.continues = false
	case inst&0xffc003ff == 0x910003fd: // add x29, sp, #n
		s.frames, s.register = min(s.frames+1, 8), regs.None
	case inst&0xfe407c1f == 0xa840781d && s.frames > 0: // ldp x29, x30, [...]
		if s.frames--; s.frames == 0 {
			s.register = regs.ARM64.Link
		}
	}
	return s, f
}
