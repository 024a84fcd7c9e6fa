package rewrite

import (
	"bytes"
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/regs"
)

func (t *Trampoline) withConstant(opcode string, value uint64) {
	t.Code = binary.LittleEndian.AppendUint32(append(t.Code, opcode...), uint32(value))
}

// relative adds an instruction that ends in the distance to an address.
func (t *Trampoline) relative(opcode string, to uint64) {
	distance := to - t.here() - uint64(len(opcode)) - 4
	if t.arch == regs.AMD64 && !fits32(distance) {
		t.err = errOutOfReach
	}
	t.withConstant(opcode, distance)
}

func (t *Trampoline) callAMD64(call Call) {
	const moveSP, store, callThrough = "\x48\x8d\xa4\x24", "\x48\xc7\x04\x24", "\xff\x15"
	t.withConstant(moveSP, -handler.FrameSkip(t.arch))
	t.withConstant(store, uint64(call.Site))
	t.relative(callThrough, call.Gate)
	t.withConstant(moveSP, handler.FrameSkip(t.arch))
}

func (t *Trampoline) callI386(call Call) {
	const moveSP, store, storeNext, callThrough = "\x8d\xa4\x24", "\xc7\x04\x24", "\xc7\x44\x24\x04", "\xff\x15"
	t.withConstant(moveSP, -handler.FrameSkip(t.arch))
	t.withConstant(store, uint64(call.Site))
	t.withConstant(storeNext, uint64(handler.Fresh))
	t.withConstant(callThrough, call.Gate)
	t.withConstant(moveSP, handler.FrameSkip(t.arch))
}

// push pushes an address. On x86-64 that is kept among the code, a distance after this instruction, where the caller must put it.
func (t *Trampoline) push(addr uint64, distance int) {
	if t.arch == regs.I386 {
		t.withConstant("\x68", addr)
	} else {
		t.withConstant("\xff\x35", uint64(distance))
	}
}

func (t *Trampoline) moveX86(i *instruction) {
	t.step(i.addr)
	if i.panics {
		t.movePanicking(i)
		return
	}
	switch i.kind {
	case jump:
		t.jump(i.target)
	case branch:
		opcode := i.bytes[len(i.bytes)-2]
		if len(i.bytes) >= 6 {
			opcode = i.bytes[len(i.bytes)-5]
		}
		t.relative(string([]byte{0x0f, 0x80 | opcode&0x0f}), i.target)
	case call, indirectCall:
		t.moveCall(i)
	default:
		t.copy(i, i.bytes)
	}
}

// movePanicking has the original address on top of the stack while the instruction runs.
func (t *Trampoline) movePanicking(i *instruction) {
	pop, skipWord := "\x48\x8d\x64\x24\x08", "\xeb\x08"
	if t.arch == regs.I386 {
		pop = "\x8d\x64\x24\x04"
	}
	t.push(i.addr, len(i.bytes)+len(pop)+len(skipWord))
	t.Steps = append(t.Steps, Step{At: t.here(), Original: i.addr, Pushed: true, Panics: true})
	t.copy(i, i.bytes)
	t.Steps = append(t.Steps, Step{At: t.here(), Original: i.end(), Pushed: true})
	t.Code = append(t.Code, pop...)
	t.step(i.end())
	t.Code = binary.LittleEndian.AppendUint64(append(t.Code, skipWord...), i.addr)
}

// moveCall pushes the original return address, so that the stack is as it would have been.
func (t *Trampoline) moveCall(i *instruction) {
	const callField, jumpField = 2 << 3, 4 << 3
	length := longJump
	if i.kind == indirectCall {
		length = len(i.bytes)
	}
	t.push(i.end(), length)
	t.Steps = append(t.Steps, Step{At: t.here(), Original: i.addr, Pushed: true})
	if i.kind == call {
		t.jump(i.target)
	} else {
		asJump := bytes.Clone(i.bytes)
		asJump[bytes.IndexByte(asJump, 0xff)+1] ^= callField ^ jumpField
		t.copy(i, asJump)
	}
	t.Code = binary.LittleEndian.AppendUint64(t.Code, i.end())
}

func (t *Trampoline) copy(i *instruction, code []byte) {
	t.Code = append(t.Code, code...)
	if i.field == 0 {
		return
	}
	distance := i.target - t.here()
	if !fits32(distance) {
		t.err = errOutOfReach
	}
	binary.LittleEndian.PutUint32(t.Code[len(t.Code)-len(code)+int(i.field):], uint32(distance))
}
