package tracee

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
)

// Registers is the state of a stopped thread.
type Registers struct {
	regs.Set
	// Call is the system call that the thread is entering, in, or just leaving.
	Call syscalls.Call

	// rewound says that the thread is back before its call, with an argument where the result would be.
	rewound bool

	tid  int
	size int
	raw  [45 * 8]byte // the largest NT_PRSTATUS set, loong64's
}

// Read gets the registers of a stopped thread.
func (r *Registers) Read(tid int) (err error) {
	r.tid, r.rewound = tid, false
	r.size, err = transferSet(unix.PTRACE_GETREGSET, tid, unix.NT_PRSTATUS, r.raw[:])
	if err != nil {
		return err
	}
	arch := archOfSet(r.size)
	if arch == nil {
		return unix.ENOEXEC
	}
	r.Set = arch.Decode(r.raw[:r.size])
	r.Call = syscalls.Call{Arch: arch}
	for i, reg := range arch.SyscallArgs {
		r.Call.Args[i], _ = r.Get(reg)
	}
	r.readExtras()
	return nil
}

// Write gives the thread the registers as they now are.
func (r *Registers) Write() error {
	r.Encode(r.raw[:r.size])
	_, err := transferSet(unix.PTRACE_SETREGSET, r.tid, unix.NT_PRSTATUS, r.raw[:r.size])
	return err
}

// restartUnlessHandled is the kernel's ERESTARTNOHAND. With it for a result a call
// is made again, unless a real handler runs, in which case EINTR is the right result.
const restartUnlessHandled = 514

// Result is what the system call that the thread is leaving returns.
func (r *Registers) Result() int64 {
	if r.rewound {
		return -restartUnlessHandled
	}
	value, _ := r.Get(r.Arch.Result)
	if r.Arch.WordSize == 4 {
		return int64(int32(value))
	}
	return int64(value)
}

// SetResult changes what the system call that the thread is leaving returns.
func (r *Registers) SetResult(result int64) error {
	r.Put(r.Arch.Result, uint64(result))
	return r.Write()
}

// Failed reports whether the thread is leaving a system call with EINTR, or as good as that: see [Registers.RestartsOnSocket].
func (r *Registers) Failed() bool {
	return r.Call.Number != syscalls.None && (r.Result() == -int64(unix.EINTR) || r.RestartsOnSocket())
}

// ReadFloat gets a stopped thread's NT_PRFPREG set into buf, and returns the part that it filled.
func ReadFloat(tid int, buf []byte) []byte {
	size, err := transferSet(unix.PTRACE_GETREGSET, tid, unix.NT_PRFPREG, buf)
	if err != nil {
		size = 0
	}
	return buf[:size]
}
