package unwind_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/oracle"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// capture starts a scene and reads its main thread.
func capture(t testing.TB, program string, args ...string) (*symbols.Space, *ptrace.Capture) {
	t.Helper()
	process, err := ptrace.Open(blocked(t, program, args...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = process.Close() })
	c := &ptrace.Capture{}
	if _, err := process.Thread(process.PID()).Peek(c); err != nil {
		t.Fatal(err)
	}
	mappings, err := process.Mappings()
	if err != nil {
		t.Fatal(err)
	}
	target := symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}
	return symbols.NewCache(symbols.Options{}).NewSpace(target, mappings), c
}

func walk(w *unwind.Walker, c *ptrace.Capture) (frames int) {
	for w.Start(&c.Regs, &c.Stack); w.Next(); {
		frames++
	}
	return frames
}

var warmBuilds = map[string]string{"cfi": "-O2", "analysis": "-O2 " + oracle.NoTables, "unoptimised": "-O0"}

func TestWarmWalksDoNotAllocate(t *testing.T) {
	for name, flags := range warmBuilds {
		space, c := capture(t, scene(t, "cc", flags), "deep", "100")
		w := unwind.NewCache().NewWalker(space, unwind.Options{})
		if n := walk(w, c); n < 100 || w.End().Reason != unwind.Root {
			t.Fatalf("%s: %d frames, ending in %v", name, n, w.End())
		}
		if n := testing.AllocsPerRun(10, func() { walk(w, c) }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkWalk(b *testing.B) {
	for name, flags := range warmBuilds {
		b.Run(name, func(b *testing.B) {
			space, c := capture(b, scene(b, "cc", flags), "deep", "100")
			w := unwind.NewCache().NewWalker(space, unwind.Options{})
			frames := walk(w, c)
			b.ReportAllocs()
			for b.Loop() {
				walk(w, c)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*frames), "ns/frame")
		})
	}
}

func TestAShortCopyIsNotPassedOffAsWhole(t *testing.T) {
	space, c := capture(t, scene(t, "cc", "-O2"), "deep", "100")
	memory := stretch{c.Regs.SP(), c.Stack.Bytes(c.Regs.SP())[:200]}
	w := unwind.NewCache().NewWalker(space, unwind.Options{Guess: true})
	for w.Start(&c.Regs, memory); w.Next(); {
		if w.Frame().Via == unwind.ViaGuess {
			t.Error("a guess stands in for a larger copy")
		}
	}
	if end := w.End(); end.Reason != unwind.NotCopied || end.Addr-memory.start < 200-8 {
		t.Errorf("the walk of 200 bytes at %#x ends in %+v", memory.start, end)
	}
}

func TestWalkerFollowsUpdatesOfItsSpace(t *testing.T) {
	space, c := capture(t, scene(t, "cc", "-O2"), "plain")
	w, all, program := unwind.NewCache().NewWalker(space, unwind.Options{}), space.Map(), space.Main().Path
	space.Update(slices.DeleteFunc(slices.Clone(all), func(m vmem.Mapping) bool { return m.Path == program }))
	if walk(w, c); w.End().Reason != unwind.NoCode {
		t.Errorf("without the program, the walk ends in %v", w.End())
	}
	space.Update(all)
	if walk(w, c); w.End().Reason != unwind.Root {
		t.Errorf("with it, the walk ends in %v", w.End())
	}
}

func TestFunctionStartNeedsNoWalk(t *testing.T) {
	m, err := symbols.NewCache(symbols.Options{}).Open(scene(t, "cc", "-O2"), "")
	if err != nil {
		t.Fatal(err)
	}
	main, _ := m.Lookup("main")
	if start, ok := unwind.NewCache().FunctionStart(m, main.Addr+main.Size-1); !ok || start != main.Addr {
		t.Errorf("%+v starts at %#x, %v", main, start, ok)
	}
	if start, ok := unwind.NewCache().FunctionStart(m, 1<<40); ok || start != 0 {
		t.Errorf("what follows the code starts at %#x, %v", start, ok)
	}
}

// FuzzWalk walks a real process's code over a stack of anything. Since chance would never make an
// address, each word of the stack is a mapping and an offset in it, or a true word moved a little.
func FuzzWalk(f *testing.F) {
	space, c := capture(f, scene(f, "cc", "-O2 "+oracle.NoTables), "deep", "3")
	arch, sp, mappings := c.Regs.Arch, c.Regs.SP(), space.Map()
	truth := c.Stack.Bytes(sp)
	cache := unwind.NewCache()
	f.Add([]byte{}, uint8(0))
	f.Add([]byte("\x00\x01\x10\x00\x02\x80\x00\x00\x05\x01\x20\x11"), uint8(3))
	f.Add([]byte("\xff\x05\x00\x70\xfe\x81\x08\x00\x03\x83\x00\x00"), uint8(5))
	f.Fuzz(func(t *testing.T, edits []byte, settings uint8) {
		memory, registers := stretch{sp, slices.Clone(truth[:min(len(truth), 2048)])}, c.Regs
		for ; len(edits) >= 4; edits = edits[4:] {
			offset := uint64(binary.LittleEndian.Uint16(edits[2:]))
			value := sp + offset%2048
			if edits[1] < 0x80 {
				value = mappings[int(edits[1])%len(mappings)].Start + offset*7
			} else if edits[1] > 0x81 {
				value = arch.Word(memory.data[int(edits[1]&0x7f)*arch.WordSize:]) + offset
			}
			if edits[0] >= 0xc0 {
				registers.Put(regs.Reg(int(0xff-edits[0])%len(arch.Names)), value)
			} else {
				binary.LittleEndian.PutUint64(memory.data[int(edits[0])*arch.WordSize:], value)
			}
		}
		w := cache.NewWalker(space, unwind.Options{Method: unwind.Method(settings / 2 % 3), Guess: settings%2 == 1})
		seen := map[[2]uint64]int{}
		for w.Start(&registers, memory); w.Next(); {
			at := [2]uint64{w.Frame().PC, w.Frame().SP}
			if seen[at]++; seen[at] > 3 || len(seen) > len(memory.data) {
				t.Fatalf("the walk loops at %+v", w.Frame())
			}
		}
		if w.End().Reason > unwind.TooDeep {
			t.Error("the end has no reason")
		}
	})
}
