package launch

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"reflect"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// signalState is the part of a process's signal handling that an exec hands on.
type signalState struct {
	ignored [65]bool
	blocked uint64
}

// inheritedSignals returns the state that we were started with. Go's runtime
// changes it before any of our code runs, and no API gives what it was, so we
// read the runtime's own copy. Without a symbol table to find that by, we get
// what the runtime left alone: SIGHUP, SIGINT and job control, and most of the mask.
func inheritedSignals() (s signalState) {
	for signal := range s.ignored {
		var now tracee.Sigaction
		_ = tracee.SwapSigaction(uintptr(signal), nil, &now)
		s.ignored[signal] = now.Handler == tracee.Ignore
	}
	var mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask)
	s.blocked = mask.Val[0]

	saved := savedByRuntime()
	if handlers := saved[0]; len(handlers) == 8*len(s.ignored) {
		for signal := range s.ignored {
			s.ignored[signal] = s.ignored[signal] || binary.NativeEndian.Uint64(handlers[8*signal:]) == tracee.Ignore
		}
	}
	if len(saved[1]) == 8 {
		s.blocked = binary.NativeEndian.Uint64(saved[1])
	}
	return s
}

func savedByRuntime() [][]byte { return ownVariables("runtime.fwdSig", "runtime.initSigmask") }

// KnowsInheritedSignals reports whether a command gets the whole signal state that we were started with.
func KnowsInheritedSignals() bool {
	saved := savedByRuntime()
	return len(saved[0]) > 0 && len(saved[1]) > 0
}

// ownVariables returns the bytes of some of our own variables; nil for one that cannot be found.
func ownVariables(names ...string) [][]byte {
	values := make([][]byte, len(names))
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return values
	}
	defer self.Close()
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return values
	}
	defer memory.Close()
	symbols, _ := self.Symbols()
	find := func(name string) (found elf.Symbol) {
		for _, symbol := range symbols {
			if symbol.Name == name {
				return symbol
			}
		}
		return found
	}
	bias := uint64(reflect.ValueOf(runtime.GC).Pointer()) - find("runtime.GC").Value
	for i, name := range names {
		symbol := find(name)
		value := make([]byte, symbol.Size)
		if _, err := memory.ReadAt(value, int64(symbol.Value+bias)); err == nil {
			values[i] = value
		}
	}
	return values
}
