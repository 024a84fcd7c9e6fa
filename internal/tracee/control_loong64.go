package tracee

import "errors"

// Breakpoints is empty, since debug registers are not used on this machine.
type Breakpoints [0]uint64

// Set always fails.
func (b *Breakpoints) Set(int, *Breakpoints) error { return errors.ErrUnsupported }

// ForgetCall keeps the kernel from restarting the thread's system call once the
// registers are written. The kernel notes a call in the place of the zero register.
func (r *Registers) ForgetCall() { r.Put(0, 0) }
