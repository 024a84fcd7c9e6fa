package golang

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/python"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// self describes the test's own process, which is Go.
func self(t testing.TB) lang.Process { return describe(t, os.Getpid()) }

func describe(t testing.TB, pid int) lang.Process {
	t.Helper()
	process, err := ptrace.Open(pid)
	if err != nil {
		t.Fatal(err)
	}
	cache := symbols.NewCache(symbols.Options{NoLines: true})
	t.Cleanup(func() { _, _ = cache.Close(), process.Close() })
	mappings, err := process.Mappings()
	if err != nil {
		t.Fatal(err)
	}
	space := cache.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, mappings)
	return lang.Process{
		PID: pid, Arch: process.Arch(), Space: space, Memory: process,
		LocalID: func(tid int) int { return tid }, Warn: func(string) {},
	}
}

func loaded(t testing.TB, p lang.Process) *Runtime {
	t.Helper()
	r, ok := Detect(&p).(*Runtime)
	if !ok {
		t.Fatalf("%s was not detected", runtime.Version())
	}
	if !r.load() {
		t.Fatal(r.loadError)
	}
	return r
}

func TestNamesMatchTheRuntimes(t *testing.T) {
	r := loaded(t, self(t))
	checked, inlined := 0, 0
	for addr := r.module.text.lo; addr < r.module.text.hi; addr += 101 {
		p := r.place(addr)
		if p == nil {
			continue
		}
		calls := r.callsAt(p, addr)
		f := runtime.FuncForPC(uintptr(addr))
		file, line := f.FileLine(uintptr(addr))
		if line == 0 || f.Name() == "" { // the runtime takes the first name in the table for none
			continue
		}
		frame := calls[0].frame()
		got, want := []any{frame.Label(), frame.File, frame.Line, p.code.lo}, []any{f.Name(), file, line, uint64(f.Entry())}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("at %#x (-runtime +ours):\n%s", addr, diff)
		}
		checked, inlined = checked+1, inlined+len(calls)-1
	}
	if checked < 1000 || inlined < 100 {
		t.Errorf("only %d addresses, with %d inlined calls", checked, inlined)
	}
}

// Go 1.27 has no list of types, so they are searched.
func TestSearchFindsWhatTheTypeLinksDo(t *testing.T) {
	r := loaded(t, self(t))
	unlinked := *r.module
	unlinked.typeCount = 0
	if searched, err := r.readLayout(&unlinked); err != nil || *searched != *r.layout {
		t.Errorf("got %+v and %v, want %+v", searched, err, r.layout)
	}
}

func TestFileCutShortIsReported(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/empty")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	beyondEnd, err := unix.Mmap(int(file.Fd()), 0, 1<<20, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(beyondEnd) }()
	p, warned := self(t), false
	p.Warn = func(string) { warned = true }
	r := loaded(t, p)
	r.module.table.functions = beyondEnd
	if place := r.place(r.module.text.lo); place != nil || !warned {
		t.Errorf("got %+v (warned: %v)", place, warned)
	}
}

func TestMinorVersion(t *testing.T) {
	for version, want := range map[string]int{
		"go1.21.13": 21, "go1.26": 26, "go1.25rc2": 25, "go1.24.1 X:boringcrypto": 24, "go1.26.0-X:jsonv2": 26,
		"go1.26-devel_1234abc": 0, "devel go1.24-1234abc": 0, "go1.": 0, "go2.21": 0,
	} {
		if got := minorVersion(version); got != want {
			t.Errorf("minorVersion(%q) = %d, want %d", version, got, want)
		}
	}
}

func FuzzTable(f *testing.F) {
	// One function of 16 bytes, inlined into itself without end. All its tables are the run at values[1].
	seed := binary.LittleEndian.AppendUint32(nil, tableMagic)
	seed = append(seed, 0, 0, 1, 4)
	for _, word := range []uint32{1, 1, 0, 0, 0, 0, 40, 44, 0x100200, 0, 12, 16, 0, 0, 0, 0, 1, 1, 1, 3, 0, 0, 4 << 24, 1, 1, 1, 0, 0, 0, 0} {
		seed = binary.LittleEndian.AppendUint32(seed, word)
	}
	f.Add(seed, make([]byte, inlineEntrySize), uint64(3))
	f.Fuzz(func(t *testing.T, raw, data []byte, pc uint64) {
		for _, arch := range []*regs.Arch{regs.I386, regs.AMD64} {
			table, err := parseTable(arch, raw, data)
			if err != nil {
				continue
			}
			wrapperID(table)
			if function, ok := table.find(pc); ok {
				roleOf(function)
				function.frameSize(pc)
				if n := len(function.calls(pc)); n == 0 || n > maxInlined+1 {
					t.Errorf("%d calls", n)
				}
			}
		}
	})
}

// FuzzDescriptors damages the program's file, near the places that are read to learn its runtime's layout.
func FuzzDescriptors(f *testing.F) {
	sound := loaded(f, self(f))
	segments := map[uint64][]byte{} // copies that can be written to, by where they end
	file := func(addr uint64) []byte {
		data := sound.file(addr)
		end := addr + uint64(len(data))
		if len(segments[end]) < len(data) {
			segments[end] = bytes.Clone(data)
		}
		return segments[end][len(segments[end])-len(data):]
	}
	var read []uint64
	m := sound.memory
	m.file = func(addr uint64) []byte { read = append(read, addr); return file(addr) }
	load := func(minor int) (l *layout) {
		if module, err := m.findModule(minor); err == nil {
			l, _ = m.readLayout(module)
		}
		return l
	}
	load(sound.minor)
	m.file = file
	f.Add([]byte{0, 0, 8, 0xff, 0, 9, 40, 0x7f}, byte(5))
	f.Fuzz(func(t *testing.T, script []byte, minor byte) {
		flip := func() {
			for s := script; len(s) >= 4; s = s[4:] {
				if data := file(read[int(binary.BigEndian.Uint16(s))%len(read)]); int(s[2]) < len(data) {
					data[s[2]] ^= s[3]
				}
			}
		}
		flip()
		defer flip()
		if l := load(oldestMinor + int(minor)%(newestMinor-oldestMinor+1)); l != nil && max(l.g.size, l.m.size) > 3*maxStructSize {
			t.Errorf("unbounded: %+v", l)
		}
	})
}

// damaged is memory with bytes changed: each three of the script say which read, where, and how.
type damaged struct {
	io.ReaderAt
	script []byte
	reads  byte
}

func (d *damaged) ReadAt(buf []byte, addr int64) (int, error) {
	n, err := d.ReaderAt.ReadAt(buf, addr)
	for s := d.script; len(s) >= 3 && n > 0; s = s[3:] {
		if s[0] == d.reads {
			buf[int(s[1])%n] ^= s[2]
		}
	}
	d.reads++
	return n, err
}

// FuzzRuntime takes a thread from anywhere in the runtime's code, over damaged memory, through all that a dump does.
func FuzzRuntime(f *testing.F) {
	target := self(f)
	sound := loaded(f, target)
	var switches []span
	for i := range sound.module.table.count {
		if p := sound.place(sound.module.text.lo + sound.module.table.entry(i)); p != nil && p.role != ordinary {
			switches = append(switches, p.code)
		}
	}
	for i := range switches {
		f.Add([]byte{byte(7 * i), byte(8 * i), 0xff, byte(i), 9, 0x80}, uint8(i), uint16(40), int8(0))
	}
	tables := unwind.NewCache()
	f.Fuzz(func(t *testing.T, script []byte, function uint8, offset uint16, depth int8) {
		p := target
		p.Memory = &damaged{ReaderAt: target.Memory, script: script}
		r := Detect(&p).(*Runtime)
		r.Prepare(p.PID)

		var snapshot vmem.Snapshot
		snapshot.Reset(1 << 20)
		set, code := regs.Set{Arch: p.Arch}, switches[int(function)%len(switches)]
		sound.Prepare(p.PID)
		system, _ := sound.word(sound.threads.of(p.PID) + sound.layout.m.system)
		sp, _ := sound.word(system + sound.layout.g.sp)
		set.Put(p.Arch.PC, code.lo+uint64(offset)%(code.hi-code.lo))
		set.Put(p.Arch.SP, sp+uint64(depth)*8)
		snapshot.Copy(p.Memory, set.SP(), 1024)
		r.Capture(p.PID, &set, &snapshot)

		var frames []lang.Frame
		walker := tables.NewWalker(p.Space, unwind.Options{}, r)
		for walker.Start(&set, &snapshot); walker.Next(); {
			frames = append(frames, lang.Frame{Frame: walker.Frame()})
		}
		r.Weave(&lang.Thread{TID: p.PID, Regs: &set, Stack: &snapshot}, frames)
		dump := stack.Process{Threads: []stack.Thread{{TID: p.PID, End: walker.End().Reason.String()}}}
		r.Annotate(&dump)
		for _, g := range dump.Goroutines {
			if g.End == "" || g.State == "" || g.Moved && len(g.Frames) > 0 {
				t.Errorf("%+v", g)
			}
		}
	})
}

// Run it with -benchtime 200x: each turn opens the process anew.
func BenchmarkDetectElsewhere(b *testing.B) {
	program := testprog.Spawn(b, testprog.Command("cat"))
	program.AwaitBlocked(1)
	for b.Loop() {
		b.StopTimer()
		p := describe(b, program.PID)
		p.Space.Main() // every command opens it anyway
		b.StartTimer()
		if Detect(&p) != nil || python.Detect(&p) != nil {
			b.Fatal("cat has a runtime")
		}
	}
}
