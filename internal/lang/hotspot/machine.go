package hotspot

import (
	"bytes"
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/models"
	"github.com/fpstack/fpstack/regs"
)

// A machine is HotSpot's conventions on one architecture, which its tables do not give.
type machine struct {
	*flow.Model
	// The interpreter's registers, and the one that holds the thrower's pc on the way to a handler.
	bcp, senderSP, throwingPC regs.Reg
	thread                    regs.Reg // holds the JavaThread in all generated code
	// fpVMReg is the frame pointer's number in debug information.
	fpVMReg uint32
	// Slots of an interpreted frame, in bytes below its frame pointer.
	localsSlot, bcpSlot, monitorsSlot uint64
	// wrapperSlot is where an entry frame has its JavaCallWrapper, in the same way.
	wrapperSlot uint64
	// alignsSP returns the register that an instruction rounds down to make the stack pointer, or regs.None.
	alignsSP func(code []byte) regs.Reg
	// jumpRegister returns the register that an indirect jump goes to; regs.None if it goes through memory.
	jumpRegister func(code []byte) regs.Reg
}

// Slots that every architecture has in the same place.
const senderSPSlot, lastSPSlot, methodSlot = 1 * word, 2 * word, 3 * word

func machineFor(arch *regs.Arch, jdk int) *machine {
	m := &machine{Model: models.For(arch)}
	locals := uint64(6)
	if arch == regs.AMD64 {
		const rdx, r13, r15 = 1, 13, 15
		m.bcp, m.senderSP, m.throwingPC, m.thread, m.fpVMReg, m.jumpRegister = r13, r13, rdx, r15, 2*5, jumpRegisterAMD64
		m.wrapperSlot, m.alignsSP = 6*word, alignsSPAMD64
		if jdk > 8 {
			locals = 7
		}
	} else {
		m.bcp, m.senderSP, m.throwingPC, m.thread, m.fpVMReg, m.jumpRegister = 22, 13, 3, 28, 2*29, jumpRegisterARM64
		m.wrapperSlot, m.alignsSP = 8*word, alignsSPARM64
		if jdk > 8 {
			locals = 8
		}
		if jdk >= 20 {
			m.senderSP = 19
		}
	}
	m.localsSlot, m.bcpSlot, m.monitorsSlot = locals*word, (locals+1)*word, (locals+2)*word
	return m
}

func alignsSPAMD64(code []byte) regs.Reg {
	if !bytes.HasPrefix(code, []byte{0x48, 0x83, 0xe4, 0xf0}) { // and $-16, %rsp
		return regs.None
	}
	return regs.AMD64.SP
}

func alignsSPARM64(code []byte) regs.Reg {
	if len(code) < 4 || binary.LittleEndian.Uint32(code)&^(31<<5) != 0x927cec1f { // and sp, xN, #-16
		return regs.None
	}
	return regs.Reg(binary.LittleEndian.Uint32(code) >> 5 & 31)
}

func jumpRegisterAMD64(code []byte) regs.Reg {
	switch {
	case len(code) >= 2 && code[0] == 0xff && code[1]&^7 == 0xe0:
		return [...]regs.Reg{0, 2, 1, 3, 7, 6, 4, 5}[code[1]&7]
	case len(code) >= 3 && code[0] == 0x41 && code[1] == 0xff && code[2]&^7 == 0xe0:
		return regs.Reg(8 + code[2]&7)
	}
	return regs.None
}

func jumpRegisterARM64(code []byte) regs.Reg {
	return regs.Reg(binary.LittleEndian.Uint32(code) >> 5 & 31)
}
