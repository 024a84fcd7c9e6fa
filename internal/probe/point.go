package probe

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// A Module is an ELF file that points are looked for in.
type Module struct {
	*symbols.Module
	Path string
	Arch *regs.Arch
	Main bool // it is the executable
}

// A Point is one spot that a probe means.
type Point struct {
	Probe *Probe
	Name  string // as a probe would name just this one; untrusted
	// Addr is the ELF address of an instruction or of a Marker's pointer, or a system call's number.
	Addr      uint64
	Semaphore uint64 // the ELF address of a counter that turns a static marker on, or zero
	Indirect  bool   // Addr is an IFUNC's resolver
	Go        bool   // it is in a Go function
	// Unsure says that Addr is not known to be the start of an instruction.
	Unsure bool
	// SmallStack says that it is in Go code that may have used up its stack's reserve.
	SmallStack bool
	// Within says that it is in Go code but not at an entry, so that the goroutine may be in no register.
	Within bool
	// CalledBack says that C can call its module's Go code, so that a goroutine's stack may lead to another.
	CalledBack bool

	Allocator *Allocator // for a point of [Allocations]
	Size      uint64     // of an Allocator's code
	InProgram bool       // an Allocator is the executable's own

	onStack  bool // it is in Go's assembly, which takes no argument in a register
	args     []arg
	operands []operand // by position
}

// Returns reports whether a hit of a function's point waits for the call to return.
func (p *Point) Returns() bool {
	if p.Allocator != nil {
		return p.Allocator.Size != 0
	}
	return p.Probe.Kind == Function && slices.ContainsFunc(p.args, func(a arg) bool { return a.atReturn() })
}

// InModule reports whether the probe applies to a module. "libc" is enough for libc.so.6.
func (p *Probe) InModule(m Module) bool {
	if p.module == "" {
		return p.Kind != Syscall && (p.Kind != Address || m.Main)
	}
	if strings.Contains(p.module, "/") {
		resolved, _ := filepath.Abs(p.module)
		resolved, _ = filepath.EvalSymlinks(resolved)
		return glob(p.module, m.Path) || resolved == m.Path
	}
	base := path.Base(m.Path)
	return glob(p.module, base) || glob(p.module+".*", base)
}

// Find returns the probe's points in a module, in order of address.
func (p *Probe) Find(m Module) (points []Point, err error) {
	if !p.InModule(m) {
		return nil, nil
	}
	switch {
	case p.allocations:
		points = findAllocators(m)
	case p.Kind == Static:
		points = p.findStatic(m)
	case p.Kind == Marker:
		points = p.findMarkers(m)
	case p.Kind == Address:
		points = []Point{{Name: p.Where, Addr: p.offset, Unsure: true}}
	default:
		points = p.findFunctions(m)
	}
	// Of a function's aliases, the shortest is the one that people know.
	slices.SortFunc(points, func(a, b Point) int {
		return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	points = slices.CompactFunc(points, func(a, b Point) bool { return a.Addr == b.Addr })
	for i := range points {
		if err := p.complete(&points[i], m); err != nil {
			return nil, fmt.Errorf("%s in %s: %w", points[i].Name, path.Base(m.Path), err)
		}
	}
	return points, nil
}

// Calls returns the points of a Syscall probe.
func (p *Probe) Calls(arch *regs.Arch) (points []Point) {
	for number, name := range syscalls.Names(arch) {
		if p.Kind == Syscall && name != "" && glob(p.name, name) {
			args := p.args
			if p.unnamed {
				args = slices.Concat(args[:syscalls.Arity(arch, name)], args[6:])
			}
			points = append(points, Point{Probe: p, Name: "syscall:" + name, Addr: uint64(number), args: args})
		}
	}
	return points
}

func (p *Probe) complete(point *Point, m Module) error {
	point.Probe, point.args = p, p.args
	if p.Kind != Static {
		point.operands = point.callOperands(m.Arch)
	} else if len(p.args) == 0 {
		for i := range point.operands {
			point.args = append(point.args, positional(i+1))
		}
	}
	for _, a := range p.args {
		if _, ok := register(m.Arch, a.register); a.from == fromRegister && !ok {
			return fmt.Errorf("%s has no register %%%s; arg1, arg2 and so on work on every machine", m.Arch.Name, a.register)
		}
		if a.position > len(point.operands) {
			return fmt.Errorf("it has no arg%d, only %d arguments", a.position, len(point.operands))
		}
	}
	if point.onStack && point.Returns() {
		return errors.New("it is written in Go's assembly, whose calls cannot be followed to their returns")
	}
	if point.Go && m.Arch == regs.I386 && point.Returns() {
		return errors.New("the returns of Go functions are not followed in a 32-bit program")
	}
	if p.Kind == Address || p.Kind == Static {
		function, known := m.SymbolAt(point.Addr)
		point.Go = isGoCode(m, point.Addr)
		point.Within, point.SmallStack = point.Go, point.Go && (!known || !checksStack(m, function))
	}
	point.SmallStack = point.SmallStack || point.Within && point.Returns()
	if point.Unsure {
		return point.checkBoundary(m)
	}
	return nil
}

// checkBoundary decodes up to the point, since a breakpoint inside an instruction would change it.
func (p *Point) checkBoundary(m Module) error {
	if start, end, _ := m.Text(); p.Addr < start || p.Addr >= end {
		return fmt.Errorf("the code is at %#x to %#x; give the address as objdump shows it", start, end)
	}
	symbol, known := m.SymbolAt(p.Addr)
	start := symbol.Addr
	if !known {
		start, known = unwind.NewCache().FunctionStart(m.Module, p.Addr)
	}
	if !known {
		return nil
	}
	at, decoded := isa.For(m.Arch).Boundary(m.Bytes(start), p.Addr-start)
	if decoded && start+at != p.Addr {
		return fmt.Errorf("%#x is inside an instruction; the next one starts at %#x", p.Addr, start+at)
	}
	p.Unsure = !decoded
	return nil
}

// callOperands says where a function's integer arguments are when it is entered.
func (p *Point) callOperands(arch *regs.Arch) []operand {
	registers := arch.CallArgs
	if p.onStack {
		registers = nil
	} else if p.Go {
		registers = isa.For(arch).GoArgs
	}
	word, onStack := arch.WordSize, 0
	if arch.Link == regs.None || p.Go {
		onStack = word // past the return address, or the slot for it
	}
	operands := make([]operand, mostPositions)
	for i := range operands {
		o := operand{base: arch.SP, index: regs.None, size: word}
		if i < len(registers) {
			o.base = registers[i]
		} else {
			o.memory, o.offset = true, uint64(onStack+(i-len(registers))*word)
		}
		operands[i] = o
	}
	return operands
}
