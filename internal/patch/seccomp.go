package patch

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// Calls is a set of the kinds of system call that a process makes for us.
type Calls int

// The kinds.
const (
	HandlerCalls Calls = 1 << iota // at any hit
	FetchCalls                     // at a hit that reads memory beyond the stack
	SetUpCalls                     // those that we inject
	AllCalls     = HandlerCalls | FetchCalls | SetUpCalls
)

// ourCalls has each call with the arguments that are always the same, by their index.
var ourCalls = []struct {
	kind Calls
	name string
	args map[int]uint32
}{
	{HandlerCalls, "futex", map[int]uint32{1: 0}},
	{HandlerCalls, "futex", map[int]uint32{1: 1}},
	{HandlerCalls, "gettid", nil},
	{HandlerCalls, "clock_gettime", map[int]uint32{0: unix.CLOCK_MONOTONIC}},
	{FetchCalls, "process_vm_readv", nil},
	{SetUpCalls, "memfd_create", map[int]uint32{1: unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING}},
	{SetUpCalls, "mmap", map[int]uint32{2: readWrite}},
	{SetUpCalls, "mmap", map[int]uint32{2: readExecute}},
	{SetUpCalls, "madvise", map[int]uint32{2: unix.MADV_WIPEONFORK}},
	{SetUpCalls, "madvise", map[int]uint32{2: unix.MADV_DONTDUMP}},
	{SetUpCalls, "munmap", nil},
	{SetUpCalls, "close", nil},
	{SetUpCalls, "getpid", nil},
	{SetUpCalls, "rt_sigprocmask", nil},
	{SetUpCalls, "rt_sigaction", nil},
}

var auditArchs = map[*regs.Arch]uint32{
	regs.AMD64: unix.AUDIT_ARCH_X86_64, regs.I386: unix.AUDIT_ARCH_I386, regs.ARM64: unix.AUDIT_ARCH_AARCH64, regs.Loong64: unix.AUDIT_ARCH_LOONGARCH64,
}

// Allowed returns the kinds of call that a seccomp filter is sure to allow.
func Allowed(arch *regs.Arch, filter []unix.SockFilter) Calls {
	const firstArgument = 4 // in struct seccomp_data, after the number, the architecture and the pc
	allowed := AllCalls
	for _, call := range ourCalls {
		if call.name == "mmap" {
			call.name = mmap(arch)
		}
		number, _ := syscalls.Number(arch, call.name)
		run := filterRun{filter: filter, data: [16]word{{uint32(number), true}, {auditArchs[arch], true}}, seen: map[filterState]bool{}}
		for i, value := range call.args {
			run.data[firstArgument+2*i], run.data[firstArgument+2*i+1] = word{value, true}, word{0, true}
		}
		if !run.allows(filterState{}) {
			allowed &^= call.kind
		}
	}
	return allowed
}

// A word of a filter's machine is zero if it is not known.
type word struct {
	value uint32
	known bool
}

type filterState struct {
	pc      int
	a, x    word
	scratch [unix.BPF_MEMWORDS]word
}

// A filterRun runs classic BPF, and takes both ways at a test of what is not known.
type filterRun struct {
	filter []unix.SockFilter
	data   [16]word
	seen   map[filterState]bool
}

// allows reports whether every way on from a state allows the call. No jump goes backwards.
func (r *filterRun) allows(s filterState) bool {
	const mostStates = 1 << 14
	for ; s.pc < len(r.filter) && len(r.seen) < mostStates; s.pc++ {
		if r.seen[s] {
			return true
		}
		r.seen[s] = true
		i := r.filter[s.pc]
		operand := word{i.K, true}
		if i.Code&unix.BPF_X != 0 {
			operand = s.x
		}
		switch class := i.Code & 7; {
		case i.Code == unix.BPF_RET|unix.BPF_K:
			action := i.K & unix.SECCOMP_RET_ACTION_FULL
			return action == unix.SECCOMP_RET_ALLOW || action == unix.SECCOMP_RET_LOG
		case i.Code == unix.BPF_JMP|unix.BPF_JA:
			s.pc += int(i.K)
		case class == unix.BPF_JMP && (!s.a.known || !operand.known):
			taken := s
			taken.pc += 1 + int(i.Jt)
			if !r.allows(taken) {
				return false
			}
			s.pc += int(i.Jf)
		case class == unix.BPF_JMP && holds(i.Code, s.a.value, operand.value):
			s.pc += int(i.Jt)
		case class == unix.BPF_JMP:
			s.pc += int(i.Jf)
		case !r.compute(&s, i, operand):
			return false
		}
	}
	return false
}

func holds(code uint16, a, b uint32) bool {
	switch code & 0xf0 {
	case unix.BPF_JEQ:
		return a == b
	case unix.BPF_JGT:
		return a > b
	case unix.BPF_JGE:
		return a >= b
	}
	return a&b != 0
}

// compute carries out an instruction that does not branch. It reports false for one that may end the filter, or is rare.
func (r *filterRun) compute(s *filterState, i unix.SockFilter, operand word) bool {
	const toX, toA = unix.BPF_MISC | unix.BPF_TAX, unix.BPF_MISC | unix.BPF_TXA
	scratch := &s.scratch[i.K%unix.BPF_MEMWORDS]
	switch code := i.Code; {
	case code == unix.BPF_LD|unix.BPF_W|unix.BPF_ABS:
		s.a = r.data[i.K/4%uint32(len(r.data))]
	case code == unix.BPF_LD|unix.BPF_IMM:
		s.a = operand
	case code == unix.BPF_LD|unix.BPF_MEM:
		s.a = *scratch
	case code == unix.BPF_LDX|unix.BPF_MEM:
		s.x = *scratch
	case code == unix.BPF_ST:
		*scratch = s.a
	case code == unix.BPF_STX:
		*scratch = s.x
	case code == toX:
		s.x = s.a
	case code == toA:
		s.a = s.x
	case code == unix.BPF_ALU|unix.BPF_AND|unix.BPF_K:
		s.a = word{s.a.value & i.K, s.a.known || i.K == 0}
	case code&7 == unix.BPF_ALU && code&0xf0 != unix.BPF_DIV:
		s.a = word{}
	default:
		return false
	}
	return true
}
