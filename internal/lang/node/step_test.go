package node

import (
	"flag"
	"fmt"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

var (
	steps   = flag.Int("steps", 800, "how many instructions of each Node.js to check")
	stride  = flag.Int("stride", 2, "how many instructions in a row")
	program = flag.String("script", "busy.js", "the program to step through")
)

// stepThrough lets a program run to a random place, steps on from there, and calls check with each capture.
func stepThrough(t *testing.T, s *subject, check func()) {
	goruntime.LockOSThread() // for good: its end lets the program go
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	await := func(err error) {
		must(err)
		_, err = unix.Wait4(s.PID, nil, unix.WALL, nil)
		must(err)
	}
	must(unix.PtraceSeize(s.PID))
	for step := range *steps {
		if step%*stride != 0 {
			await(unix.PtraceSingleStep(s.PID))
		} else {
			if step > 0 {
				must(unix.PtraceCont(s.PID, 0))
				time.Sleep(time.Millisecond)
			}
			await(unix.PtraceInterrupt(s.PID))
			mappings, err := s.process.Mappings()
			must(err)
			s.Space.Update(mappings)
		}
		s.capture.Prepare()
		must(s.process.Thread(s.PID).ReadStopped(&s.capture))
		check()
	}
}

// Sampling seldom lands in the few instructions of a prologue or a trampoline.
func TestEveryInstruction(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		s := open(t, testprog.Start(t, node, append(strings.Fields(*v8Flags), fixture(t, *program))...).PID)
		r := Detect(&s.Process)
		short := 0
		stepThrough(t, s, func() {
			names, end := s.names(r)
			slices.Reverse(names)
			folded := "_start;" + strings.Join(names, ";")
			if end.Reason != unwind.Root {
				folded = "[incomplete];" + folded
			}
			where := folded[max(len(folded)-100, 0):] + " in " + s.innermost()
			switch {
			case *program == "busy.js" && judgeBusy(folded) == langtest.Wrong:
				t.Errorf("wrong: %s", where)
			case langtest.Admits(folded):
				t.Logf("short (%s): %s", end.Reason, where)
				short++
			}
		})
		t.Logf("%d of %d stacks are short", short, *steps)
		if short*100 > *steps {
			t.Error("that is more than 1%")
		}
	})
}

// Each capture is read twice, with the builtins' symbols and without.
func TestStrippedLosesNoCallUnsaid(t *testing.T) {
	s := open(t, testprog.Start(t, testprog.Need(t, "node"), fixture(t, "busy.js")).PID)
	full, stripped := Detect(&s.Process), Detect(&s.Process).(*runtime)
	stripped.builtins.all = nil
	marked := 0
	stepThrough(t, s, func() {
		got, end := s.names(stripped)
		want, _ := s.names(full)
		if len(got) > 0 && got[0] == ownOrInlined.Function {
			marked++
			got, want = got[1:], want[max(len(want)-len(got[1:]), 0):]
		}
		if !slices.Equal(got, want) && end.Reason == unwind.Root && !langtest.Admits(fmt.Sprint(got, want)) {
			t.Errorf("in %s: got %.60s, want %.60s", s.innermost(), fmt.Sprint(got), fmt.Sprint(want))
		}
	})
	t.Logf("%d of %d stacks are marked", marked, *steps)
}

// innermost names the first physical frames of the last walk.
func (s *subject) innermost() string {
	var names []string
	for _, frame := range s.physical[:min(len(s.physical), 4)] {
		symbol := symbols.Symbol{Name: "(generated)"}
		if frame.Image != nil {
			symbol, _ = frame.Image.SymbolAt(frame.Address() - frame.Image.Bias)
		}
		names = append(names, symbol.Name)
	}
	return strings.Join(names, " < ")
}
