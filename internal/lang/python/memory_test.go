package python

import (
	"bytes"
	"encoding/binary"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// Where things are in a made-up process.
const (
	rootAt, interpreterAt, stateAt, cframeAt = 0x08, 0x100, 0x300, 0x400
	frameAt, entryAt, codeAt, nameAt         = 0x500, 0x580, 0x600, 0x700
	codeClass, textClass, bytesClass         = 1, 2, 3
	madeUpTID                                = 7
)

// madeUp is the memory of a 3.12 process with one thread, in one function called f.
type madeUp []byte

func (m madeUp) put(addr, value uint64) { binary.LittleEndian.PutUint64(m[addr:], value) }

func newMadeUp() madeUp {
	m, l := make(madeUp, 0x800), fixedLayout(v3_12)
	m.put(rootAt+l.runtime.interpreters, interpreterAt)
	m.put(interpreterAt+l.interpreter.threads, stateAt)
	m.put(stateAt+l.thread.tid, madeUpTID)
	m.put(stateAt+l.thread.top, cframeAt)
	m.put(cframeAt+l.cframe.frame, frameAt)
	m.put(frameAt+l.frame.code, codeAt)
	m.put(frameAt+l.frame.instruction, codeAt+l.code.bytecode)
	m.put(frameAt+l.frame.previous, entryAt)
	m[entryAt+l.frame.state] = ownedByInterpreter
	m.put(codeAt+l.object.class, codeClass)
	m.put(codeAt+l.code.name, nameAt)
	m.put(nameAt+l.object.class, textClass)
	m.put(nameAt+l.text.length, 1)
	m.put(nameAt+l.text.state, 0b1100100) // ASCII, compact, one byte wide
	m[nameAt+l.text.asciiData] = 'f'
	return m
}

func (m madeUp) runtime(v version, warn func(string)) *runtime {
	memory, cache := bytes.NewReader(m), symbols.NewCache(symbols.Options{})
	p := &lang.Process{
		PID: 1, Arch: regs.AMD64, Memory: memory, LocalID: func(tid int) int { return tid }, Warn: warn,
		Space: cache.NewSpace(symbols.Target{Arch: regs.AMD64, Memory: memory}, nil),
	}
	r := newRuntime(p, fixedLayout(v), rootAt, exactTypes{codeClass, textClass, bytesClass})
	r.threads.tidOffset, r.natives = 8, &nativeCode{}
	return r
}

// sample returns the names of the thread's frames. It calls meanwhile when the thread has been let go.
func sample(r *runtime, stopped bool, meanwhile func()) (names []string, doubtful bool) {
	var held vmem.Snapshot
	r.prepare(madeUpTID)
	r.captureThread(madeUpTID, &held, stopped)
	if meanwhile != nil {
		meanwhile()
	}
	thread := lang.Thread{TID: madeUpTID, Stack: &held}
	r.splice(&thread)
	for _, f := range thread.Splice(nil, false) {
		names = append(names, f.Site.Calls[0].Function)
	}
	r.describe(&snapshot.Process{Space: r.process.Space, Threads: []snapshot.Thread{{TID: madeUpTID}}})
	return names, thread.Doubtful
}

func TestReusedAddressesAreNotMisnamed(t *testing.T) {
	for _, versioned := range []bool{false, true} {
		m := newMadeUp()
		r := m.runtime(v3_12, func(string) {})
		compile := func(name string) {
			m[nameAt+r.text.asciiData] = name[0]
			if versioned {
				m[codeAt+r.codeVersion()]++
			}
		}
		for _, name := range []string{"f", "g", "f"} {
			compile(name)
			if got, doubtful := sample(r, true, func() { compile("x") }); doubtful || !slices.Equal(got, []string{name}) {
				t.Errorf("got %q (doubtful: %v), want %s", got, doubtful, name)
			}
		}
		m.put(codeAt+r.object.class, textClass)
		if got, doubtful := sample(r, true, nil); !doubtful || !slices.Equal(got, []string{"[unknown]"}) {
			t.Errorf("what is no longer code gave %q (doubtful: %v)", got, doubtful)
		}
	}
}

func TestCycleGivesNoFrames(t *testing.T) {
	m, warning := newMadeUp(), ""
	r := m.runtime(v3_12, func(line string) { warning = line })
	m.put(frameAt+r.frame.previous, frameAt)
	if got, doubtful := sample(r, true, nil); got != nil || !doubtful || !strings.Contains(warning, "make no sense") {
		t.Errorf("got %d frames (doubtful: %v) and the warning %q", len(got), doubtful, warning)
	}
}

func TestLongChainIsCutOff(t *testing.T) {
	const size = 80
	m, warning, last := newMadeUp(), "", uint64(frameAt)
	for range maxFrames {
		next := uint64(len(m))
		m = append(m, m[frameAt:frameAt+size]...)
		m.put(last+fixedLayout(v3_12).frame.previous, next)
		last = next
	}
	r := m.runtime(v3_12, func(line string) { warning = line })
	if _, again := sample(r, true, nil); !again {
		t.Error("the first capture, with little room, does not ask for another")
	}
	for stopped, want := range map[bool]int{true: maxHeldFrames, false: maxFrames} {
		testprog.Capped(t, 128, func() {
			got, again := sample(r, stopped, nil)
			if len(got) != want+1 || got[want] != "[unknown]" || again || !strings.Contains(warning, strconv.Itoa(want)) {
				t.Errorf("got %d frames (doubtful: %v) and the warning %q", len(got), again, warning)
			}
		})
	}
}

func TestCaptureDoesNotAllocate(t *testing.T) {
	r := newMadeUp().runtime(v3_12, nil)
	r.prepare(madeUpTID)
	var held vmem.Snapshot
	allocations := testing.AllocsPerRun(10, func() { r.captureThread(madeUpTID, &held, true) })
	if c := &r.capture; allocations != 0 || len(c.codes.copies) != 1 || c.codes.copies[0].name.String() != "f" {
		t.Errorf("%v allocations; copied %+v", allocations, c.codes.copies)
	}
}

func TestTIDOffsets(t *testing.T) {
	for _, c := range []struct {
		compiler, emulator, libc string
		arch                     *regs.Arch
	}{
		{"x86_64-linux-gnu-gcc", "env", "/lib/libc.so.6", regs.AMD64},
		{"musl-gcc", "env", "/lib/ld-musl-x86_64.so.1", regs.AMD64},
		{"aarch64-linux-gnu-gcc", "qemu-aarch64", "/lib/libc.so.6", regs.ARM64},
	} {
		program := testprog.Compile(t, c.compiler, "python/tidoffset.c", "-static")
		offset := interp.TIDOffset(c.arch, vmem.Map{{Path: c.libc}})
		testprog.Must(t, exec.Command(testprog.Need(t, c.emulator, c.emulator+"-static"), program, strconv.Itoa(int(offset))))
	}
}

func FuzzMemory(f *testing.F) {
	for series := range byte(4) {
		f.Add(series, []byte(newMadeUp()))
	}
	f.Fuzz(func(t *testing.T, series byte, memory []byte) {
		names, _ := sample(madeUp(memory).runtime(v3_9+version(series%4)<<16, func(string) {}), false, nil)
		if len(names) > maxFrames+1 {
			t.Errorf("%d frames", len(names))
		}
	})
}

func FuzzLineTables(f *testing.F) {
	f.Add([]byte("\x80\x00\xf0\x43\x7f\x01\xe8\x03\xf8"), 4)
	f.Fuzz(func(t *testing.T, table []byte, offset int) {
		for _, v := range []version{v3_9, v3_10, v3_11} {
			if line := lineAt(v, table, 10, offset); offset < 0 && line != 10 {
				t.Errorf("%v: a function that has not started is at line %d", v, line)
			}
		}
	})
}

func FuzzPublishedLayout(f *testing.F) {
	f.Add(byte(0), make([]byte, publishedSize))
	f.Fuzz(func(t *testing.T, series byte, rest []byte) {
		v := v3_13 + version(series%3)<<16
		l := publishedLayout(v, append(binary.LittleEndian.AppendUint64([]byte(cookie), uint64(v)), rest...))
		if l == nil {
			return
		}
		if max(l.threadSize(), l.frameSize(), l.codeSize()) > maxOffset+8 {
			t.Fatalf("unbounded: %+v", l)
		}
		r := newMadeUp().runtime(v3_12, func(string) {})
		*r.layout = *l
		sample(r, true, nil)
	})
}
