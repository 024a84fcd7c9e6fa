package unwind

import (
	"strconv"

	"github.com/fpstack/fpstack/symbols"
)

// A Frame is one physical frame of a stack.
type Frame struct {
	PC, SP uint64 // but in the innermost frame, PC is as a rule a return address
	FP     uint64 // the frame pointer register; zero if unknown
	// Exact says that PC is not the address after a call: the thread is there,
	// a signal interrupted it there, or it is a trampoline's first instruction.
	Exact bool
	Via   Via            // how this frame was found from its callee
	Image *symbols.Image // nil where no ELF file is mapped, as in generated code
}

// Address is what to look up for the frame. A return address may lie in the
// next line or the next function, so for one it is the last byte of the call.
func (f Frame) Address() uint64 {
	if f.Exact {
		return f.PC
	}
	return f.PC - 1
}

// Via is how a frame was found.
type Via uint8

// The ways to find a frame. A later release may add more.
const (
	ViaRegs         Via = iota // the innermost frame
	ViaCFI                     // call frame information
	ViaSignal                  // the context that the kernel saved for a signal handler
	ViaAnalysis                // following the callee's instructions
	ViaFramePointer            // the chain of frame pointers
	ViaRuntime                 // a [Stepper]
	ViaGuess                   // a scan of the stack: the frame may be stale
)

// String returns the word that fpstack's JSON has for v, such as "cfi".
func (v Via) String() string {
	return nameOf(int(v), "regs", "cfi", "signal", "analysis", "fp", "runtime", "guess")
}

// An End says why a walk went no further. The stack is whole only if the reason is [Root].
type End struct {
	Reason Reason
	Addr   uint64 // see each Reason
}

// A Reason is the kind of an [End].
type Reason uint8

// The reasons for a walk to end; a later release may add more.
// Unless it says otherwise, End.Addr is the last frame's PC.
const (
	NoUnwindInfo    Reason = iota // nothing says for sure where the caller is
	Root                          // the true bottom of the stack
	NotCopied                     // End.Addr was needed, but is not in the frozen memory
	NeedsRegister                 // a register was needed, but is unknown
	NoCode                        // End.Addr should be code, but is in no executable mapping
	BadReturn                     // End.Addr should be a return address, but follows no call
	ZeroReturn                    // the return address is zero, as on many coroutines' stacks
	BadFrame                      // the caller's frame would be at End.Addr, where none can be
	BadFramePointer               // End.Addr, the frame pointer, points to no frame
	BadUnwindInfo                 // the call frame information is damaged
	TooDeep                       // the stack has more than 4,194,304 frames
)

// String returns the words that fpstack's JSON has for r, such as "stack not copied".
func (r Reason) String() string {
	return nameOf(int(r),
		"no unwind information", "root", "stack not copied", "register unknown", "address outside code",
		"bad return address", "zero return address", "corrupt stack", "bad frame pointer",
		"damaged unwind information", "too deep")
}

func nameOf(value int, names ...string) string {
	if value < len(names) {
		return names[value]
	}
	return strconv.Itoa(value)
}
