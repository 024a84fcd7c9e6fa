package tracee

import (
	"encoding/binary"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// archOfSet tells the kind of thread by the size of its NT_PRSTATUS set.
func archOfSet(size int) *regs.Arch {
	if size != 34*8 {
		return nil
	}
	return regs.ARM64
}

const (
	svc     = 0xd4000001
	svcSize = 4
)

// readExtras fills in what is in register sets of its own.
//
// Before any stop but one at a system call, this kernel settles whether the call
// starts again, and forgets it. The instructions around the pc and x8 still tell.
func (r *Registers) readExtras() {
	var word [8]byte
	if _, err := transferSet(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_TLS, word[:]); err == nil {
		r.Put(regs.ThreadPointer, binary.LittleEndian.Uint64(word[:]))
	}
	if _, err := transferSet(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_SYSTEM_CALL, word[:4]); err == nil {
		if r.Call.Number = int(int32(binary.LittleEndian.Uint32(word[:]))); r.Call.Number != syscalls.None {
			return
		}
	}
	number, _ := r.Get(8)
	r.Call.Number = int(int32(number))
	switch around := r.peek(r.PC() - svcSize); {
	case around>>32 == svc:
		r.rewound = true
	case uint32(around) == svc && (r.Failed() || r.Call.MayBeCutShort(r.Result())) && r.readFirstArgument():
	default:
		r.Call.Number = syscalls.None
	}
}

// readFirstArgument gets what the result has overwritten in x0. The kernel still
// has it, and shows it in /proc while it believes that the thread is in a call.
// Were we to die meanwhile, that belief would do nothing: the result asks for no restart.
func (r *Registers) readFirstArgument() bool {
	if r.claimCall(r.Call.Number) != nil {
		return false
	}
	text, err := os.ReadFile(procfs.Path(r.tid) + "/syscall")
	_ = r.claimCall(syscalls.None)
	at, stopped := procfs.ParseSyscall(text)
	r.Call.Args[0] = at.Args[0]
	return err == nil && stopped
}

func (r *Registers) claimCall(number int) error {
	var word [4]byte
	binary.LittleEndian.PutUint32(word[:], uint32(number))
	_, err := transferSet(unix.PTRACE_SETREGSET, r.tid, unix.NT_ARM_SYSTEM_CALL, word[:])
	return err
}

// peek returns a word of the thread's memory, or zero.
func (r *Registers) peek(addr uint64) (word uint64) {
	_ = requestInto(unix.PTRACE_PEEKDATA, r.tid, uintptr(addr), unsafe.Pointer(&word))
	return word
}
