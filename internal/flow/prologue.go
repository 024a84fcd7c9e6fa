package flow

// PrologueSize returns the size of the frame that an x86 function's prologue makes, with
// the return address, or 0 if that is not plain. An anchored frame has a frame pointer.
//
// The prologue is the first run of pushes, up to the instruction that makes room for locals.
// It need not start the function: an early return may come before it.
func PrologueSize(model *Model, code []byte) (size uint64, anchored bool) {
	const maxInstructions = 4096
	arch := model.Arch
	size = uint64(arch.WordSize)
	for n := 0; len(code) > 0; n++ {
		inst, ok := model.Decode(code, 0)
		begun := size > uint64(arch.WordSize)
		if !ok && !begun || n == maxInstructions {
			return 0, false
		}
		code = code[max(inst.Len, 1):]
		var first, last Move
		if len(inst.Moves) > 0 {
			first, last = inst.Moves[0], inst.Moves[len(inst.Moves)-1]
		}
		switch {
		case begun && last == Move{Op: Set, Reg: arch.FP, Base: arch.SP}:
			return 0, true
		case last.Op == Set && last.Reg == arch.SP && last.Base == arch.SP && last.Offset < 0:
			size += uint64(-last.Offset)
			// To push the result register is a short way to make room for one word.
			if first.Op != Store || first.Reg == arch.Result {
				return size, false
			}
		case begun:
			return size, false
		}
	}
	return size, false
}
