package hotspot_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
)

// A reader takes one thread through a runtime, with the capture and the walk apart.
type reader struct {
	runtime lang.Runtime
	walker  *unwind.Walker
	thread  *ptrace.Thread
}

func (r *reader) capture(t *testing.T) *ptrace.Capture {
	c := &ptrace.Capture{More: func(c *ptrace.Capture) { r.runtime.Capture(r.thread.TID, &c.Regs, &c.Stack) }}
	testprog.Eventually(t, "the thread reads its input", func() bool {
		r.runtime.Prepare(r.thread.TID)
		_, err := r.thread.Peek(c)
		return err == nil && c.Syscall == syscall.SYS_READ
	})
	return c
}

// walk returns the address of each Java method's innermost frame, and whether the runtime wants another capture.
func (r *reader) walk(c *ptrace.Capture) (pcs map[string]uint64, doubtful bool) {
	thread := walkCapture(r.runtime, r.walker, r.thread.TID, c)
	pcs = map[string]uint64{}
	for _, f := range slices.Backward(thread.Splice(nil, false)) {
		if f.Site != nil {
			pcs[f.Site.Calls[0].Function] = f.PC
		}
	}
	return pcs, thread.Doubtful
}

func TestCodeThatHasTakenAnothersPlaceIsNotNamed(t *testing.T) {
	const options = "-Xbatch -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Reuse::await " +
		"-XX:CompileCommand=compileonly,Reuse::left -XX:CompileCommand=compileonly,Reuse::right"
	// Only from JDK 20 does a collection free code, so that a program can choose the moment.
	eachJDK(t, 21, func(t *testing.T, j jdk) {
		for _, counters := range []string{"exported", "by symbol", "none"} {
			t.Run(counters, func(t *testing.T) {
				perfData := " -XX:+UsePerfData"
				if counters == "by symbol" {
					perfData = " -XX:-UsePerfData"
				}
				p := j.start(t, options+perfData, "Reuse")
				process := langtest.Describe(t, p.PID)
				dump := testprog.Dump(t, p.PID, "--no-lines", "--thread", "^main$")
				open := func() *reader {
					r := &reader{runtime: hotspot.Detect(&process), thread: process.Memory.(*ptrace.Process).Thread(dump.Threads[0].TID)}
					r.walker = unwind.NewCache().NewWalker(process.Space, unwind.Options{}, r.runtime.Stepper())
					if counters == "none" {
						hotspot.HideScans(r.runtime)
					}
					return r
				}
				checkReuse(t, p, open(), open(), counters == "none")
			})
		}
	})
}

func checkReuse(t *testing.T, p *testprog.Program, r, stranger *reader, uncounted bool) {
	if first, doubtful := r.walk(r.capture(t)); doubtful != uncounted || (first["Reuse.left"] == 0) != uncounted {
		t.Errorf("code that is seen for the first time gives %v, with doubt %v", first, doubtful)
	}
	before, doubtful := r.walk(r.capture(t))
	if doubtful || before["Reuse.left"] == 0 {
		t.Fatalf("the second capture gives %v, with doubt %v", before, doubtful)
	}
	known, unknown := r.capture(t), stranger.capture(t)
	p.Send("")
	p.Expect("right")
	if late, doubtful := stranger.walk(unknown); !doubtful || late["Reuse.right"] != 0 {
		t.Errorf("a capture in left, first read when right had taken its place, gives %v, with doubt %v", late, doubtful)
	}
	if late, doubtful := r.walk(known); late["Reuse.right"] != 0 || late["Reuse.left"] == 0 && !doubtful {
		t.Errorf("a capture in left, which was known, now gives %v, with doubt %v", late, doubtful)
	}
	r.walk(r.capture(t))
	after, doubtful := r.walk(r.capture(t))
	if doubtful || after["Reuse.right"] != before["Reuse.left"] {
		t.Errorf("right does not return to where left did, at %#x: %v, with doubt %v", before["Reuse.left"], after, doubtful)
	}
}
