// Package syscalls names each architecture's system calls, and knows what a stop does to them.
package syscalls

//go:generate go run generate.go

import (
	"slices"
	"strconv"

	"github.com/fpstack/fpstack/regs"
)

// None is the number of a thread that is not in a system call.
const None = -1

// Names returns an architecture's calls, indexed by number, with "" in the gaps.
func Names(arch *regs.Arch) []string {
	switch arch {
	case regs.AMD64:
		return amd64Names[:]
	case regs.I386:
		return i386Names[:]
	}
	return genericNames[:]
}

// Name returns the name of a call, or "syscall_N" for one that is newer than the tables.
func Name(arch *regs.Arch, number int) string {
	if name := known(arch, number); name != "" {
		return name
	}
	return "syscall_" + strconv.Itoa(number)
}

// Number finds a call by its name.
func Number(arch *regs.Arch, name string) (int, bool) {
	number := slices.Index(Names(arch), name)
	return number, number >= 0 && name != ""
}

func known(arch *regs.Arch, number int) string {
	if names := Names(arch); number >= 0 && number < len(names) {
		return names[number]
	}
	return ""
}
