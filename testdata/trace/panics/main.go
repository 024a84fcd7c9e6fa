// Panics recovers from faults at the first instruction of a function, and at the first after a call.
// It answers each line with what it saw, and installs a seccomp filter first if that is "sandbox".
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"
)

//go:noinline
func load(p *int) int { return *p }

//go:noinline
func same(p *int) *int { return p }

//go:noinline
func loadResult(p *int) int { return *same(p) + 1 }

//go:noinline
func length(text string) int { return len(text) }

func try(use func(*int) int, p *int) (outcome string) {
	defer func() {
		if cause := recover(); cause != nil {
			runtime.GC()
			stack := make([]byte, 4096)
			stack = stack[:runtime.Stack(stack, false)]
			outcome = fmt.Sprint(cause, "; whole ", strings.Contains(string(stack), "main.main"))
		}
	}()
	return fmt.Sprint(use(p))
}

// sandbox makes process_vm_readv fatal.
//
//go:noinline
func sandbox() {
	const noNewPrivileges, setSeccomp, modeFilter, kill, allow = 38, 22, 2, 0x80000000, 0x7fff0000
	forbidden := map[string]uint32{"amd64": 310, "386": 347}[runtime.GOARCH]
	if forbidden == 0 {
		forbidden = 270
	}
	code := []syscall.SockFilter{{Code: 0x20}, {Code: 0x15, K: forbidden, Jf: 1}, {Code: 6, K: kill}, {Code: 6, K: allow}}
	program := syscall.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	syscall.Syscall(syscall.SYS_PRCTL, noNewPrivileges, 1, 0)
	if _, _, errno := syscall.Syscall(syscall.SYS_PRCTL, setSeccomp, modeFilter, uintptr(unsafe.Pointer(&program))); errno != 0 {
		panic(errno)
	}
}

func main() {
	runtime.LockOSThread()
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() == "sandbox" {
			sandbox()
		}
		fmt.Println(try(load, new(int)), try(load, nil), try(loadResult, new(int)), try(loadResult, nil), length("one")+length("two"))
		fmt.Println("done")
	}
}
