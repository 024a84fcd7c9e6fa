package rewrite

import (
	"bytes"
	"cmp"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/regs"
)

type kind uint8

const (
	plain kind = iota
	jump
	branch // on a condition
	call
	indirectJump
	indirectCall
	leave // a return
	trap
)

// An instruction is one of x86's, or with only addr and bytes set, one of arm64's.
type instruction struct {
	addr   uint64
	bytes  []byte
	kind   kind
	target uint64 // where it branches, or the address that it has relative to the pc
	field  uint8  // the offset of that address's four bytes, if it is no branch

	fixed    bool // it cannot run elsewhere
	mayFault bool
	onStack  bool // it may use the stack pointer
	panics   bool // it may fault in Go: see errFaultInGo
	ownTable bool // on i386, it may read a jump table of another kind than a compiler's
	prologue bool // it, and all before it, only set up a frame
	filler   bool // it does nothing, or traps, as padding does
	entry    bool // it may be reached in another way than from the one before
	dead     bool // it is padding that is never reached
}

func (i *instruction) end() uint64 { return i.addr + uint64(len(i.bytes)) }

func (i *instruction) fallsThrough() bool {
	return i.kind != jump && i.kind != indirectJump && i.kind != leave && i.kind != trap
}

func (i *instruction) isCall() bool { return i.kind == call || i.kind == indirectCall }

func (c *Code) decodeFully(vaddr uint64) x86asm.Inst {
	return isa.DecodeX86(c.module.Bytes(vaddr), 8*c.arch.WordSize)
}

func (c *Code) decode(vaddr uint64) (instruction, bool) {
	inst := c.decodeFully(vaddr)
	i := instruction{addr: vaddr, bytes: c.module.Bytes(vaddr)[:inst.Len]}
	if inst.Len == 0 {
		return i, false
	}
	rel, relative := inst.Args[0].(x86asm.Rel)
	memory := memoryOperand(&inst)
	switch {
	case relative:
		i.target = i.end() + uint64(rel)
	case inst.PCRel == 4:
		i.field = uint8(inst.PCRelOff)
		i.target = i.end() + uint64(int32At(i.bytes, inst.PCRelOff))
	}
	i.classify(&inst, relative, memory)
	if c.arch == regs.I386 && memory != nil {
		i.filler = i.filler || inst.Op == x86asm.LEA && inst.Args[0] == memory.Base && memory.Index == 0 && memory.Disp == 0
		i.ownTable = inst.Op == x86asm.ADD && memory.Index != 0 && memory.Scale == 4 && !c.holdsLabel(int32(memory.Disp))
	}
	// The stack and the module's own data are sure to be there.
	safe := memory == nil || usesSP(*memory) || memory.Base == x86asm.RIP || inst.Op == x86asm.LEA || inst.Op == x86asm.NOP
	i.mayFault = !safe || inst.Op == 0 || inst.Op == x86asm.DIV || inst.Op == x86asm.IDIV
	i.onStack = i.kind != plain || inst.Op == 0 || inst.Op == x86asm.PUSH || inst.Op == x86asm.POP || slices.ContainsFunc(inst.Args[:], usesSP)
	i.prologue = inst.Op == x86asm.NOP && !i.filler || inst.Op == x86asm.PUSH && inst.Len <= 2 && memory == nil || inst.Op == x86asm.MOV && memory == nil && usesSP(inst.Args[1])
	// An address of 32 bits relative to the pc would not move.
	i.fixed = i.fixed || memory != nil && (memory.Base == x86asm.EIP || memory.Base == x86asm.RIP && i.field == 0)
	return i, true
}

// holdsLabel reports whether a constant of i386 code may be the address of a table whose first word leads into the text.
func (c *Code) holdsLabel(constant int32) bool {
	return slices.ContainsFunc([]uint64{0, c.offsetTable}, func(from uint64) bool {
		label := uint32(from) + c.word(uint64(uint32(from)+uint32(constant)))
		return constant != 0 && uint64(label)-c.start < c.end-c.start
	})
}

func usesSP(arg x86asm.Arg) bool {
	if memory, ok := arg.(x86asm.Mem); ok {
		arg = memory.Base
	}
	return arg == x86asm.RSP || arg == x86asm.ESP
}

func memoryOperand(inst *x86asm.Inst) *x86asm.Mem {
	for _, arg := range inst.Args {
		if memory, ok := arg.(x86asm.Mem); ok {
			return &memory
		}
	}
	return nil
}

func (i *instruction) classify(inst *x86asm.Inst, relative bool, memory *x86asm.Mem) {
	switch inst.Op {
	case x86asm.JMP:
		i.kind = indirectJump
		if relative {
			i.kind = jump
		}
	case x86asm.CALL:
		i.kind = call
		if !relative {
			// It becomes a push and a jump, so its operand must not depend on the stack, or fault.
			i.kind, i.fixed = indirectCall, memory != nil && memory.Base != x86asm.RIP || usesSP(inst.Args[0])
		}
	case x86asm.RET:
		i.kind = leave
	case x86asm.UD2, x86asm.HLT, x86asm.UD1:
		i.kind, i.fixed = trap, true
	case x86asm.INT:
		i.fixed, i.filler = true, len(i.bytes) == 1
	case x86asm.NOP:
		i.filler = !bytes.HasPrefix(i.bytes, []byte{0xf3, 0x0f, 0x1e}) // endbr
	case x86asm.LOOP, x86asm.LOOPE, x86asm.LOOPNE, x86asm.JCXZ, x86asm.JECXZ, x86asm.JRCXZ, x86asm.XBEGIN:
		i.kind, i.fixed = branch, true
	case x86asm.SYSCALL, x86asm.SYSENTER, x86asm.ICEBP, x86asm.LJMP, x86asm.LCALL, x86asm.LRET, x86asm.IRET, x86asm.IRETD, x86asm.IRETQ:
		i.fixed = true
	default:
		if relative {
			i.kind = branch
		}
	}
}

// A function is the instructions of one, as far as they can be decoded, and the padding after them.
type function struct {
	instructions []instruction
	// whole says that its bounds are known and that all between them has been decoded, with no branch into an instruction.
	whole bool
	// opaque says that it works out where it jumps from the address of a label, so that any instruction after its prologue may be an entry.
	opaque bool
}

func (f *function) find(vaddr uint64) (int, bool) {
	return slices.BinarySearchFunc(f.instructions, vaddr, func(i instruction, at uint64) int { return cmp.Compare(i.addr, at) })
}

// functionAt decodes around an address. Where no bounds are known, that must be the start of an instruction.
func (c *Code) functionAt(vaddr uint64) *function {
	const longest, unbounded = 4 << 20, 256
	start, end, bounded := c.bounds(vaddr)
	if !bounded || end-start > longest {
		return c.decodeRange(vaddr, vaddr+unbounded, false)
	}
	if c.functions[start] == nil {
		c.functions[start] = c.decodeRange(start, end, true)
	}
	return c.functions[start]
}

func (c *Code) decodeRange(start, end uint64, bounded bool) *function {
	f := &function{}
	at := start
	for at < end {
		i, ok := c.decode(at)
		if !ok {
			break
		}
		i.prologue = i.prologue && (at == start || f.instructions[len(f.instructions)-1].prologue)
		f.instructions, at = append(f.instructions, i), i.end()
		if !bounded && !i.fallsThrough() { // data may follow
			end = at
		}
	}
	f.whole = bounded && at == end
	body := len(f.instructions)
	const widestAlignment = 64
	for at >= end && at%widestAlignment != 0 {
		i, ok := c.decode(at)
		if _, _, inFunction := c.bounds(at); !ok || !i.filler || inFunction {
			break
		}
		f.instructions, at = append(f.instructions, i), i.end()
	}
	c.markEntries(f, start, end)
	f.markPadding(body)
	c.addGap(f, at)
	return f
}

// addGap adds, to the last function of .text, the zeros that align the next section.
func (c *Code) addGap(f *function, end uint64) {
	const alignment = 4
	text, start := c.module.Section(".text")
	if end != start+uint64(len(text)) || end%alignment == 0 || !f.whole || f.instructions[len(f.instructions)-1].fallsThrough() {
		return
	}
	if gap := make([]byte, -end%alignment); bytes.HasPrefix(c.module.Bytes(end), gap) {
		f.instructions = append(f.instructions, instruction{addr: end, bytes: gap, filler: true, dead: true})
	}
}

// markEntries marks those that the function itself shows. A landing pad follows a call or a jump, or the nop that starts a function.
func (c *Code) markEntries(f *function, start, end uint64) {
	var jumpsIndirectly, takesLabel bool
	_, inGo := c.goFunctionAt(start)
	for n := range f.instructions {
		i := &f.instructions[n]
		if n == 0 || f.instructions[n-1].isCall() || n == 1 && f.instructions[0].filler && !inGo {
			i.entry = true
		}
		label := i.target
		if len(i.bytes) >= 5 && i.kind == plain && i.field == 0 { // without PIC, a label is a constant
			label = uint64(int32At(i.bytes, len(i.bytes)-4))
		}
		// With it, on i386, it is a distance: from the pc that a call has just given, or from the offset table.
		if c.arch == regs.I386 && i.kind == plain && (label <= start || label >= end) {
			if n > 0 && f.instructions[n-1].isCall() && i.bytes[0] == 0x81 {
				label += i.addr
			} else {
				label += c.offsetTable
			}
		}
		takesLabel = takesLabel || i.ownTable
		jumpsIndirectly = jumpsIndirectly || i.kind == indirectJump && i.field == 0
		if label <= start || label >= end {
			continue
		}
		at, isBoundary := f.find(label)
		if isBoundary {
			f.instructions[at].entry = true
		}
		takesLabel = takesLabel || i.kind == plain && (isBoundary || i.field != 0)
		f.whole = f.whole && (isBoundary || i.kind == plain)
	}
	f.opaque = jumpsIndirectly && takesLabel
}

// markPadding marks the fillers that lead from a jump or a return to an aligned address. Whatever else follows one is an entry.
func (f *function) markPadding(body int) {
	const alignment = 8
	all := f.instructions
	for n := 1; n < len(all); n++ {
		if all[n-1].fallsThrough() {
			continue
		}
		after := n
		for after < len(all) && all[after].filler && !all[after].entry {
			after++
		}
		dead := after > n && all[after-1].end()%alignment == 0 && (after > body || !f.opaque)
		for k := n; k <= after && k < len(all); k++ {
			all[k].dead = dead && k < after
			all[k].entry = !all[k].dead
		}
	}
}
