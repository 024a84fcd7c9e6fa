package rewrite

import (
	"encoding/binary"
	"errors"

	"github.com/fpstack/fpstack/regs"
)

// A Call is a call of the handler, from a trampoline.
type Call struct {
	Site uint32 // the offset of the encoded site
	Gate uint64 // the address of a word nearby that holds the gate's
}

// A Trampoline is generated code, with a map back to what it stands for. Its addresses are the process's.
type Trampoline struct {
	Addr  uint64
	Code  []byte
	Steps []Step
	// Calls has the address at which each call of the handler begins, by the original address.
	Calls map[uint64]uint64

	arch *regs.Arch
	err  error
}

// A Step says that a thread at At would be at Original without us, once it had popped a word if Pushed is set.
type Step struct {
	At, Original uint64
	Pushed       bool
	Leaves       bool // it is the jump back, after the region
	Panics       bool // a fault here becomes a panic of Go's
}

var errOutOfReach = errors.New("what it refers to is out of reach of the trampoline")

// LongestTrampoline bounds the length of a region's.
const LongestTrampoline = 768

// NewTrampoline generates the code for a region, to go at addr. calls is by the process's address.
func NewTrampoline(arch *regs.Arch, r *Region, bias, addr uint64, calls map[uint64]Call) (*Trampoline, error) {
	t := &Trampoline{Addr: addr, Calls: map[uint64]uint64{}, arch: arch}
	for _, i := range r.moved {
		i.addr, i.target = i.addr+bias, i.target+bias
		if call, wanted := calls[i.addr]; wanted {
			t.callHandler(i.addr, call)
		}
		if arch == regs.ARM64 {
			t.moveARM64(&i)
		} else {
			t.moveX86(&i)
		}
	}
	if last := r.moved[len(r.moved)-1]; last.fallsThrough() && !last.isCall() {
		t.Steps = append(t.Steps, Step{At: t.here(), Original: last.end() + bias, Leaves: true})
		t.jump(last.end() + bias)
	}
	return t, t.err
}

// NewMarker generates a function that calls the handler and returns. Its one call is for its own address.
func NewMarker(arch *regs.Arch, addr uint64, call Call) *Trampoline {
	t := &Trampoline{Addr: addr, Calls: map[uint64]uint64{}, arch: arch}
	t.callHandler(addr, call)
	if arch == regs.ARM64 {
		t.words(0xd65f03c0)
	} else {
		t.Code = append(t.Code, 0xc3)
	}
	return t
}

func (t *Trampoline) here() uint64 { return t.Addr + uint64(len(t.Code)) }

func (t *Trampoline) step(original uint64) {
	t.Steps = append(t.Steps, Step{At: t.here(), Original: original})
}

func (t *Trampoline) callHandler(original uint64, call Call) {
	t.Calls[original] = t.here()
	switch t.arch {
	case regs.ARM64:
		t.callARM64(call)
	case regs.I386:
		t.callI386(call)
	default:
		t.callAMD64(call)
	}
}

func (t *Trampoline) jump(to uint64) {
	code, err := Jump(t.arch, t.here(), to)
	if err != nil {
		t.err = err
	}
	t.Code = append(t.Code, code...)
}

// Jump returns the instruction that goes from one address to another.
func Jump(arch *regs.Arch, from, to uint64) ([]byte, error) {
	const reachARM64 = 1 << 27
	switch distance := to - from; {
	case arch == regs.ARM64 && distance+reachARM64 < 2*reachARM64:
		return binary.LittleEndian.AppendUint32(nil, 0x14000000|uint32(distance)<<4>>6), nil
	case arch == regs.I386, arch == regs.AMD64 && fits32(distance-longJump):
		return binary.LittleEndian.AppendUint32([]byte{0xe9}, uint32(distance-longJump)), nil
	}
	return nil, errOutOfReach
}

// ShortJump returns x86's short jump.
func ShortJump(from, to uint64) []byte { return []byte{0xeb, byte(to - from - shortJump)} }

// Reach is how far a trampoline may be from any part of its module.
func Reach(arch *regs.Arch) uint64 {
	switch arch {
	case regs.ARM64:
		return 1<<27 - 1<<20
	case regs.I386:
		return 1 << 32
	}
	return 1<<31 - 1<<20
}

func fits32(distance uint64) bool { return distance == uint64(int32(distance)) }

// A CallLayout is the offsets in a call of the handler that tell how far a thread has got.
type CallLayout struct {
	Clobbered uint64 // from here the registers in Saved are in the frame alone
	Returned  uint64 // from here the frame has the outcome
	Size      uint64
	Saved     []regs.Reg
}

// LayoutOfCall describes what callHandler generates. The stack pointer is at the frame after its first instruction.
func LayoutOfCall(arch *regs.Arch) CallLayout {
	switch arch {
	case regs.ARM64:
		return CallLayout{Clobbered: 12, Returned: 32, Size: 44, Saved: []regs.Reg{16, 17, 30}}
	case regs.I386:
		return CallLayout{Returned: 28, Size: 35}
	}
	return CallLayout{Returned: 22, Size: 30}
}
