package ruby

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// backtraces is what parked.rb prints.
type backtraces struct {
	Threads map[string][]stack.Frame
	Fibers  [][]stack.Frame
}

var qualifiers = regexp.MustCompile(`[\w:]+[#.]`)

// inRubysTerms puts our frames as Thread#backtrace has them: a built-in method has the place of its caller.
func (b build) inRubysTerms(frames []stack.Frame) (lines []string) {
	var file string
	var line int
	for _, f := range slices.Backward(frames) {
		if f.Lang != stack.Ruby {
			continue
		}
		if f.File != "" && (b.Series < v3_4 || !strings.HasPrefix(f.File, "<internal:")) {
			file, line = f.File, f.Line
		}
		if b.Series < v3_4 {
			f.Function = qualifiers.ReplaceAllString(f.Function, "")
		}
		lines = append(lines, fmt.Sprintf("%s:%d %s", file, line, f.Function))
	}
	return lines
}

// asPrinted leaves out what 3.4 no longer shows: the frame around a rescue clause.
func asPrinted(frames []stack.Frame) (lines []string) {
	for _, f := range slices.Backward(frames) {
		name, rescues := strings.CutPrefix(f.Function, "rescue in ")
		if rescues && f.File != "(generated)" {
			lines = lines[:len(lines)-1]
		}
		lines = append(lines, fmt.Sprintf("%s:%d %s", f.File, f.Line, name))
	}
	return lines
}

func named(t *testing.T, p stack.Process, name string) stack.Thread {
	t.Helper()
	at := slices.IndexFunc(p.Threads, func(thread stack.Thread) bool { return thread.RuntimeName == name })
	if at < 0 {
		t.Fatalf("no thread is named %q", name)
	}
	return p.Threads[at]
}

func (b build) checkParked(t *testing.T, p stack.Process, want backtraces) {
	t.Helper()
	for name, frames := range want.Threads {
		thread := named(t, p, name)
		if diff := cmp.Diff(asPrinted(frames), b.inRubysTerms(thread.Frames)); diff != "" || thread.End != stack.Root {
			t.Errorf("thread %q ends at %q, and differs (-Ruby +ours):\n%s", name, thread.End, diff)
		}
	}
	const mixed = "block in Shop::Order#支払う c_inner c_outer Native.outer c_forward Native.forward Shop::Order#支払う block in Shop::Order#charge"
	if got := testprog.Functions(named(t, p, "payments").Frames); !strings.Contains(got, mixed) || !strings.Contains(got, "Shop::Audit#audited Shop::Order#pay Shop::Order.place") {
		t.Errorf("got %s", got)
	}
	// The first is the one that has resumed another.
	if len(p.Tasks) != 2 || p.Tasks[0].Kind != stack.KindFiber || p.Tasks[0].Frames[0].Function != "Fiber#resume" {
		t.Fatalf("got the tasks %+v", p.Tasks)
	}
	if diff := cmp.Diff(asPrinted(want.Fibers[0]), b.inRubysTerms(p.Tasks[1].Frames)); diff != "" {
		t.Errorf("the fiber differs (-Ruby +ours):\n%s", diff)
	}
	if len(p.Warnings) > 0 && p.Core == "" || len(p.Findings) > 0 {
		t.Errorf("got %q and %+v", p.Warnings, p.Findings)
	}
}

func (b build) startParked(t *testing.T, args ...string) (*testprog.Program, backtraces) {
	p := testprog.Spawn(t, b.command(t, "parked.rb", args...))
	var want backtraces
	if err := json.Unmarshal([]byte(p.Line()), &want); err != nil {
		t.Fatal(err)
	}
	p.Expect("ready")
	p.AwaitBlocked(3)
	return p, want
}

func TestDumpsAgreeWithBacktraces(t *testing.T) {
	eachMode(t, func(t *testing.T, b build) {
		p, want := b.startParked(t)
		b.checkParked(t, testprog.Dump(t, p.PID), want)
	})
}

func TestCoreOfACompactedHeapAgreesWithBacktraces(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p, want := b.startParked(t, "compact")
		b.checkParked(t, testprog.Dump(t, coretest.Gcore(t, p)), want)
	})
}

func TestMutexesMonitorsAndJoinsAreInTheWaitGraph(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "waits.rb"))
		p.Expect("ready")
		p.AwaitBlocked(7)
		dump := testprog.Dump(t, p.PID)
		tid := func(name string) int { return named(t, dump, name).TID }
		if want := [][]int{{tid("first"), tid("second"), tid("third")}}; !cmp.Equal(dump.Deadlocks, want) {
			t.Errorf("got the deadlocks %v, want %v", dump.Deadlocks, want)
		}
		for name, want := range map[string]struct {
			what  string
			owner int
		}{
			"first": {"joining", tid("second")}, "second": {"Monitor", tid("third")}, "third": {"Mutex", tid("first")},
			"behind": {"Mutex", tid("first")}, "patient": {"joining", tid("first")},
		} {
			wait := named(t, dump, name).Wait
			if wait == nil || !strings.HasPrefix(wait.What, want.what) || wait.Owner != want.owner || wait.Timed != (name == "patient") {
				t.Errorf("%s: got %+v, want %+v", name, wait, want)
			}
		}
		fiber := []stack.Owner{{Kind: stack.KindFiber, ID: 1}}
		if wait := named(t, dump, "after a fiber").Wait; wait == nil || !slices.Equal(wait.Owners, fiber) {
			t.Errorf("got %+v, want the owner %v", wait, fiber)
		}
	})
}

func TestTheGVLHasAHolderAndWaiters(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "waits.rb", "gvl"))
		p.Expect("ready")
		p.AwaitBlocked(2)
		var dump stack.Process
		testprog.Eventually(t, "the sleeper has woken and wants the GVL", func() bool {
			dump = testprog.Dump(t, p.PID)
			wait := named(t, dump, "starved").Wait
			return wait != nil && wait.What == "GVL"
		})
		if main := dump.Threads[0]; !slices.Equal(main.Holds, []string{"GVL"}) || named(t, dump, "starved").Wait.Owner != main.TID {
			t.Errorf("the main thread holds %q, and the other has %+v", main.Holds, named(t, dump, "starved").Wait)
		}
	})
}

func TestCrashReportsAndProbesHaveRubyFrames(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		command := func(mode string) (words []any) {
			for _, word := range b.command(t, "busy.rb", mode).Args {
				words = append(words, word)
			}
			return words
		}
		crash := testprog.Fpstack(t, append([]any{"record", "--"}, command("crash")...)...)
		if !regexp.MustCompile(`(?s)CRASH.*c_crash.*Native\.crash.*Object#fail_natively +busy\.rb`).MatchString(crash.Stderr) {
			t.Errorf("the crash report is:\n%s", crash.Stderr[max(0, len(crash.Stderr)-4000):])
		}
		trace := testprog.Fpstack(t, append([]any{"trace", "native.so:c_probed", "--"}, command("probed")...)...)
		if !regexp.MustCompile(`busy\.rb +Object#be_probed\n.* Native\.probed\n.* c_probed\n`).MatchString(trace.Stderr) {
			t.Errorf("the trace is:\n%s", trace.Stderr)
		}
	})
}

func TestArgumentsAndLocals(t *testing.T) {
	const want = `amount=-7 note="a \\"b\\"\\n" rate=0.25 \| order=#<Shop::Order:0x\w+> kind=:card nothing=nil done=true ` +
		`items=\[1, "two", \[… 1 more\], 4, 5, 6, 7, 8, … 2 more\] long="x{80}…" whole=2.0 made=:new-7 klass=Shop::Order kept=#<Proc:0x\w+> `
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "values.rb"))
		p.Expect("ready")
		p.AwaitBlocked(1)
		langtest.CheckValues(t, testprog.Dump(t, p.PID, "--args", "--locals"), "Object#pay", want)
	})
}

func TestThreadsWithNoNativeThreadAreTasks(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		if b.Series < v3_3 {
			return // every thread has a native one
		}
		cmd := b.command(t, "waits.rb")
		cmd.Env = append(cmd.Environ(), "RUBY_MN_THREADS=1")
		p := testprog.Spawn(t, cmd)
		p.Expect("ready")
		p.AwaitBlocked(2)
		tasks := testprog.Dump(t, p.PID).Tasks
		at := slices.IndexFunc(tasks, func(task stack.Coroutine) bool { return task.Name == "third" })
		if at < 0 || tasks[at].Kind != stack.KindVirtualThread || !strings.HasPrefix(testprog.Functions(tasks[at].Frames), "Thread::Mutex#lock block") {
			t.Errorf("got %+v", tasks)
		}
	})
}
