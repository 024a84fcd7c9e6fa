package hotspot_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A javaThread is what jstack and a dump both say of one.
type javaThread struct {
	State  string
	Frames []string
	Waits  uint64   // the object
	Holds  []string // the classes of monitors, and then of synchronizers
}

var (
	hiddenSuffix = regexp.MustCompile(`/(0x)?[0-9a-f]+\.`)
	jstackFrame  = regexp.MustCompile(`^\tat (.+)\(.*?(?::(\d+))?\)$`)
	jstackOwned  = regexp.MustCompile(`^\t- <0x[0-9a-f]+> \(a (.+)\)$`)
	jstackLock   = regexp.MustCompile(`^\t- (.+?) +<(0x[0-9a-f]+)> \(a (.+)\)$`)
)

func call(function string, line any) string {
	return fmt.Sprint(hiddenSuffix.ReplaceAllString(function, "."), ":", line)
}

// jstack returns the threads that have Java frames.
func jstack(t *testing.T, j jdk, p *stack.Process) map[string]javaThread {
	text := testprog.Must(t, testprog.Command(j.tool(t, "jstack"), "-J-Dfile.encoding=UTF-8", "-J-XX:TieredStopAtLevel=1", "-l", strconv.Itoa(p.PID)))
	text, _, _ = strings.Cut(text, "Found one Java-level deadlock")
	threads := map[string]javaThread{}
	for _, block := range strings.Split(text, "\n\"")[1:] {
		name, _, _ := strings.Cut(block, "\" ")
		if strings.ContainsRune(name, utf8.RuneError) { // JDK 8's jstack decodes each 256 bytes by themselves
			i := slices.IndexFunc(p.Threads, func(t stack.Thread) bool { return strings.Contains(block, fmt.Sprintf(" nid=%#x ", t.TID)) })
			name = p.Threads[i].RuntimeName
		}
		var thread javaThread
		var owned []string
		for line := range strings.SplitSeq(block, "\n") {
			if state, ok := strings.CutPrefix(line, "   java.lang.Thread.State: "); ok {
				thread.State = strings.Fields(state)[0]
			}
			if m := jstackFrame.FindStringSubmatch(line); m != nil {
				number, _ := strconv.Atoi(m[2])
				thread.Frames = append(thread.Frames, call(m[1], number))
			}
			if m := jstackOwned.FindStringSubmatch(line); m != nil {
				owned = append(owned, hotspot.SynchronizerName(m[1]))
			}
			if m := jstackLock.FindStringSubmatch(line); m != nil {
				addr, _ := strconv.ParseUint(m[2], 0, 64)
				if m[1] != "locked" {
					thread.Waits = addr
				} else if addr != thread.Waits { // jstack lists the monitor that Object.wait has let go of
					thread.Holds = append(thread.Holds, "monitor of "+strings.Replace(m[3], "java.lang.Class for", "class", 1))
				}
			}
		}
		thread.Holds = slices.Compact(thread.Holds) // it lists a monitor for each time that it was entered
		slices.Sort(owned)
		thread.Holds = append(thread.Holds, owned...)
		if len(thread.Frames) > 0 {
			threads[name] = thread
		}
	}
	return threads
}

func javaThreads(t *testing.T, p *stack.Process) map[string]javaThread {
	threads := map[string]javaThread{}
	for i := range p.Threads {
		from := &p.Threads[i]
		if from.End != stack.Root {
			t.Errorf("the stack of %s ends early: %s, at %s", from.RuntimeName, from.End, testprog.Functions(from.Frames))
		}
		thread := javaThread{State: from.RuntimeState, Holds: from.Holds}
		for _, f := range javaFrames(from.Frames) {
			thread.Frames = append(thread.Frames, call(f.Function, f.Line))
		}
		if from.Wait != nil && thread.State != "RUNNABLE" {
			thread.Waits = uint64(from.Wait.Address)
		}
		if len(thread.Frames) > 0 {
			threads[from.RuntimeName] = thread
		}
	}
	return threads
}

// findings gives each one as its kind, and its members' sorted names.
func findings(p *stack.Process) (all []string) {
	for _, finding := range p.Findings {
		var names []string
		for i := range p.Threads {
			if slices.Contains(finding.Threads, p.Threads[i].TID) {
				names = append(names, p.Threads[i].RuntimeName)
			}
		}
		for i := range p.Tasks {
			if slices.Contains(finding.Tasks, p.Tasks[i].ID) {
				names = append(names, p.Tasks[i].Name)
			}
		}
		slices.Sort(names)
		all = append(all, fmt.Sprint(finding.Kind, names, len(finding.Behind)))
	}
	slices.Sort(all)
	return all
}

// The victims and the joiner wait behind the monitors.
var findingsOfLocks = []string{
	fmt.Sprint(stack.Abandoned, []string{"forsaken"}, 0),
	fmt.Sprint(stack.Deadlock, []string{"audit", "transfer"}, 4),
	fmt.Sprint(stack.Deadlock, []string{"mixed-monitor", "mixed-native"}, 0),
	fmt.Sprint(stack.Deadlock, []string{"ring-lock", "ring-monitor", "ring-write"}, 0),
}

// compiledDeadlock keeps the threads of the monitors' deadlock from going back to the interpreter.
const compiledDeadlock = "-Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Locks::meet"

func startLocks(t *testing.T, j jdk, options string) *testprog.Program {
	p := j.start(t, options, "Locks", natives(t))
	awaitLocks(t, p)
	return p
}

// awaitLocks is needed since a thread says that it waits a moment before it does.
func awaitLocks(t *testing.T, p *testprog.Program) {
	testprog.Eventually(t, "all of Java's threads are asleep", func() bool {
		dump := testprog.Dump(t, p.PID, "--no-lines")
		return !slices.ContainsFunc(dump.Threads, func(t stack.Thread) bool { return !t.System && t.Wait == nil || t.State == "running" && !t.System })
	})
}

func TestADumpAgreesWithTheJDKsOwn(t *testing.T) {
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		p := startLocks(t, j, "-Xmn16m "+compiledDeadlock)
		live := testprog.Dump(t, p.PID, "--no-lines")
		want := jstack(t, j, &live)
		check := func(where string, dump *stack.Process) {
			if diff := cmp.Diff(want, javaThreads(t, dump)); diff != "" {
				t.Errorf("%s, against jstack:\n%s", where, diff)
			}
			if diff := cmp.Diff(findingsOfLocks, findings(dump)); diff != "" {
				t.Errorf("%s, the findings:\n%s", where, diff)
			}
		}
		check("live", &live)
		checkOwnersAndSystemThreads(t, &live)
		if text := testprog.Fpstack(t, "dump", p.PID, "--full", "--no-lines").Stdout; !strings.Contains(text, "Locks.main(java.lang.String[])") {
			t.Errorf("--full shows no signature:\n%s", text)
		}
		checkStackTraces(t, p, want)

		testprog.Eventually(t, "the main thread reads again", func() bool {
			dump := testprog.Dump(t, p.PID, "--no-lines", "--thread", "^main$")
			return dump.Threads[0].Wait != nil && dump.Threads[0].Wait.Kind == stack.WaitIO
		})
		want = jstack(t, j, &live)
		if err := p.Cmd.Process.Signal(syscall.SIGABRT); err != nil {
			t.Fatal(err)
		}
		core := testprog.Dump(t, coretest.Await(t, p), "--no-lines")
		check("in a core", &core)
	})
}

func checkOwnersAndSystemThreads(t *testing.T, p *stack.Process) {
	threads := threadsByName(p)
	for waiter, want := range map[string][2]string{
		"transfer": {"monitor of Locks$Accounts ", "audit"}, "victim-1": {"monitor of Locks$Ledger ", "transfer"},
		"ring-lock": {"ReentrantReadWriteLock ", "ring-write"}, "patient": {"ReentrantLock ", "ring-lock"},
		"mixed-monitor": {"monitor of class Locks ", "mixed-native"}, "joiner": {"joining thread ", "transfer"},
	} {
		if wait := threads[waiter].Wait; !strings.HasPrefix(wait.What, want[0]) || wait.Owner != threads[want[1]].TID {
			t.Errorf("%s is %v", waiter, wait)
		}
	}
	if !slices.ContainsFunc(threads["transfer"].Frames, func(f stack.Frame) bool { return f.Inlined && f.Function == "Locks.inner" }) {
		t.Error("the deadlock is not in compiled code, so that is untested")
	}
	if got := testprog.Functions(threads["mixed-native"].Frames); !strings.Contains(got, "Java_Locks_lockNative Locks.lockNative") {
		t.Errorf("the native frames are not in place: %s", got)
	}
	for i := range p.Threads {
		thread := &p.Threads[i]
		if ours := strings.Contains(testprog.Functions(thread.Frames), "Locks."); thread.System == ours {
			t.Errorf("%s (%s) has System %v", thread.Name, thread.RuntimeName, thread.System)
		}
	}
}

// checkStackTraces compares with Thread.getStackTrace, which leaves out some of the JDK's frames.
func checkStackTraces(t *testing.T, p *testprog.Program, threads map[string]javaThread) {
	hidden := func(call string) bool {
		return strings.Contains(call, "$$Lambda") || strings.Contains(call, ".runWith:")
	}
	p.Send("")
	compared := 0
	for line := p.Line(); line != "end"; line = p.Line() {
		name, trace, _ := strings.Cut(strings.TrimPrefix(line, "trace "), "\t")
		if got := slices.Clone(threads[name].Frames); name != "main" && trace != "" {
			compared++
			if diff := cmp.Diff(slices.DeleteFunc(strings.Fields(trace), hidden), slices.DeleteFunc(got, hidden)); diff != "" {
				t.Errorf("%s, against getStackTrace:\n%s", name, diff)
			}
		}
	}
	if compared != len(threads)-1 {
		t.Errorf("%d of %d threads were compared", compared, len(threads))
	}
}

func TestObjectsThatMoveGiveNoWrongName(t *testing.T) {
	heaps := []struct {
		options string
		oldest  jdk
		usual   jdk // the JDK that runs it outside a sweep
	}{
		{"-XX:+UseSerialGC -XX:+UseCompactObjectHeaders", 25, 25},
		{"-XX:+UseG1GC -XX:+UseCompactObjectHeaders -XX:-UseCompressedOops", 25, -1},
		{"-XX:+UseParallelGC -XX:-UseCompressedOops", 8, 8},
		{"-XX:+UseSerialGC -XX:HeapBaseMinAddress=64g", 8, -1},
		{"-XX:+UseG1GC -XX:-UseCompressedClassPointers", 8, -1},
		{"-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:-UseCompressedOops -XX:-UseCompressedClassPointers", 8, -1},
		{"-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ObjectAlignmentInBytes=32", 8, -1},
		{"-XX:+UseG1GC -XX:TieredStopAtLevel=1 -XX:+UseCompactObjectHeaders", 25, -1},
		{"-XX:+UseShenandoahGC", 17, 17},
		{"-XX:+UnlockExperimentalVMOptions -XX:+UseZGC", 11, 25},
		{"-XX:+UseZGC -XX:+IgnoreUnrecognizedVMOptions -XX:+ZGenerational", 21, -1},
	}
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		for _, heap := range heaps {
			if j >= heap.oldest && (*sweep || j == heap.usual) {
				t.Run(heap.options, func(t *testing.T) { checkWhileCollecting(t, j, heap.options) })
			}
		}
	})
}

var addresses = regexp.MustCompile(` ?0x[0-9a-f]+`)

func checkWhileCollecting(t *testing.T, j jdk, options string) {
	p := startLocks(t, j, options)
	first := testprog.Dump(t, p.PID, "--no-lines")
	leavesOut := func(p *stack.Process) bool { return strings.Contains(strings.Join(p.Warnings, "\n"), "left out") }
	excused := strings.Contains(options, "ZGC") && leavesOut(&first)
	if diff := cmp.Diff(findingsOfLocks, findings(&first)); diff != "" && !excused {
		t.Fatalf("the findings:\n%s", diff)
	}
	if searchable := !strings.Contains(options, "ZGC") && !strings.Contains(options, "Shenandoah"); searchable == missesLocks(&first) {
		t.Errorf("the warnings are %q", first.Warnings)
	} else if searchable {
		checkHoard(t, &first)
		checkStepping(t, p)
	}
	before := map[int]*stack.Thread{}
	for i := range first.Threads {
		before[first.Threads[i].TID] = &first.Threads[i]
	}
	p.Send("churn")
	p.Expect("churning")
	const dumps = 8
	for range dumps {
		dump := testprog.Dump(t, p.PID, "--no-lines")
		if !missesLocks(&dump) && !leavesOut(&dump) {
			checkHoard(t, &dump)
		}
		for i := range dump.Threads {
			now, then := &dump.Threads[i], before[dump.Threads[i].TID]
			if then == nil || then.System || then.RuntimeName == "main" || then.RuntimeName == "" {
				continue
			}
			if now.RuntimeName != then.RuntimeName && (now.RuntimeName != "" || !leavesOut(&dump)) {
				t.Errorf("%q is now %q, with %q", then.RuntimeName, now.RuntimeName, dump.Warnings)
			}
			if now.End != stack.Root || testprog.Functions(javaFrames(now.Frames)) != testprog.Functions(javaFrames(then.Frames)) {
				t.Errorf("%s is now in %s", then.RuntimeName, testprog.Functions(now.Frames))
			}
			what := addresses.ReplaceAllString(now.Wait.What, "")
			vague := slices.Contains([]string{"monitor", "parked", "in Object.wait"}, what) && leavesOut(&dump)
			if !vague && !leavesOut(&first) && (what != addresses.ReplaceAllString(then.Wait.What, "") || now.Wait.Owner != then.Wait.Owner && !leavesOut(&dump)) {
				t.Errorf("%s was %v, and is now %v, with %q", then.RuntimeName, then.Wait, now.Wait, dump.Warnings)
			}
		}
	}
}

func TestVirtualThreadsAreTasks(t *testing.T) {
	const parked = 50
	eachJDK(t, 21, func(t *testing.T, j jdk) {
		modes := []string{"-Dcollect=true"}
		if *sweep {
			modes = append(modes, "", "-Xcomp -XX:TieredStopAtLevel=1", "-Dcollect=true -XX:+UseShenandoahGC", "-Dcollect=true -XX:+UseSerialGC -XX:-UseCompressedOops")
		}
		for _, options := range modes {
			t.Run(options, func(t *testing.T) {
				p := j.start(t, options+" -Djdk.virtualThreadScheduler.parallelism=3", "Virtual", strconv.Itoa(parked))
				live := testprog.Dump(t, p.PID, "--no-lines")
				checkVirtualThreads(t, j, &live, parked)
				if !missesLocks(&live) {
					checkStepping(t, p)
				}
				if err := p.Cmd.Process.Signal(syscall.SIGABRT); err != nil {
					t.Fatal(err)
				}
				core := testprog.Dump(t, coretest.Await(t, p), "--no-lines")
				checkVirtualThreads(t, j, &core, parked)
			})
		}
	})
}

func checkVirtualThreads(t *testing.T, j jdk, p *stack.Process, parked int) {
	for i := range p.Tasks {
		task := &p.Tasks[i]
		frames := testprog.Functions(task.Frames)
		if task.Kind != stack.KindVirtualThread || task.End != stack.Root || !strings.HasSuffix(frames, "Continuation.enter") {
			t.Errorf("task %d %q ends with %q: %s", task.ID, task.Name, task.End, frames)
		}
		switch {
		case strings.Contains(frames, "CountDownLatch.await Virtual.await Virtual.request") && task.State == "WAITING":
			parked--
		case task.Name == "spinner":
			carrier := p.Threads[slices.IndexFunc(p.Threads, func(t stack.Thread) bool { return t.TID == task.TID })]
			if !strings.HasPrefix(frames, "Virtual.v5 Virtual.v4 Virtual.v3 Virtual.v2 Virtual.v1 ") || carrier.End != stack.Root ||
				!strings.HasPrefix(testprog.Functions(carrier.Frames), frames+" jdk.internal.vm.Continuation.run ") {
				t.Errorf("the spinner is in %s, and its carrier in %s", frames, testprog.Functions(carrier.Frames))
			}
		}
	}
	got := findings(p)
	// Before JDK 24 a virtual thread that waits for a monitor keeps its carrier, which is then the member.
	monitors := slices.Contains(got, fmt.Sprint(stack.Deadlock, []string{"monitor-lr", "monitor-rl"}, 0)) || j < 24
	if parked != 0 || len(got) != 2 || !monitors || !slices.Contains(got, fmt.Sprint(stack.Deadlock, []string{"lock-ab", "lock-ba"}, 0)) {
		t.Errorf("%d parked threads are missing, and the findings are %q", parked, got)
	}
	if !slices.ContainsFunc(p.Tasks, func(task stack.Coroutine) bool { return task.Name == "spinner" }) {
		t.Error("the mounted thread is no task")
	}
}

func TestJavaFramesFollowNativeOnesOnAnotherStack(t *testing.T) {
	testprog.Slow(t)
	p := jdk(17).start(t, "", "Fiber", natives(t))
	var thread stack.Thread
	testprog.Eventually(t, "it pauses", func() bool {
		thread = testprog.Dump(t, p.PID, "--no-lines", "--thread", "^main$").Threads[0]
		return thread.Wait != nil && thread.Wait.Kind == stack.WaitSignal
	})
	if got := testprog.Functions(thread.Frames); !regexp.MustCompile(`in_fiber .* Fiber.enter Fiber.main$`).MatchString(got) || thread.End == stack.Root {
		t.Errorf("it ends with %q, at %s", thread.End, got)
	}
}

func TestTraceAndCrashReportsHaveJavaFrames(t *testing.T) {
	testprog.Slow(t)
	const j = jdk(17)
	p := j.start(t, "", "Chains", natives(t))
	hits := testprog.Must(t, testprog.FpstackCommand(t, "trace", "call_back", "-p", p.PID, "-n", 20, "--no-lines", "--format", "folded"))
	if !strings.HasSuffix(hits, ";Chains.main;Chains.run;Chains.f1;Chains.f2;Java_Chains_f2;call_back 20\n") {
		t.Errorf("the hits are %s", hits)
	}
	_ = p.Cmd.Process.Kill()

	cmd := testprog.FpstackCommand(t, "record", "--no-lines", "--", j.tool(t, "java"), "-Xmx32m", "-XX:-UsePerfData", "-cp", classes(t, "Crash"), "Crash", natives(t))
	cmd.Dir = testprog.TempDir(t)
	report := testprog.Run(t, cmd).Stderr
	if !regexp.MustCompile(`(?s)Java_Crash_crash[^\n]*\n[^\n]*Crash\.crash[^\n]*\n[^\n]*Crash\.main +Crash.java:7`).MatchString(report) {
		t.Errorf("the report is %s", report)
	}
}
