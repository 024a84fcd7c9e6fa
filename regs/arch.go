package regs

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
)

// An Arch is the facts of one architecture. All supported ones are little-endian.
// There is one of each, so pointers to them can be compared. They must not be changed.
type Arch struct {
	Name     string // as GOARCH spells it
	WordSize int    // bytes in a pointer

	PC, SP, FP Reg // the program counter, stack pointer and frame pointer
	Link       Reg // where a call leaves its return address; None if it is pushed

	Names       []string // indexed by Reg
	CalleeSaved uint64   // a bit for each Reg that survives a call
	CallArgs    []Reg    // a C function's integer arguments; empty if they go on the stack
	SyscallArgs [6]Reg   // a system call's arguments
	Result      Reg      // of a function, and of a system call
	RedZone     int      // bytes below sp that a function may use

	machine elf.Machine
	// kernelOrder gives the register in each word of the kernel's NT_PRSTATUS set.
	kernelOrder []Reg
}

// ForELF returns the architecture of an ELF file, or an error if it is not supported.
func ForELF(machine elf.Machine, class elf.Class) (*Arch, error) {
	for _, a := range [...]*Arch{AMD64, ARM64, I386, Loong64} {
		if a.machine == machine && (class == elf.ELFCLASS64) == (a.WordSize == 8) {
			return a, nil
		}
	}
	return nil, fmt.Errorf("unsupported architecture %v (%v): only x86-64, i386, arm64 and loong64 can be read", machine, class)
}

// Register finds a register by its name, such as "rdi" or "x0".
func (a *Arch) Register(name string) (Reg, bool) {
	if i := slices.Index(a.Names, name); i >= 0 {
		return Reg(i), true
	}
	return None, false
}

// Word decodes the pointer-sized word at the start of b, which must hold one.
func (a *Arch) Word(b []byte) uint64 {
	if a.WordSize == 4 {
		return uint64(binary.LittleEndian.Uint32(b))
	}
	return binary.LittleEndian.Uint64(b)
}

// Decode reads registers laid out as the kernel's NT_PRSTATUS set, which is
// what both ptrace and a core file give. Those past the end of raw stay unknown.
func (a *Arch) Decode(raw []byte) Set {
	s := Set{Arch: a}
	for i, r := range a.kernelOrder[:min(len(a.kernelOrder), len(raw)/a.WordSize)] {
		s.Put(r, a.Word(raw[i*a.WordSize:]))
	}
	return s
}

// Encode writes the known registers of s over raw, an NT_PRSTATUS set.
func (s *Set) Encode(raw []byte) {
	a := s.Arch
	for i, r := range a.kernelOrder[:min(len(a.kernelOrder), len(raw)/a.WordSize)] {
		if value, ok := s.Get(r); ok {
			var word [8]byte
			binary.LittleEndian.PutUint64(word[:], value)
			copy(raw[i*a.WordSize:], word[:a.WordSize])
		}
	}
}
