package unwind_test

import (
	"fmt"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A toyRuntime generates code whose every frame is two words: a local, then the return address.
type toyRuntime struct{ code vmem.Mapping }

func (r toyRuntime) Step(c *unwind.Cursor) unwind.Verdict {
	frame := c.Frame()
	if frame.Address() < r.code.Start || frame.Address() >= r.code.End {
		return unwind.NotMine
	}
	switch pc, ok := c.Word(frame.SP + 8); {
	case !ok:
		return c.End(unwind.End{Reason: unwind.NotCopied, Addr: frame.SP + 8})
	case pc == 0:
		return c.End(unwind.End{Reason: unwind.Root})
	default:
		return c.Return(pc, frame.SP+16)
	}
}

// A stretch is frozen memory of one range.
type stretch struct {
	start uint64
	data  []byte
}

func (s stretch) Bytes(addr uint64) []byte {
	return s.data[min(addr-s.start, uint64(len(s.data))):]
}

// This walks a made-up stack of two frames by a runtime's own rule.
func ExampleStepper() {
	code := vmem.Mapping{Start: 0x1000, End: 0x2000, Perm: vmem.Read | vmem.Exec}
	stack := stretch{start: 0x8000, data: make([]byte, 32)}
	stack.data[8], stack.data[9] = 0x34, 0x12
	registers := regs.Set{Arch: regs.AMD64}
	registers.Put(regs.AMD64.PC, 0x1100)
	registers.Put(regs.AMD64.SP, stack.start)

	space := symbols.NewCache(symbols.Options{}).NewSpace(symbols.Target{Arch: regs.AMD64}, vmem.Map{code})
	walker := unwind.NewCache().NewWalker(space, unwind.Options{}, toyRuntime{code})
	for walker.Start(&registers, stack); walker.Next(); {
		fmt.Printf("%#x via %v\n", walker.Frame().PC, walker.Frame().Via)
	}
	fmt.Println(walker.End().Reason)
	// Output:
	// 0x1100 via regs
	// 0x1234 via runtime
	// root
}
