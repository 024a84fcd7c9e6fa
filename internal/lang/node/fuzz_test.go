package node

import (
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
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
	process, err := ptrace.Open(pid)
	if err != nil {
		t.Fatal(err)
	}
	modules := symbols.NewCache(symbols.Options{})
	t.Cleanup(func() { _, _ = process.Close(), modules.Close() })
	s := &subject{process: process, rules: unwind.NewCache()}
	mappings, err := process.Mappings()
	if err == nil {
		ptrace.Trace(func(tracer *ptrace.Tracer) bool {
			err = tracer.Stop(process.Thread(pid), &s.capture)
			return false
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	space := modules.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, mappings)
	s.Process = lang.Process{PID: pid, Arch: process.Arch(), Space: space, Memory: process, Warn: func(string) {}}
	return s
}

// names walks and weaves the stack, and returns the JavaScript functions.
func (s *subject) names(r lang.Runtime) (names []string, end unwind.End) {
	var frames []lang.Frame
	walker := s.rules.NewWalker(s.Space, unwind.Options{}, r.(unwind.Stepper))
	for walker.Start(&s.capture.Regs, &s.capture.Stack); walker.Next(); {
		frames = append(frames, lang.Frame{Frame: walker.Frame()})
	}
	s.physical = slices.Clone(frames)
	for _, frame := range r.Weave(&lang.Thread{Regs: &s.capture.Regs, Stack: &s.capture.Stack}, frames) {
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
	return &runtime{process: r.process, layout: r.layout, machine: r.machine, builtins: r.builtins, heap: heap{memory: memory, layout: r.layout}}
}

// damaged is memory with some words changed. Each edit is the number of a read,
// the index of a word in it, and what to flip there.
type damaged struct {
	io.ReaderAt
	edits []byte
	reads int
}

const editSize = 2 + word

func (d *damaged) ReadAt(data []byte, addr int64) (int, error) {
	n, err := d.ReaderAt.ReadAt(data, addr)
	for edit := range slices.Chunk(d.edits, editSize) {
		if len(edit) == editSize && edit[0] == byte(d.reads) && n >= word {
			at := data[int(edit[1])%(n/word)*word:]
			binary.LittleEndian.PutUint64(at, binary.LittleEndian.Uint64(at)^binary.LittleEndian.Uint64(edit[2:]))
		}
	}
	d.reads++
	return n, err
}

// FuzzHeap damages a real heap, since random bytes would fail the first check.
func FuzzHeap(f *testing.F) {
	var subjects []*subject
	var runtimes []*runtime
	for i, node := range nodes(f) {
		p := startScenes(f, node, "mixed")
		awaitScene(f, p)
		s := open(f, p.PID)
		r := Detect(&s.Process).(*runtime)
		if names, _ := s.names(r); !slices.Contains(names, "middle") {
			f.Fatalf("with no damage, the frames are %q", names)
		}
		subjects, runtimes = append(subjects, s), append(runtimes, r)
		for _, flip := range []uint64{1 << 3, 1 << 32, 1 << 62} {
			for read := byte(3); read < 100; read += 24 {
				var edits []byte
				for index := byte(0); index < lineSize/word; index += 5 {
					edits = binary.LittleEndian.AppendUint64(append(edits, read, index), flip)
				}
				f.Add(uint(i), edits)
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint, edits []byte) {
		s := subjects[which%uint(len(subjects))]
		memory := &damaged{ReaderAt: s.Memory, edits: edits}
		names, _ := s.names(runtimes[which%uint(len(subjects))].afresh(memory))
		for _, name := range names {
			if len(name) > 3*maxName {
				t.Errorf("a name has %d bytes", len(name))
			}
		}
		if memory.reads > 1<<20 {
			t.Errorf("one stack took %d reads", memory.reads)
		}
	})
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
	memory := &damaged{ReaderAt: s.Memory}
	r := Detect(&s.Process).(*runtime).afresh(memory)
	names, _ := s.names(r)
	b.Log(len(names), "frames")
	for memory.reads = 0; b.Loop(); {
		s.names(r)
	}
	b.ReportMetric(float64(memory.reads)/float64(b.N), "reads/op")
}
