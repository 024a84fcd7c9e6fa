package unwind

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A stride is a stepper for which each frame has a caller, so many bytes further on.
type stride int64

func (s stride) Step(c *Cursor) Verdict { return c.Resume(c.Frame().PC, c.Frame().SP+uint64(s)) }

func TestEndlessStacksEnd(t *testing.T) {
	registers := regs.Set{Arch: regs.AMD64}
	registers.Put(regs.AMD64.PC, 0x1000)
	registers.Put(regs.AMD64.SP, 1<<40)
	space := symbols.NewCache(symbols.Options{}).NewSpace(symbols.Target{Arch: regs.AMD64}, nil)
	for step, want := range map[stride]struct {
		frames int
		reason Reason
	}{16: {maxFrames, TooDeep}, -16: {1 + maxStacks, BadFrame}, 0: {3, BadFrame}} {
		w, frames := NewCache().NewWalker(space, Options{}, step), 0
		testprog.Capped(t, 256, func() {
			for w.Start(&registers, &vmem.Snapshot{}); w.Next(); {
				frames++
			}
		})
		if frames != want.frames || w.End().Reason != want.reason {
			t.Errorf("with a stride of %d: %d frames, ending in %v", step, frames, w.End().Reason)
		}
	}
}

func TestRefusedFrameLeavesNoMark(t *testing.T) {
	var v visited
	v.reset(100)
	if !v.add(200, false) || v.add(100, false) || v.add(100, false) || !v.add(50, false) || v.add(200, false) {
		t.Errorf("%+v", v)
	}
}

func TestAnalysisGivesUp(t *testing.T) {
	testprog.Slow(t)
	const push, pop, step, ret, spin = "\x53", "\x5b", "\xf8", "\xc3", "\xeb\xfe"
	const callNextFunction = "\xe8\x01\x00\x00\x00" + ret
	for _, c := range []struct {
		name        string
		known       bool
		sound, past int
		code        func(n int) (before, after string) // the pc
	}{
		{"instructions", true, 1000, 200_000, func(n int) (string, string) { return push, strings.Repeat(step, n) + pop + ret }},
		{"the way back", false, 1000, 40 << 10, func(n int) (string, string) {
			return push + "\x75\x02" + pop + ret + strings.Repeat(step, n), spin
		}},
	} {
		for n, want := range map[int]bool{c.sound: true, c.past: false} {
			before, after := c.code(n)
			analyser := flow.NewAnalyser(abiOf(regs.AMD64).model, loose([]byte(before+after), c.known))
			testprog.Capped(t, 256, func() {
				if row, ok := analyser.Row(looseStart+uint64(len(before)), true); ok != want || ok && row.CFA.Offset != 16 {
					t.Errorf("%s, with %d: %+v, %v", c.name, n, row.CFA, ok)
				}
			})
		}
	}
	// Callees that are nested too deep are presumed to return, and are not read.
	code := &furthestRead{looseCode: loose([]byte(strings.Repeat(callNextFunction, 10_000)), true)}
	flow.NewAnalyser(abiOf(regs.AMD64).model, code).ToReturn(looseStart, true)
	if read := int(code.addr-looseStart) / len(callNextFunction); read < 32 || read > 34 {
		t.Errorf("it read %d functions", read)
	}
}

type furthestRead struct {
	looseCode
	addr uint64
}

func (c *furthestRead) Bytes(addr uint64) []byte {
	c.addr = max(c.addr, addr)
	return c.looseCode.Bytes(addr)
}

func TestFileCutShortUnderAWalk(t *testing.T) {
	whole := testprog.ReadFile(t, testprog.C(t, "unwind/steps/work.c", "-Wl,--eh-frame-hdr"))
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, whole, 0o600); err != nil {
		t.Fatal(err)
	}
	arch := openModule(t, path).arch
	mappings := vmem.Map{{End: uint64(len(whole)), Perm: vmem.Read | vmem.Exec, Path: path}}
	space := symbols.NewCache(symbols.Options{}).NewSpace(symbols.Target{Arch: arch}, mappings)
	main, _ := space.Main().Lookup("main")
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	registers := regs.Set{Arch: arch}
	registers.Put(arch.PC, main.Addr+space.Main().Bias)
	registers.Put(arch.SP, 1<<30)
	w := NewCache().NewWalker(space, Options{})
	if w.Start(&registers, &vmem.Snapshot{}); !w.Next() || w.Frame().Image == nil || w.Next() || w.End().Reason != NoUnwindInfo {
		t.Errorf("after %+v, the walk ends in %v", w.Frame(), w.End().Reason)
	}
	if space.Main().Name([]uint64{main.Addr}); !strings.Contains(strings.Join(space.Warnings(), ""), "cut short") {
		t.Errorf("warnings: %q", space.Warnings())
	}
}
