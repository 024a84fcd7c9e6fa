// Package getter finds a program's private variables through the exported functions that return them.
//
// A getter such as "return vm->objspace->count" is a few loads in a row. Following them on
// the target's memory gives the address of each link, whatever the layout of this build.
// Nothing is executed in the target.
package getter

import (
	"errors"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
)

// A Load is one read of the target's memory.
type Load struct{ Addr, Value uint64 }

// The reasons for which a function cannot be followed.
var (
	ErrNotGetter = errors.New("it does more than follow pointers")
	ErrUnset     = errors.New("a pointer that it follows is not set")
)

const (
	maxInstructions = 128
	// stackTop is where the function's own stack is taken to be. No process has memory there.
	stackTop, stackSize = 1 << 63, 1 << 12
)

// A machine has just enough state to follow a getter.
type machine struct {
	memory    remote.Reader
	pc        uint64
	registers [32]uint64
	stack     map[uint64]uint64
	returns   []uint64
	loads     []Load
	done      bool
	err       error
}

// Follow returns the loads that the function at pc makes, in order. It takes every pointer
// that the function tests to be set, and stops at the first arithmetic on what it has loaded.
func Follow(memory remote.Reader, pc uint64) ([]Load, error) {
	m := machine{memory: memory, pc: pc, stack: map[uint64]uint64{}}
	var step func(code []byte)
	switch memory.Arch() {
	case regs.AMD64:
		step, m.registers[x86SP] = m.stepX86, stackTop
	case regs.ARM64:
		step, m.registers[arm64SP] = m.stepARM64, stackTop
	default:
		return nil, ErrNotGetter
	}
	for range maxInstructions {
		const longestInstruction = 16
		step(memory.Prefix(m.pc, longestInstruction))
		if m.err != nil {
			return nil, m.err
		}
		if m.done {
			return m.loads, nil
		}
	}
	return nil, ErrNotGetter
}

func onStack(addr uint64) bool { return stackTop-addr <= stackSize }

func (m *machine) load(addr uint64, size int) uint64 {
	if onStack(addr) {
		return m.stack[addr]
	}
	value, ok := m.memory.Uint(addr, size)
	if !ok {
		m.err = ErrUnset
	}
	m.loads = append(m.loads, Load{addr, value})
	return value
}

func (m *machine) store(addr, value uint64) {
	if !onStack(addr) {
		m.err = ErrNotGetter
	}
	m.stack[addr] = value
}

// call goes to target. m.pc is already that of the next instruction.
func (m *machine) call(target uint64) {
	m.returns = append(m.returns, m.pc)
	m.pc = target
}

func (m *machine) leave() {
	last := len(m.returns) - 1
	m.done = last < 0
	if !m.done {
		m.pc, m.returns = m.returns[last], m.returns[:last]
	}
}
