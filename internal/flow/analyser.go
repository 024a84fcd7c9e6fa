package flow

import (
	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/regs"
)

const (
	// maxSteps bounds the instructions that one method follows for one question.
	maxSteps = 200_000
	// maxKept bounds the instructions that are kept between questions.
	maxKept = 1 << 17
)

// An Analyser answers questions about one module's code.
type Analyser struct {
	model *Model
	arch  *regs.Arch
	code  Code

	insts     map[uint64]*Inst // nil for what cannot be decoded
	callees   map[uint64]callee
	noReturn  map[uint64]bool // calls after which the code cannot go on
	endsCode  map[uint64]bool // whether a function is at times called not to return
	bodies    map[Extent]*run // nil for what is no function, or cannot be followed
	entries   map[uint64]bool // whether a block behaves as a function's entry
	unreached map[Extent][]uint64
	links     map[uint64][]Link // by the window that they lead into
	held      int               // instructions in bodies
	extents   [4]Extent         // the last few that were asked for
	budget    int
	depth     int // of callees being searched
}

// NewAnalyser returns an analyser for code.
func NewAnalyser(model *Model, code Code) *Analyser {
	a := &Analyser{model: model, arch: model.Arch, code: code, links: map[uint64][]Link{}, endsCode: map[uint64]bool{}}
	a.forget()
	return a
}

func (a *Analyser) forget() {
	a.insts, a.callees, a.unreached = map[uint64]*Inst{}, map[uint64]callee{}, map[Extent][]uint64{}
	a.bodies, a.entries, a.noReturn, a.held = map[Extent]*run{}, map[uint64]bool{}, map[uint64]bool{}, 0
}

// Row describes the frame at pc, which is a return address unless it is exact.
// If it can, it does so in terms of the stack pointer alone.
func (a *Analyser) Row(pc uint64, exact bool) (cfi.Row, bool) {
	if len(a.insts)+a.held > maxKept {
		a.forget()
	}
	row, ok := a.byAnyMethod(pc, exact)
	if ok && exact && a.mayJumpNowhere(pc) {
		atCall, known := a.byAnyMethod(pc, false)
		ok = known && atCall.CFA.Base == row.CFA.Base && atCall.CFA.Offset == row.CFA.Offset
	}
	return row, ok
}

func (a *Analyser) byAnyMethod(pc uint64, exact bool) (row cfi.Row, ok bool) {
	for _, method := range [...]func(uint64, bool) (cfi.Row, bool){a.fromEntry, a.fromParent, a.toReturn} {
		a.budget = maxSteps
		row, ok = method(pc, exact)
		if ok {
			break
		}
	}
	return row, ok
}

// mayJumpNowhere reports whether pc is a jump straight after a call that may not return.
// GCC points such a jump anywhere, so where it leads says nothing of the frame.
func (a *Analyser) mayJumpNowhere(pc uint64) bool {
	if inst := a.decode(pc); inst == nil || inst.Control != Jump {
		return false
	}
	_, call := a.callBefore(pc)
	return call != nil && a.function(pc).Entry != pc && a.endsCodeElsewhere(call.Target) && !a.isCalled(pc)
}

// MustJump reports whether every path from pc ends in a jump to a computed address,
// and whether there is no branch or call on the way.
func (a *Analyser) MustJump(pc uint64) (must, straight bool) {
	a.budget = maxSteps
	r := a.newRun()
	must = r.explore(pc, initialState(a.arch)) && len(r.switches) > 0 && len(r.exits) == 0 && !r.deadEnd
	return must, len(r.blocks) == 1 && len(r.called) == 0
}

// NextCalls returns the return addresses of the calls that come first within a few
// instructions of pc, and whether every path comes to one.
func (a *Analyser) NextCalls(pc uint64) (returnAddresses []uint64, all bool) {
	const reach = 12
	all = true
	var follow func(addr uint64, left int)
	follow = func(addr uint64, left int) {
		switch inst := a.decode(addr); {
		case inst == nil || left == 0 || inst.Ends():
			all = false
		case inst.Control == Call:
			returnAddresses = append(returnAddresses, addr+uint64(inst.Len))
		default:
			follow(addr+uint64(inst.Len), left-1)
			if inst.Target != 0 {
				follow(inst.Target, left-1)
			}
		}
	}
	follow(pc, reach)
	return returnAddresses, all
}

// A Destination is an address, or the address of the word that holds one. It is zero if unknown.
type Destination struct {
	Addr     uint64
	Indirect bool
}

// Callee returns where the call before pc leads.
func (a *Analyser) Callee(pc uint64) Destination {
	if _, call := a.callBefore(pc); call != nil {
		return a.destination(call)
	}
	return Destination{}
}

// TailCalls returns where the function at entry may leave for.
func (a *Analyser) TailCalls(entry uint64) (all []Destination) {
	a.budget = maxSteps
	if r := a.body(a.function(entry)); r != nil {
		for addr := range r.exits {
			all = append(all, a.destination(a.decode(addr)))
		}
	}
	return all
}

func (a *Analyser) destination(inst *Inst) Destination {
	if inst.Through != 0 {
		return Destination{inst.Through, true}
	}
	if word, isStub := a.stub(inst.Target); isStub {
		return Destination{word, true}
	}
	return Destination{Addr: inst.Target}
}

// Starts reports whether pc is in the straight run of code that begins at a
// program's entry point and makes its first call.
func (a *Analyser) Starts(entry, pc uint64, exact bool) bool {
	const maxLength = 64
	reached, calls := false, false
	a.budget = maxSteps
	for addr, n := entry, 0; n < maxLength && address(pc, exact)-entry < 16*maxLength; n++ {
		inst := a.decode(addr)
		if inst == nil || inst.Control == Return {
			return false
		}
		reached = reached || address(pc, exact)-addr < uint64(inst.Len)
		calls = calls || inst.Control == Call
		if inst.Ends() || inst.Control == Call && a.afterCall(inst, addr).returns == never {
			break
		}
		addr += uint64(inst.Len)
	}
	return reached && calls
}

// address is a byte of the instruction that a frame is at.
func address(pc uint64, exact bool) uint64 {
	if exact {
		return pc
	}
	return pc - 1
}

func (a *Analyser) decode(addr uint64) *Inst {
	inst, ok := a.insts[addr]
	if !ok {
		if decoded, ok := a.model.Decode(a.code.Bytes(addr), addr); ok {
			inst = &decoded
		}
		a.insts[addr] = inst
	}
	return inst
}

func (a *Analyser) function(addr uint64) Extent {
	for _, f := range a.extents {
		if f.Start <= addr && addr < f.End {
			return f
		}
	}
	copy(a.extents[1:], a.extents[:])
	a.extents[0] = a.code.Function(addr)
	return a.extents[0]
}

// pushed is the size of an empty frame: what a call puts on the stack.
func (a *Analyser) pushed() int64 {
	if a.arch.Link == regs.None {
		return int64(a.arch.WordSize)
	}
	return 0
}

// returnAddress is its value in a run from a function's entry.
func (a *Analyser) returnAddress() value {
	if a.arch.Link == regs.None {
		return value{origin: origin{kind: loaded, reg: a.arch.SP}}
	}
	return initialValue(a.arch.Link)
}

// stackAlignment is that of the stack pointer at a call, in each ABI that we support.
const stackAlignment = 16
