// Package regs holds register sets and the facts of each architecture.
//
// An architecture is data, not a build tag, so any build can read the
// registers of any supported machine.
package regs

// A Reg is a register's DWARF number. Where DWARF has no number for the
// program counter, it takes the one after the general registers.
type Reg uint8

const (
	// ThreadPointer is the base of thread-local storage where that is no general
	// register: fs_base, tpidr_el0.
	ThreadPointer Reg = 33
	// None stands for a register that an architecture lacks. It is never known.
	None Reg = 63
)

// A Set is the integer registers of one frame. Any of them may be unknown: a
// thread that is read without a stop reveals only a few, and a caller's frame
// has only those that its callees saved.
type Set struct {
	Arch   *Arch // it must be set before any other use
	known  uint64
	values [ThreadPointer + 1]uint64
}

// Get returns the value of r, and whether it is known.
func (s *Set) Get(r Reg) (uint64, bool) {
	if r > ThreadPointer || s.known&(1<<r) == 0 {
		return 0, false
	}
	return s.values[r], true
}

// Put sets the value of r. It ignores registers that a Set does not track.
func (s *Set) Put(r Reg, value uint64) {
	if r <= ThreadPointer {
		s.values[r] = value
		s.known |= 1 << r
	}
}

// Forget marks r as unknown.
func (s *Set) Forget(r Reg) { s.known &^= 1 << r }

// Keep marks as unknown every register whose bit is not set in mask.
func (s *Set) Keep(mask uint64) { s.known &= mask }

// PC returns the program counter, which every frame has.
func (s *Set) PC() uint64 { return s.values[s.Arch.PC] }

// SP returns the stack pointer, which every frame has.
func (s *Set) SP() uint64 { return s.values[s.Arch.SP] }
