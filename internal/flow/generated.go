package flow

// Generated is a stretch of generated code, taken for one function. It implements [Code].
type Generated struct {
	Start uint64
	Code  []byte
	Entry uint64 // where the function is called; zero if unknown
}

// Bytes implements [Code].
func (g *Generated) Bytes(addr uint64) []byte {
	return g.Code[min(addr-g.Start, uint64(len(g.Code))):]
}

// Span implements [Code].
func (g *Generated) Span() (start, end uint64) { return g.Start, g.Start + uint64(len(g.Code)) }

// Function implements [Code].
func (g *Generated) Function(uint64) Extent {
	start, end := g.Span()
	return Extent{Start: start, End: end, Known: true, Entry: g.Entry}
}

// Import implements [Code].
func (*Generated) Import(uint64) string { return "" }

// GOT implements [Code].
func (*Generated) GOT() uint64 { return 0 }

// UsesFramePointer reports whether the code from pc on soon addresses its frame, or takes it
// down, through the frame pointer. It costs far less than to follow the code to its returns.
func UsesFramePointer(model *Model, code func(addr uint64) []byte, pc uint64) bool {
	const maxInstructions = 256
	fp := model.Arch.FP
	seen := map[uint64]bool{}
	for queue := []uint64{pc}; len(queue) > 0 && len(seen) < maxInstructions; queue = queue[1:] {
		addr := queue[0]
		if seen[addr] {
			continue
		}
		seen[addr] = true
		inst, ok := model.Decode(code(addr), addr)
		changesFP := inst.Clobbers&(1<<fp) != 0
		for _, m := range inst.Moves {
			if m.Base == fp && (m.Op == Load || m.Op == Store || m.Op == Set && m.Reg == model.Arch.SP) {
				return true
			}
			changesFP = changesFP || m.Reg == fp && m.Op != Store && m.Op != Compare
		}
		if !ok || changesFP {
			continue
		}
		if !inst.Ends() {
			queue = append(queue, addr+uint64(inst.Len))
		}
		if inst.Target != 0 && inst.Control != Call {
			queue = append(queue, inst.Target)
		}
	}
	return false
}

// SetsFramePointer reports whether any instruction in code points the frame pointer at the stack.
func SetsFramePointer(model *Model, code []byte) bool {
	// Data may lie among the instructions, so each possible start is tried. The nearest prologue is at the end.
	for at := len(code) - model.MinLen; at >= 0; at -= model.MinLen {
		inst, _ := model.Decode(code[at:], 0)
		for _, m := range inst.Moves {
			if m.Op == Set && m.Reg == model.Arch.FP && m.Base == model.Arch.SP {
				return true
			}
		}
	}
	return false
}
