package golang

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// madeUp is memory whose every word is a function of its address.
type madeUp func(addr uint64) uint64

func (word madeUp) ReadAt(data []byte, addr int64) (int, error) {
	for i := 0; i+8 <= len(data); i += 8 {
		binary.LittleEndian.PutUint64(data[i:], word(uint64(addr)+uint64(i)))
	}
	return len(data), nil
}

// over returns the test's own runtime, reading other memory.
func over(t *testing.T, memory madeUp) (r *Runtime, warnings *string) {
	p, warnings := self(t), new(string)
	p.Warn = func(line string) { *warnings += line }
	r = loaded(t, p)
	r.target.Memory, r.memory = memory, remote.New(memory, r.arch)
	return r, warnings
}

// nowhere is an address at which the test has no mapping.
const nowhere = 1 << 55

func TestEndlessListsAreCutOff(t *testing.T) {
	r, _ := over(t, func(addr uint64) uint64 {
		if addr == nowhere+8 || addr == nowhere+16 {
			return 2 * maxGoroutines
		}
		return nowhere + 4096
	})
	r.module.bss = span{nowhere, nowhere + 24}
	testprog.Capped(t, 72, func() {
		if all, err := r.allGoroutines(); len(all) != maxGoroutines || err == nil {
			t.Errorf("%d goroutines: %v", len(all), err)
		}
	})
	r, warnings := over(t, func(addr uint64) uint64 { return addr + 8 })
	r.threads.head = nowhere
	testprog.Capped(t, 24, r.readThreads)
	if len(r.threads.all) != maxThreads || !strings.Contains(*warnings, "first 65536 threads") {
		t.Errorf("%d threads, and the warnings %q", len(r.threads.all), *warnings)
	}
}

func TestEndlessStacksEndEarly(t *testing.T) {
	r, _ := over(t, nil)
	pc := r.module.text.lo
	for p := r.infoAt(pc); p == nil || p.role != ordinary || p.frameSize != 16 || r.infoAt(pc+1) == nil; p = r.infoAt(pc) {
		pc++
	}
	pc++ // a return address
	parked := &g{pc: pc, sp: nowhere, stack: span{nowhere, nowhere + 1<<40}}
	if read := parked.inUse(); read.hi-read.lo != maxGoroutineStack {
		t.Fatalf("it would read %+v", read)
	}
	data := bytes.Repeat(binary.LittleEndian.AppendUint64(nil, pc), 4*maxTraceFrames)
	s := newStackSet(r)
	s.budget = 1000 // the whole budget takes a gigabyte
	testprog.Capped(t, 256, func() {
		if got := s.walk(parked, data); got.end != "too deep" || len(got.frames) > 1000 || len(s.path) != maxTraceFrames {
			t.Errorf("%d frames of %d, and then %s", len(got.frames), len(s.path), got.end)
		}
	})
	s.steps, s.budget = 10, 1000
	if s.walk(parked, data).end != "too deep" || len(s.path) != 10 {
		t.Errorf("it took %d steps", len(s.path))
	}
}

func TestStacksAreReadOnlySoFar(t *testing.T) {
	l, allowed := lister{budget: maxStackBytes}, 0
	for l.allow(span{0, maxGoroutineStack}) != (remote.Range{}) {
		allowed++
	}
	r, _ := over(t, func(uint64) uint64 { return 0 })
	var snapshot vmem.Snapshot
	snapshot.Reset(2 * maxOtherStack)
	testprog.Capped(t, 4, func() { r.copyStack(&snapshot, span{nowhere, nowhere + 1<<40}, nowhere) })
	if copied := len(snapshot.Bytes(nowhere)); allowed != 256 || copied != maxOtherStack {
		t.Errorf("%d stacks of goroutines, and %d bytes of a thread's", allowed, copied)
	}
}

func TestEndlessNamesAreCutWithAMark(t *testing.T) {
	r, warnings := over(t, nil)
	table, err := parseTable(regs.I386, endlessTable(), make([]byte, inlineEntrySize))
	if err != nil {
		t.Fatal(err)
	}
	table.names, r.module.table = bytes.Repeat([]byte("x"), 2*maxText), table
	name := func() []call { return r.callsAt(&pcInfo{addr: r.module.text.lo, module: r.module}) }
	testprog.Capped(t, 24, func() {
		if calls := name(); len(calls) != maxInlined+2 || calls[maxInlined].function != "…" || calls[0].function != strings.Repeat("x", maxText)+"…" {
			t.Errorf("%d calls", len(calls))
		}
		r.infoText *= maxInfoText / r.infoText // as after many such places
		name()
		if name()[0].function != "" || !strings.Contains(*warnings, "256 MiB of names") {
			t.Errorf("the warnings are %q", *warnings)
		}
	})
}

// The line at pc may be an inlined call's, so it must not pass for the function's own.
func TestNoLineWhereInliningIsUnknown(t *testing.T) {
	table, err := parseTable(regs.I386, endlessTable(), make([]byte, inlineEntrySize))
	if err != nil {
		t.Fatal(err)
	}
	table.values = []byte{0, 16, 16} // 7, all through
	f, _ := table.find(0)
	f.record[funcSize+4*inlineIndexTable] = byte(len(table.values)) // a search that fails
	if calls := f.calls(0); len(calls) != 1 || calls[0].line != 0 || f.callAt(0, "", 0).line != 7 {
		t.Errorf("the calls are %+v", calls)
	}
}

func TestNoRoomIsMadeForAStackThatIsNotThere(t *testing.T) {
	b := remote.Batch{Memory: self(t).Memory}
	testprog.Capped(t, 1, func() {
		b.Each([]remote.Range{{Start: nowhere, End: nowhere + maxGoroutineStack}}, func(_ int, data []byte) {
			if data != nil {
				t.Errorf("%d bytes", len(data))
			}
		})
	})
}

func TestLongTablesAreSearchedOnlySoOften(t *testing.T) {
	const runs = maxRuns - 1
	f := function{table: &table{quantum: 1, values: append([]byte{0}, bytes.Repeat([]byte{2, 1}, runs)...)}}
	langtest.CheckAllowance(t, &f.searching, func() bool {
		value, ok := f.value(1, runs-1)
		return ok && value == runs-1
	})
}
