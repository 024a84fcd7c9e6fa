package tracee

import (
	"errors"

	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

var errNoStack = errors.New("the stack has no room for the stub's frame")

// frame returns the state that the thread is to go on with after the stub: as it is now.
func (r *Registers) frame() stub.Frame {
	f := stub.Frame{Arch: r.Arch, PC: r.PC(), SP: r.SP(), Args: r.Call.Args, Number: r.Call.Number, Flags: r.flags()}
	f.Result, _ = r.Get(r.Arch.Result)
	for i, reg := range scratchRegisters(r.Arch) {
		f.Scratch[i], _ = r.Get(reg)
	}
	return f
}

func scratchRegisters(arch *regs.Arch) []regs.Reg {
	switch arch {
	case regs.AMD64:
		return []regs.Reg{11}
	case regs.ARM64:
		return []regs.Reg{16, 17}
	}
	return nil
}

// inject points the registers at the stub, with the steps that fill adds. The thread
// is changed only once they are written, so it does not matter when we are killed.
func (r *Registers) inject(s *Stub, f stub.Frame, fill func(*stub.Builder)) error {
	memory := Memory(r.tid)
	exit, err := s.install(memory, r.Arch, f.PC)
	if err != nil {
		return err
	}
	if r.Arch == regs.ARM64 {
		f.Flags = exit
	}
	at, frame := f.Build(s.base, fill)
	if r.belowGoroutineStack(at) {
		return errNoStack
	}
	if !memory.write(at, frame) {
		// That does not grow the main stack, and may be forbidden. A poke would go through a guard page.
		m := readMappings(r.tid).Find(f.SP)
		if m == nil || m.Perm&vmem.Write == 0 || at < m.Start && m.Path != "[stack]" || memory.poke(at, frame) != nil {
			return errNoStack
		}
	}
	r.Put(r.Arch.PC, s.base)
	r.Put(r.Arch.SP, at)
	r.Put(r.Arch.Result, 0) // or the next stop could take it for a call that is to be restarted
	return nil
}

// belowGoroutineStack reports whether the thread runs a goroutine whose stack ends above addr.
// Such a stack has no guard page, and Go keeps only some 500 bytes of it free.
func (r *Registers) belowGoroutineStack(addr uint64) bool {
	var holder regs.Reg // of the goroutine's struct, which begins with the bounds of its stack
	switch r.Arch {
	case regs.AMD64:
		holder = 14
	case regs.ARM64:
		holder = 28
	case regs.Loong64:
		holder = 22
	default:
		return false // i386's frames are small enough
	}
	g, _ := r.Get(holder)
	bounds, err := Memory(r.tid).Words(r.Arch, g, 2)
	return err == nil && addr < bounds[0] && bounds[0] <= r.SP() && r.SP() < bounds[1]
}

// stubFrame returns the frame of a thread that is in the stub.
func (r *Registers) stubFrame() (f stub.Frame, base uint64, ok bool) {
	base, possible := stub.For(r.Arch).Base(r.PC())
	if !possible {
		return f, base, false
	}
	header, _ := Memory(r.tid).read(r.SP(), stub.HeaderSize(r.Arch))
	f, ok = stub.ReadFrame(r.Arch, base, header)
	return f, base, ok
}

// InStub reports whether the thread is making a call for us.
func (r *Registers) InStub() bool {
	_, _, in := r.stubFrame()
	return in
}

// leaveStub does what the rest of the stub would, if its transfer has just returned.
func (r *Registers) leaveStub(f *stub.Frame) error {
	const rcx = 2
	total := f.Result + uint64(r.Result())
	switch r.Arch {
	case regs.AMD64:
		r.Put(rcx, f.PC)
	case regs.ARM64:
		saved, err := Memory(r.tid).Words(r.Arch, f.TopAt(), len(f.Scratch))
		if err != nil {
			return err
		}
		copy(f.Scratch[:], saved)
	}
	for i, reg := range scratchRegisters(r.Arch) {
		r.Put(reg, f.Scratch[i])
	}
	f.Restore(&r.Set)
	r.setFlags(f.Flags)
	r.Call.Args = f.Args
	return r.SetResult(int64(total))
}

// newStep returns a step that makes the call with this name.
func newStep(arch *regs.Arch, name string, expect uint64, args ...uint64) stub.Step {
	step := stub.Step{Expect: expect}
	step.Number, _ = syscalls.Number(arch, name)
	copy(step.Args[:], args)
	return step
}
