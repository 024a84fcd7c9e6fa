package rewrite

import (
	"debug/elf"
	"encoding/binary"
	"errors"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/regs"
)

// SkipLandingPad returns where to divert the instruction at an address. In an arm64 module that may
// have asked for its branches to be checked, that is after a bti or pacixsp, which an indirect one must land on.
func (c *Code) SkipLandingPad(vaddr uint64) uint64 {
	checked := c.arch == regs.ARM64 && c.header != nil && c.header.Segment(elf.PT_GNU_PROPERTY) != nil
	if w := c.word(vaddr); checked && (w&^0xc0 == 0xd503241f || w&^0x40 == 0xd503233f) {
		return vaddr + 4
	}
	return vaddr
}

func (c *Code) planARM64(vaddr uint64, limits Limits) (*Plan, error) {
	const stackPointer, longestExclusive = 31, 16
	w := c.word(vaddr)
	accessesMemory := w&0x0a000000 == 0x08000000 && w&0x3b000000 != 0x18000000
	start, _, _ := c.bounds(vaddr)
	moved := instruction{addr: vaddr, bytes: binary.LittleEndian.AppendUint32(nil, w), entry: vaddr == start}
	moved.panics = limits.Go && accessesMemory && w>>5&31 != stackPointer
	switch {
	case vaddr%4 != 0 || limits.Taken(vaddr, vaddr+4):
		return nil, errors.New("its instruction has been changed")
	case w>>16 == 0, w&0xff000000 == 0xd4000000, // udf, svc, brk
		w&0x3b000000 == 0x18000000 && w&0xbf000000 != 0x18000000, // literals other than ldr's
		w&0xfefff800 == 0xd63f0800, w == 0xd63f03c0:              // authenticated calls, blr x30
		return nil, errors.New("its instruction must stay in place")
	case w == 0xd2801168 && c.word(vaddr+4) == 0xd4000001:
		return nil, errors.New("unwinders know it by its instructions")
	case moved.panics && !moved.entry && !c.followsCall(vaddr):
		return nil, errFaultInGo
	}
	// The handler's stores would make an exclusive store fail for ever.
	for at := vaddr - 4; at >= start && vaddr-at <= 4*longestExclusive && c.word(at)&0x3fc00000 != 0x08000000; at -= 4 {
		if c.word(at)&0x3fc00000 == 0x08400000 {
			return nil, errors.New("it follows an exclusive load")
		}
	}
	return &Plan{Region: &Region{Start: vaddr, End: vaddr + 4, Original: moved.bytes, moved: []instruction{moved}}}, nil
}

func (t *Trampoline) words(instructions ...uint32) {
	for _, w := range instructions {
		t.Code = binary.LittleEndian.AppendUint32(t.Code, w)
	}
}

func (t *Trampoline) callARM64(call Call) {
	skip := uint32(handler.FrameSkip(t.arch))
	pair, link := uint32(handler.SavedAt(16)/8)<<15, uint32(handler.SavedAt(30)/8)<<10
	t.words(
		0xd10003ff|skip<<10,            // sub sp, sp, skip
		0xa90047f0|pair,                // stp x16, x17, [sp, ...]
		0xf90003fe|link,                // str x30, [sp, ...]
		0x52800010|call.Site&0xffff<<5, // mov w16, site
		0x72a00010|call.Site>>16<<5,    // movk w16, site
		0xf90003f0,                     // str x16, [sp]
	)
	t.words(
		0x58000010|uint32(call.Gate-t.here())>>2&0x7ffff<<5, // ldr x16, gate
		0xd63f0200,          // blr x16
		0xa94047f0|pair,     // ldp x16, x17, [sp, ...]
		0xf94003fe|link,     // ldr x30, [sp, ...]
		0x910003ff|skip<<10, // add sp, sp, skip
	)
}

// signed returns a field of an instruction, extended by its sign.
func signed(w uint32, low, bits int) uint64 {
	return uint64(int64(w>>low) << (64 - bits) >> (64 - bits))
}

// moveARM64 generates instructions of which all but the last can be done again, so each stands for the original.
func (t *Trampoline) moveARM64(i *instruction) {
	const link = 30
	w, next := binary.LittleEndian.Uint32(i.bytes), i.end()
	add := func(w uint32) {
		t.step(i.addr)
		t.words(w)
	}
	jump := func(to uint64) {
		t.step(i.addr)
		t.jump(to)
	}
	set := func(reg uint32, value uint64) {
		add(0xd2800000 | uint32(value&0xffff)<<5 | reg) // movz
		for half := uint32(1); half < 4; half++ {
			add(0xf2800000 | half<<21 | uint32(value>>(16*half)&0xffff)<<5 | reg) // movk
		}
	}
	conditional := func(bits int) {
		add(w&^((1<<bits-1)<<5) | 2<<5)
		jump(next)
		jump(i.addr + signed(w, 5, bits)<<2)
	}
	switch reg := w & 31; {
	case i.panics:
		// At an entry the link register has the caller, which will do. After a call it is free.
		add(0xd503201f) // nop
		if !i.entry {
			set(link, i.addr)
		}
		t.Steps = append(t.Steps, Step{At: t.here(), Original: i.addr, Panics: true})
		t.words(w)
	case w&0xfc000000 == 0x14000000: // b
		jump(i.addr + signed(w, 0, 26)<<2)
	case w&0xfc000000 == 0x94000000: // bl
		set(link, next)
		jump(i.addr + signed(w, 0, 26)<<2)
	case w&0xfffffc1f == 0xd63f0000: // blr becomes ret, which may land anywhere
		set(link, next)
		add(0xd65f0000 | w&0x3e0)
	case w&0x9f000000 == 0x10000000: // adr
		set(reg, i.addr+signed(w, 5, 19)<<2+uint64(w>>29&3))
	case w&0x9f000000 == 0x90000000: // adrp
		set(reg, i.addr&^0xfff+(signed(w, 5, 19)<<2+uint64(w>>29&3))<<12)
	case w&0xff000000 == 0x54000000, w&0x7e000000 == 0x34000000: // b.cond, cbz, cbnz
		conditional(19)
	case w&0x7e000000 == 0x36000000: // tbz, tbnz
		conditional(14)
	case w&0xbf000000 == 0x18000000 && reg == 31: // a load that is thrown away
	case w&0xbf000000 == 0x18000000: // ldr from a literal
		set(reg, i.addr+signed(w, 5, 19)<<2)
		add(0xb9400000 | w&0x40000000 | reg<<5 | reg)
	default:
		add(w)
	}
}
