// Steps is a chain of calls, which a test makes crash at each instruction of middle.
package main

import (
	"syscall"
	"unsafe"
)

var sink int

//go:noinline
func leaf(n int) int { return n*3 + sink }

//go:noinline
func middle(n int) int { return leaf(n) + n }

//go:noinline
func outer() { sink = middle(sink) }

func main() {
	// With no handler, the core shows the very instruction.
	var byDefault [4]uint64
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGILL), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	outer()
}
