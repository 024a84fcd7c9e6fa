// Package flow works out where a function keeps its return address by following
// its instructions, for code that has no call frame information.
//
// It runs the code on symbolic values ("the stack pointer at the start, less 24")
// to a fixed point: from the function's entry to the pc, or else from the pc to
// a return. It leans on one habit of compilers: at a given instruction, the frame
// has the same shape whichever path led there. Where paths disagree, it refuses.
//
// Nothing here knows an instruction set. A [Model] reduces each instruction to a
// few moves and a transfer of control.
package flow

import "github.com/fpstack/fpstack/regs"

// A Model is an instruction set.
type Model struct {
	Arch *regs.Arch
	// Decode reads the instruction at the start of code, which is at pc.
	Decode func(code []byte, pc uint64) (Inst, bool)
	// MinLen and MaxCallLen bound the search for the call before a return address.
	MinLen, MaxCallLen int
	// RecordAt is where the caller's frame pointer is saved, from the frame pointer. The return address follows it.
	RecordAt int64
	// Stub returns the address of the word that the PLT entry at pc jumps through.
	// got is the address of .got.plt.
	Stub func(code []byte, pc, got uint64) (uint64, bool)
	// Links appends the instructions in code, which is at addr, that lead from afar
	// to between start and end. It must be quick, and may be fooled by what only looks like one.
	Links func(links []Link, code []byte, addr, start, end uint64) []Link
}

// A Link is an instruction that names an address in code.
type Link struct {
	From, To uint64
	Control  Control // Call, Jump (on a condition or not), or Next if it only computes the address
}

// Control is where an instruction goes next.
type Control uint8

// The transfers of control. For a Call and a Return, the analysis itself moves
// the return address and forgets the registers that a callee may change.
const (
	Next          Control = iota
	Padding               // a no-op, as is also found between functions
	Branch                // to Target, or on
	BranchIfEqual         // the same, after a Compare
	BranchIfNotEqual
	Jump         // to Target
	IndirectJump // a switch or a tail call
	Call         // to Target; zero if it is indirect
	Return
	Trap // goes nowhere
)

// An Inst is one decoded instruction.
type Inst struct {
	Len     uint8
	Control Control
	Pops    uint16 // bytes of arguments that a Return removes
	Target  uint64
	// Through is the fixed address of the word that an indirect Call or IndirectJump goes through, if it has one.
	Through uint64
	Moves   []Move // in order
	// Clobbers has a bit for each register that gets a value we do not follow, after the moves.
	Clobbers uint64
}

// Ends reports whether control never passes from inst to the next instruction.
func (inst *Inst) Ends() bool {
	return inst.Control == Jump || inst.Control == IndirectJump || inst.Control == Return || inst.Control == Trap
}

// An Op is the kind of a Move.
type Op uint8

// The moves. All handle whole words.
const (
	Set     Op = iota // Reg = Base + Offset; a constant if Base is regs.None
	Add               // Reg = Base + Offset × Index
	Load              // Reg = the word at Base + Offset
	Store             // the word at Base + Offset = Reg; something unknown if Reg is regs.None
	Compare           // Reg with Base, for the branch that comes next
)

// A Move is a change to registers or memory that can matter to a frame.
type Move struct {
	Op               Op
	Reg, Base, Index regs.Reg
	Offset           int64
}

// Code is what the analysis may ask of a module.
type Code interface {
	// Bytes returns the code from addr on.
	Bytes(addr uint64) []byte
	// Function returns what symbols or call frame information say about addr.
	Function(addr uint64) Extent
	// Import returns the name of the function that the loader binds to the word at addr, if any.
	Import(addr uint64) string
	// Span returns the range of addresses that hold code.
	Span() (start, end uint64)
	// GOT returns the address of .got.plt.
	GOT() uint64
}

// An Extent is the function that holds an address. Where that is not known, it is
// the range between the known functions on each side.
type Extent struct {
	Start, End uint64
	Known      bool
	// Entry is where the function is called. It is not Start for a part that the
	// compiler has moved out of line, and then it may be zero, for unknown.
	// In a range that is not Known, it is Start if a symbol with no size is there.
	Entry uint64
}
