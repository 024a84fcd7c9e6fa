package unwind

import (
	"encoding/binary"
	"strings"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/models"
	"github.com/fpstack/fpstack/internal/flow/x86"
	"github.com/fpstack/fpstack/regs"
)

// An abi is what unwinding must know of an architecture beyond its registers.
type abi struct {
	// addressMask strips a return address of its pointer authentication code.
	addressMask uint64
	record      frameRecord
	signals     []trampoline
	atEntry     *rule // of an empty frame
	// contextStarts are the routines that makecontext and Boost.Context plant
	// as the return address of a coroutine's function.
	contextStarts []pattern
	// threadStarts are the instructions with which a new thread calls its
	// function, in C libraries that have no CFI to say that nothing lies beyond.
	threadStarts []string
	syscall      string // the instruction
	// endsInCall reports whether the last instruction of code can be a call.
	endsInCall func(code []byte) bool
	model      *flow.Model
	// bareEpilogues says that a compiler's CFI may not follow the frame as it is taken down.
	bareEpilogues bool
}

// A frameRecord locates what a frame pointer points to, as offsets from it.
type frameRecord struct {
	savedFP, returnAddress, callerSP int64
	alignment                        uint64
	looseSP                          bool // callerSP is only a lower bound
}

// A pattern is the code that precedes a pc, and the code that is at it.
type pattern struct{ before, code string }

func (p pattern) matches(before, after []byte) bool {
	return strings.HasSuffix(string(before), p.before) && strings.HasPrefix(string(after), p.code)
}

// A trampoline is the code that a signal handler returns to, from one of its
// instructions on, and the registers that the kernel has saved for it.
type trampoline struct {
	before, code string     // what precedes the pc, and what is at it
	offset       uint64     // of the saved registers from the stack pointer
	order        []regs.Reg // the register in each word
}

func abiOf(arch *regs.Arch) (a *abi) {
	switch arch {
	case regs.AMD64:
		a = amd64ABI()
	case regs.I386:
		a = i386ABI()
	case regs.ARM64:
		a = arm64ABI()
	default:
		a = loong64ABI()
	}
	a.model = models.For(arch)
	a.atEntry = compile(emptyFrame(arch), arch)
	return a
}

// emptyFrame is the row that holds at the first instruction of any function.
func emptyFrame(arch *regs.Arch) *cfi.Row {
	row := &cfi.Row{CFA: cfi.Rule{Kind: cfi.Value, Base: arch.SP}, Return: arch.PC}
	if arch.Link == regs.None {
		row.CFA.Offset = int64(arch.WordSize)
		row.Regs[arch.PC] = cfi.Rule{Kind: cfi.Stored, Base: cfi.FrameAddress, Offset: -row.CFA.Offset}
	}
	return row
}

func amd64ABI() *abi {
	const (
		movRAX  = "\x48\xc7\xc0\x0f\x00\x00\x00" // mov $SYS_rt_sigreturn, %rax
		movEAX  = "\xb8\x0f\x00\x00\x00"
		syscall = "\x0f\x05"
		endbr   = "\xf3\x0f\x1e\xfa"
		jumpRBX = "\xff\xe3"
		context = 40 // ucontext.uc_mcontext
	)
	order := []regs.Reg{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16}
	return &abi{
		addressMask: ^uint64(0),
		syscall:     syscall,
		record:      frameRecord{savedFP: 0, returnAddress: 8, callerSP: 16, alignment: 8},
		signals: []trampoline{
			{"", movRAX + syscall, context, order}, {movRAX, syscall, context, order},
			{"", movEAX + syscall, context, order}, {movEAX, syscall, context, order},
		},
		contextStarts: []pattern{
			{"", "\x48\x89\xdc"}, {"", endbr + "\x48\x89\xdc"}, // mov %rbx, %rsp
			// Boost's finish: xor %rdi, %rdi; call _exit. With shadow stacks, a call and a jump to it.
			{jumpRBX, "\x48\x31\xff\xe8"}, {jumpRBX, endbr + "\x48\x31\xff\xe8"},
			{"\xe8\x02\x00\x00\x00", "\xff\xe5" + jumpRBX},
		},
		threadStarts: []string{
			"\x31\xed\x5f\x41\xff\xd1",                     // musl: xor %ebp, %ebp; pop %rdi; call *%r9
			"\x31\xed\x58\x5f\xff\xd0",                     // glibc's clone: xor %ebp, %ebp; pop %rax; pop %rdi; call *%rax
			"\x31\xed\x48\x83\xe4\xf0\x4c\x89\xc7\xff\xd2", // clone3: xor %ebp, %ebp; and $-16, %rsp; mov %r8, %rdi; call *%rdx
		},
		endsInCall: x86.EndsInCall,
	}
}

func i386ABI() *abi {
	const (
		movRT   = "\xb8\xad\x00\x00\x00" // mov $SYS_rt_sigreturn, %eax
		pop     = "\x58"                 // pop %eax: the signal's number
		mov     = "\xb8\x77\x00\x00\x00" // mov $SYS_sigreturn, %eax
		syscall = "\xcd\x80"
		context = 3*4 + 128 + 20 // the handler's arguments, siginfo, ucontext.uc_mcontext
		none    = regs.None
	)
	order := []regs.Reg{none, none, none, none, 7, 6, 5, 4, 3, 2, 1, 0, none, none, 8}
	return &abi{
		addressMask: 1<<32 - 1,
		syscall:     syscall,
		record:      frameRecord{savedFP: 0, returnAddress: 4, callerSP: 8, alignment: 4},
		signals: []trampoline{
			{"", movRT + syscall, context, order}, {movRT, syscall, context, order},
			{"", pop + mov + syscall, 4, order}, {pop, mov + syscall, 0, order}, {pop + mov, syscall, 0, order},
		},
		contextStarts: []pattern{{"", "\x8d\x24\x9c"}}, // lea (%esp,%ebx,4), %esp
		endsInCall:    x86.EndsInCall,
	}
}

func arm64ABI() *abi {
	const (
		mov     = "\x68\x11\x80\xd2" // mov x8, #SYS_rt_sigreturn
		syscall = "\x01\x00\x00\xd4"
		context = 128 + 176 + 8 // siginfo, ucontext.uc_mcontext, fault_address
	)
	order := countUp(nil, 33)
	return &abi{
		addressMask: 1<<48 - 1,
		syscall:     syscall,
		record:      frameRecord{savedFP: 0, returnAddress: 8, callerSP: 16, alignment: 8, looseSP: true},
		signals:     []trampoline{{"", mov + syscall, context, order}, {mov, syscall, context, order}},
		contextStarts: []pattern{
			{"", "\x1f\x20\x03\xd5\xe0\x03\x13\xaa"}, {"", "\x5f\x24\x03\xd5\xe0\x03\x13\xaa"}, // nop or bti c; mov x0, x19
			{"\x01\x4c\x00\xf9\xc0\x03\x5f\xd6", "\x00\x00\x80\xd2"}, // Boost: str x1, [x0, #0x98]; ret; then mov x0, #0
		},
		threadStarts: []string{
			"\xe1\x03\xc1\xa8\x20\x00\x3f\xd6",                 // musl: ldp x1, x0, [sp], #16; blr x1
			"\x1d\x00\x80\xd2\xe0\x03\x0c\xaa\x40\x01\x3f\xd6", // glibc: mov x29, #0; mov x0, x12; blr x10
		},
		endsInCall: func(code []byte) bool {
			op := lastWord(code)
			// bl; blr; blraa, blrab and their forms with a zero modifier
			return op>>26 == 0x25 || op&0xfffffc1f == 0xd63f0000 || op&0xfefff800 == 0xd63f0800
		},
	}
}

func loong64ABI() *abi {
	const (
		ori     = "\x0b\x2c\x82\x03" // ori $a7, $zero, SYS_rt_sigreturn
		addi    = "\x0b\x2c\x82\x02" // addi.w, to the same effect
		syscall = "\x00\x00\x2b\x00"
		context = 128 + 176 // siginfo, ucontext.uc_mcontext
	)
	order := countUp([]regs.Reg{regs.Loong64.PC}, 32)
	return &abi{
		addressMask: ^uint64(0),
		syscall:     syscall,
		record:      frameRecord{savedFP: -16, returnAddress: -8, callerSP: 0, alignment: 16},
		signals: []trampoline{
			{"", ori + syscall, context, order}, {ori, syscall, context, order},
			{"", addi + syscall, context, order}, {addi, syscall, context, order},
		},
		threadStarts:  []string{"\x74\x00\xc0\x28\x64\x20\xc0\x28\x81\x02\x00\x4c"}, // ld.d $t8, $sp, 0; ld.d $a0, $sp, 8; jirl $ra, $t8, 0
		bareEpilogues: true,                                                         // clang 19
		endsInCall: func(code []byte) bool {
			op := lastWord(code)
			return op>>26 == 0x15 || op>>26 == 0x13 && op&0x1f == 1 // bl; jirl $ra, ...
		},
	}
}

// countUp appends the first n registers.
func countUp(order []regs.Reg, n regs.Reg) []regs.Reg {
	for r := range n {
		order = append(order, r)
	}
	return order
}

// lastWord returns the last instruction of code where all are four bytes long.
func lastWord(code []byte) uint32 {
	if len(code) < 4 {
		return 0
	}
	return binary.LittleEndian.Uint32(code[len(code)-4:])
}
