package node

import (
	"io"
	"maps"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// A subject is a real Node.js, blocked in a scene and read from this process.
type subject struct {
	lang.Process
	process  *ptrace.Process
	capture  ptrace.Capture
	physical []lang.Frame // of the last walk
	rules    *unwind.Cache
}

func open(t testing.TB, pid int) *subject {
	s := &subject{Process: langtest.Describe(t, pid), rules: unwind.NewCache()}
	s.process = s.Memory.(*ptrace.Process)
	var err error
	ptrace.Trace(func(tracer *ptrace.Tracer) bool {
		err = tracer.Stop(s.process.Thread(pid), &s.capture)
		return false
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// names walks and weaves the stack, and returns the JavaScript functions.
func (s *subject) names(r lang.Runtime) (names []string, end unwind.End) {
	var frames []lang.Frame
	r.Prepare(s.PID)
	walker := s.rules.NewWalker(s.Space, unwind.Options{}, r.Stepper())
	walker.Start(&s.capture.Regs, &s.capture.Stack)
	for walker.Next() {
		frames = append(frames, lang.Frame{Frame: walker.Frame()})
	}
	s.physical = slices.Clone(frames)
	thread := lang.Thread{Regs: &s.capture.Regs, Stack: &s.capture.Stack, Frames: frames}
	r.Frames(&thread)
	for _, frame := range thread.Splice(nil, s.Plumbing) {
		if frame.Site != nil {
			for _, call := range frame.Site.Calls {
				names = append(names, call.Function)
			}
		}
	}
	return names, walker.End()
}

// afresh returns a runtime that has read nothing of the heap yet, and reads it through memory.
func (r *runtime) afresh(memory io.ReaderAt) *runtime {
	return &runtime{process: r.process, layout: r.layout, machine: r.machine, builtins: r.builtins, heap: newHeap(&lang.Process{Memory: memory, Arch: r.process.Arch}, r.layout)}
}

// FuzzHeap damages a real heap, and one of the constants that describe it.
func FuzzHeap(f *testing.F) {
	var trials []func(*testing.T, []byte, uint16, int32)
	for i, node := range nodes(f) {
		trials = append(trials, heapTrial(f, node))
		for _, flip := range []uint64{1 << 3, 1 << 32, 1 << 62} {
			for read := byte(3); read < 100; read += 24 {
				var edits []byte
				for index := byte(0); index < lineSize/word; index += 5 {
					edits = langtest.Edit(edits, read, index, flip)
				}
				f.Add(uint(i), edits, uint16(read), int32(0))
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint, edits []byte, constant uint16, flip int32) {
		trials[which%uint(len(trials))](t, edits, constant, flip)
	})
}

func heapTrial(f *testing.F, node string) func(*testing.T, []byte, uint16, int32) {
	p := startScenes(f, node, "mixed")
	awaitScene(f, p)
	s := open(f, p.PID)
	s.Memory, _ = langtest.Remember(s.Memory)
	sound := Detect(&s.Process).(*runtime)
	if names, _ := s.names(sound); !slices.Contains(names, "middle") {
		f.Fatalf("with no damage, the frames are %q", names)
	}
	// Counting the lines of long scripts would take most of the time.
	maps.DeleteFunc(sound.scripts, func(_ scriptKey, s *script) bool { return len(s.starts) < 150 })
	constants := scanSymbols(sound.builtins.image).constants
	keys := slices.Sorted(maps.Keys(constants))
	return func(t *testing.T, edits []byte, constant uint16, flip int32) {
		key := keys[int(constant)%len(keys)]
		constants[key] ^= int64(flip)
		layout, err := newLayout(constants)
		constants[key] ^= int64(flip)
		if err != nil {
			return
		}
		memory := &langtest.Damaged{ReaderAt: s.Memory, Edits: edits}
		r := sound.afresh(memory)
		r.layout, r.heap.layout, r.scripts = layout, layout, maps.Clone(sound.scripts)
		names, _ := s.names(r)
		for _, name := range names {
			if utf8.RuneCountInString(name) > maxName+1 {
				t.Errorf("a name has %d bytes", len(name))
			}
		}
		if memory.Reads > 1<<20 {
			t.Errorf("one stack took %d reads", memory.Reads)
		}
	}
}

func FuzzTables(f *testing.F) {
	f.Add([]byte("\x0e\x00\x02\x02\x01\x04\x02\x06\x01\x0e\x09\x02\x02\x2e"), int64(9))
	f.Add([]byte("\x55\x48\x89\xe5\x74\x02\xeb\xfc\x48\x8b\xe5\x5d\x59\x51\xc3"), int64(0))
	f.Fuzz(func(t *testing.T, data []byte, at int64) {
		for _, v := range versions {
			table := parsePositions(data, v.flaggedPosition)
			if !slices.IsSortedFunc(table, func(a, b positionEntry) int { return int(a.offset - b.offset) }) {
				t.Error("the positions are out of order")
			}
			if frames := v.translation.frames(data, at); len(frames) > 2*len(data) {
				t.Errorf("%d frames", len(frames))
			}
		}
		if offset := baselineOffset(data, data, data, at); offset > int64(len(data)) {
			t.Errorf("the offset is %d", offset)
		}
		for _, m := range []*machine{machineOf(regs.AMD64), machineOf(regs.ARM64)} {
			if n := max(len(m.traceBuiltin(data, m.entry)), len(m.traceEnds(data))); n > len(data) {
				t.Errorf("%d shapes", n)
			}
		}
	})
}

// Every process pays for this.
func BenchmarkDetectWithoutV8(b *testing.B) {
	p := testprog.Start(b, "/bin/sh", "-c", "echo ready; read line")
	s := open(b, p.PID)
	for b.Loop() {
		if Detect(&s.Process) != nil {
			b.Fatal("the shell has V8")
		}
	}
}

func BenchmarkFirstStack(b *testing.B) {
	p := startScenes(b, testprog.Need(b, "node"), "mixed")
	awaitScene(b, p)
	s := open(b, p.PID)
	for b.Loop() {
		s.names(Detect(&s.Process))
	}
}

func BenchmarkWarmStack(b *testing.B) {
	p := startScenes(b, testprog.Need(b, "node"), "mixed")
	awaitScene(b, p)
	s := open(b, p.PID)
	memory := &langtest.Damaged{ReaderAt: s.Memory}
	r := Detect(&s.Process).(*runtime).afresh(memory)
	names, _ := s.names(r)
	b.Log(len(names), "frames")
	memory.Reads = 0
	for b.Loop() {
		s.names(r)
	}
	b.ReportMetric(float64(memory.Reads)/float64(b.N), "reads/op")
}
