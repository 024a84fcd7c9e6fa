package tracee

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Breakpoints is the addresses in a thread's debug registers, with zero in those that are off.
type Breakpoints [4]uint64

// Set gives the breakpoints to a stopped thread that has had old.
func (b *Breakpoints) Set(tid int, old *Breakpoints) error {
	const header, each, onInUserMode = 8, 16, 0xf<<5 | 2<<1 | 1
	var state [header + each*len(b)]byte // struct user_hwdebug_state
	used := header
	for i, addr := range b {
		if addr != 0 {
			binary.LittleEndian.PutUint64(state[header+each*i:], addr)
			binary.LittleEndian.PutUint32(state[header+each*i+8:], onInUserMode)
		}
		if addr != 0 || old[i] != 0 {
			used = header + each*(i+1)
		}
	}
	_, err := transferSet(unix.PTRACE_SETREGSET, tid, unix.NT_ARM_HW_BREAK, state[:used])
	return err
}

// ForgetCall has nothing to do: this kernel has settled a call's restart before the thread stops.
func (r *Registers) ForgetCall() {}
