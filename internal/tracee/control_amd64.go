package tracee

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// Breakpoints is the addresses in a thread's debug registers, with zero in those that are off.
type Breakpoints [4]uint64

// Set gives the breakpoints to a stopped thread that has had old.
func (b *Breakpoints) Set(tid int, old *Breakpoints) error {
	const first, control = 848, 848 + 7*8 // u_debugreg in struct user
	var enabled uintptr
	for i, addr := range b {
		if addr != 0 {
			enabled |= 1 << (2 * i)
		}
	}
	// Whatever else fails, those that are no longer wanted go off.
	err := request(unix.PTRACE_POKEUSR, tid, control, 0)
	for i, addr := range b {
		if err == nil && addr != old[i] {
			err = request(unix.PTRACE_POKEUSR, tid, first+8*uintptr(i), uintptr(addr))
		}
	}
	if err != nil {
		return err
	}
	if enabled == 0 {
		const status, statusAtReset = first + 6*8, 0xffff0ff0
		return request(unix.PTRACE_POKEUSR, tid, status, statusAtReset)
	}
	return request(unix.PTRACE_POKEUSR, tid, control, enabled)
}

// ForgetCall keeps the kernel from restarting the thread's system call once the registers are written.
func (r *Registers) ForgetCall() {
	origAX := r.raw[15*8:][:8]
	if r.Arch == regs.I386 {
		origAX = r.raw[11*4:][:4]
	}
	for i := range origAX {
		origAX[i] = 0xff
	}
}
