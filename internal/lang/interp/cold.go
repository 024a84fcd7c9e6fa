package interp

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// InColdPart returns an address in the rarely run part of an eval loop, which GCC moves far away on x86 and
// which has no symbol in a stripped interpreter. Hundreds of conditional jumps leave the loop
// for it, and their median is safe from the few bytes that only look like one.
func InColdPart(module *symbols.Module, loop symbols.Symbol) (vaddr uint64, ok bool) {
	const maxLoopSize, fewest = 1 << 20, 32
	if module.Arch() != regs.AMD64 {
		return 0, false
	}
	code := module.Bytes(loop.Addr)
	code = code[:min(uint64(len(code)), loop.Size, maxLoopSize)]
	start, end, _ := module.Text()
	var targets []uint64
	const enough = 8 * fewest
	for i := uint64(0); len(targets) < enough; i++ {
		skipped := bytes.IndexByte(code[i:], 0x0f)
		i += uint64(skipped)
		if skipped < 0 || i+6 > uint64(len(code)) {
			break
		}
		if code[i+1]&0xf0 == 0x80 { // jcc rel32
			target := loop.Addr + i + 6 + uint64(int32(binary.LittleEndian.Uint32(code[i+2:])))
			if target-loop.Addr >= loop.Size && target >= start && target < end {
				targets = append(targets, target)
			}
		}
	}
	if len(targets) < fewest {
		return 0, false
	}
	slices.Sort(targets)
	return targets[len(targets)/2], true
}
