package engine

// A program's own scheduler may take a thread away from some code with a signal, and bring it back much later.
// Where it will go on is then on no thread's stack.

import (
	"bytes"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/internal/procfs"
)

// findPreempted adds where goroutines may have been preempted. One has its pc near the top of its stack.
func (f *frozen) findPreempted() {
	const nearTop = 2048
	note := func(word uint64) {
		if slices.ContainsFunc(f.images, func(i image) bool { return i.holds(word) }) {
			f.resumed[word] = true
		}
	}
	for _, th := range f.threads {
		for _, words := range f.stackOf(th).Words {
			for _, word := range words[:min(len(words), nearTop/f.arch.WordSize)] {
				note(word)
			}
		}
	}
	process := &lang.Process{
		PID: f.process.PID(), Arch: f.arch, Space: f.symbols, Memory: f.process, Files: &f.engine.languages,
		LocalID: func(tid int) int { return tid }, Warn: func(string) {},
	}
	whole := golang.StackTops(process, nearTop, func(top []byte) {
		for ; len(top) >= f.arch.WordSize; top = top[f.arch.WordSize:] {
			note(f.arch.Word(top))
		}
	})
	// With one thread the runtime has not started, or has no monitor to preempt with.
	f.unknown = f.unknown || !whole && len(f.threads) > 1
}

// findSwitchedOut returns the pcs of the signal frames in all of memory, if the program may switch contexts in a timer's handler.
func (f *frozen) findSwitchedOut() []uint64 {
	if f.searched {
		return f.switchedOut
	}
	f.searched = true
	status, _ := procfs.ReadStatus(f.process.PID())
	timers := bit(unix.SIGALRM) | bit(unix.SIGVTALRM) | bit(unix.SIGPROF) | ^(bit(firstRealTime) - 1)
	mayHandleTimer := status.Mask("SigCgt")&timers != 0 || !kernel.HasSignalMasks()
	if mayHandleTimer && slices.ContainsFunc(f.images, image.switchesContexts) {
		var whole bool
		process := f.forPatching()
		f.switchedOut, whole = process.InterruptedAnywhere(f.mappings)
		f.unknown = f.unknown || !whole
	}
	return f.switchedOut
}

const firstRealTime = 34 // the C library has those before it

// switchesContexts reports whether an image calls swapcontext or setcontext. OpenSSL does, but never from a handler.
func (i image) switchesContexts() bool {
	names, _ := i.Section(".dynstr")
	_, isOpenSSL := i.Exported("ASYNC_start_job")
	return !isOpenSSL && slices.ContainsFunc([]string{"swapcontext", "setcontext"}, func(name string) bool {
		if names == nil && i.Main {
			_, linked := i.Lookup(name)
			return linked
		}
		_, defines := i.Exported(name)
		return !defines && bytes.Contains(names, []byte("\x00"+name+"\x00"))
	})
}
