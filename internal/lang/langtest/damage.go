package langtest

import (
	"io"
	"math/rand/v2"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// CheckDamage takes a runtime through a dump of a process whose threads are all blocked, many times, with
// some words of its memory changed each time. The runtime must come through. It returns the number of
// calls that the undamaged dump has, so that the test can see that it reaches the runtime's code.
func CheckDamage(t *testing.T, pid int, detect lang.Detector, rounds int) (calls int) {
	t.Helper()
	process := Describe(t, pid)
	process.Files = new(lang.Files)
	threads := blockedThreads(t, &process)
	memory, seal := Remember(process.Memory)
	dump := func(memory io.ReaderAt) (calls int) {
		p := process
		p.Memory = memory
		runtime, taken := detect(&p), &snapshot.Process{PID: pid, Space: p.Space, Memory: memory}
		var copied vmem.Snapshot
		for _, thread := range threads {
			runtime.ThreadName(thread.TID)
			runtime.Prepare(thread.TID)
			copied.Reset(1 << 18)
			runtime.Capture(thread.TID, thread.Regs, &copied)
			thread.Stack, thread.Frames = &copied, append([]lang.Frame(nil), thread.Frames...)
			runtime.Frames(&thread)
			for _, f := range thread.Splice(nil, false) {
				if f.Via == unwind.ViaRuntime && f.Site != nil {
					calls++
				}
			}
			taken.Threads = append(taken.Threads, snapshot.Thread{TID: thread.TID})
		}
		runtime.Describe(taken)
		return calls
	}
	calls = dump(memory)
	seal()
	for round := range rounds {
		dump(&scrambled{memory, rand.New(rand.NewPCG(uint64(round), 0)), 2 << (round % 8)})
	}
	return calls
}

func blockedThreads(t *testing.T, p *lang.Process) (found []lang.Thread) {
	threads, err := p.Memory.(*ptrace.Process).Threads()
	if err != nil {
		t.Fatal(err)
	}
	walker := unwind.NewCache().NewWalker(p.Space, unwind.Options{})
	for _, thread := range threads {
		c := &ptrace.Capture{StackLimit: 2 << 20}
		if _, err := thread.Peek(c); err != nil {
			continue // one of the runtime's own has woken
		}
		walked := lang.Thread{TID: thread.TID, Regs: &c.Regs}
		for walker.Start(&c.Regs, &c.Stack); walker.Next(); {
			walked.Frames = append(walked.Frames, lang.Frame{Frame: walker.Frame()})
		}
		walked.End = walker.End()
		found = append(found, walked)
	}
	return found
}

// scrambled is memory in which about one read in some has a byte changed, or a word put in place of another.
type scrambled struct {
	io.ReaderAt
	random *rand.Rand
	oneIn  int
}

func (s *scrambled) ReadAt(data []byte, addr int64) (int, error) {
	n, err := s.ReaderAt.ReadAt(data, addr)
	if words := n / wordSize; words > 0 && s.random.IntN(s.oneIn) == 0 {
		data[s.random.IntN(n)] = byte(s.random.Uint32())
		copy(data[s.random.IntN(words)*wordSize:][:wordSize], data[s.random.IntN(words)*wordSize:])
	}
	return n, err
}
