package diagnose_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

const noTailCalls = "-fno-optimize-sibling-calls"

func glibc(t testing.TB, name string, flags ...string) string {
	return testprog.C(t, "explain/"+name+".c", append(flags, noTailCalls)...)
}

func musl(t testing.TB, name string) string {
	return testprog.Compile(t, "musl-gcc", "explain/"+name+".c", "-g", "-O2", noTailCalls)
}

// settled starts a command, and returns once it is ready and every thread under it is asleep.
func settled(t testing.TB, command ...string) *testprog.Program {
	t.Helper()
	cmd := testprog.Command(command[0], command[1:]...)
	cmd.Dir = testprog.TempDir(t)
	p := testprog.Spawn(t, cmd)
	p.Expect("ready")
	awaitSleep(t, p.PID)
	return p
}

func awaitSleep(t testing.TB, root int) {
	t.Helper()
	asleep := func() bool {
		for _, pid := range append(procfs.Descendants([]int{root}), root) {
			tasks, _ := os.ReadDir(procfs.Path(pid) + "/task")
			for _, task := range tasks {
				if state := testprog.State(pid, task.Name()); state != 'S' && state != 'Z' {
					return false
				}
			}
		}
		return true
	}
	// On its way, a thread may sleep for a moment on a lock of malloc's.
	inARow := 0
	testprog.Eventually(t, "every thread stays asleep", func() bool {
		if inARow++; !asleep() {
			inARow = 0
		}
		return inARow == 3
	})
}

var (
	number  = regexp.MustCompile(`\b\d+\b`)
	address = regexp.MustCompile(`0x[0-9a-f]+`)
)

// story gives the findings and the waits of a dump, with the name of a thread in place of its ID.
// Only IDs that follow certain words are replaced, since small ones could be counts.
func story(processes []stack.Process) []string {
	names := map[string]string{}
	for _, p := range processes {
		for _, thread := range p.Threads {
			names[strconv.Itoa(thread.TID)] = thread.Name
		}
	}
	name := func(id string) string {
		if names[id] == "" {
			return "<gone>"
		}
		return "<" + names[id] + ">"
	}
	id := regexp.MustCompile(`(by|thread|child|process) \d+`)
	named := func(text string) string {
		text = id.ReplaceAllStringFunc(text, func(s string) string { return number.ReplaceAllStringFunc(s, name) })
		return address.ReplaceAllString(text, "ADDR")
	}
	var findings, waits []string
	for _, p := range processes {
		for _, f := range p.Findings {
			members := strings.Fields(number.ReplaceAllStringFunc(strings.Trim(fmt.Sprint(f.Threads), "[]"), name))
			slices.Sort(members) // IDs may wrap around
			findings = append(findings, named(f.Summary)+" "+fmt.Sprint(members))
		}
		for _, thread := range p.Threads {
			if thread.Wait != nil {
				waits = append(waits, thread.Name+": "+named(thread.Wait.String()))
			}
		}
	}
	slices.Sort(waits)
	return append(findings, waits...)
}

func expectStory(t *testing.T, processes []stack.Process, want []string) {
	t.Helper()
	if diff := cmp.Diff(want, story(processes)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

var bank = []string{
	"DEADLOCK of 2 threads; 4 more wait behind it [<audit> <transfer>]",
	"audit: waiting for mutex accounts, held by <transfer>",
	"hang: joining thread <transfer>",
	"request-1: waiting for mutex ledger, held by <audit>",
	"request-2: waiting for mutex ledger, held by <audit>",
	"request-3: waiting for mutex ledger, held by <audit>",
	"transfer: waiting for mutex ledger, held by <audit>",
}

var twoProcesses = []string{
	"DEADLOCK of 2 threads in 2 processes [<child> <hang>]",
	"child: waiting for mutex ADDR, held by <hang>",
	"hang: waiting for mutex ADDR, held by <child>",
}

var scenes = map[string][]string{
	"bank":      bank,
	"processes": twoProcesses,
	"ring": {
		"DEADLOCK of 3 threads; 1 more waits behind it [<hang> <reader> <writer>]",
		"hang: joining thread <reader>",
		"reader: waiting for rwlock catalog, held by <writer>",
		"second-writer: waiting for rwlock catalog, held by <writer>",
		"writer: waiting for mutex ledger, held by <hang>",
	},
	"self": {
		"DEADLOCK: thread <hang> waits for itself [<hang>]",
		"hang: waiting for mutex ledger, held by <hang>",
	},
	"exited": {
		"ABANDONED LOCK: thread <gone> has exited without releasing mutex ledger [<hang>]",
		"hang: waiting for mutex ledger, held by <gone>, which has exited",
	},
	"main-exited": {
		"ABANDONED LOCK: thread <hang> has exited without releasing mutex ledger [<request>]",
		"request: waiting for mutex ledger, held by <hang>, which has exited",
	},
	"forked": {
		"ABANDONED LOCK: mutex ledger was held by thread <holder> when this process was forked [<child>]",
		"child: waiting for mutex ledger, held by <holder>, which was left behind by fork",
		"hang: waiting for child <child>",
		"holder: waiting for a signal",
	},
	"files": {
		"DEADLOCK of 2 threads in 2 processes [<child> <hang>]",
		"child: waiting for flock on DIR/lock, held by <hang>",
		"hang: waiting for child <child>",
	},
	"exited inherit": {
		"REFUSED LOCK: the kernel found that thread <hang> would deadlock, or that the owner has exited [<hang>]",
		"hang: waiting for a priority-inheritance mutex, which the kernel has refused it",
	},
	// The rest are no hangs that can be proven.
	"held": {
		"hang: waiting for mutex ledger, held by <holder>",
		"holder: waiting for a signal",
	},
	"held inherit": {
		"hang: waiting for mutex ledger, held by <holder>",
		"holder: waiting for a signal",
	},
	"read-held": {
		stuck("rwlock catalog, held for reading (count 1)", "second-writer"),
		"hang: waiting for a signal",
		"second-writer: waiting for rwlock catalog, held for reading (count 1)",
	},
	"timed": {
		"audit: waiting for mutex accounts, held by <hang>",
		"hang: waiting for mutex ledger, held by <audit>, with a timeout",
	},
	"bank recursive": bank, "bank errorcheck": bank, "bank robust": bank,
}

func stuck(lock, thread string) string {
	return "STUCK: 1 thread waiting for " + lock + ", whose owner is not known (no change in 100ms) [<" + thread + ">]"
}

func inDirectory(lines []string, dir string) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(lines, "\n"), "DIR", dir), "\n")
}

func TestHangs(t *testing.T) {
	for scene, want := range scenes {
		t.Run(scene, func(t *testing.T) {
			t.Parallel()
			p := settled(t, append([]string{glibc(t, "hang")}, strings.Fields(scene)...)...)
			expectStory(t, testprog.DumpAll(t, "-f", "--no-lines", p.PID), inDirectory(want, p.Cmd.Dir))
		})
	}
}

func TestHangsWithMusl(t *testing.T) {
	for scene, want := range map[string][]string{
		"bank recursive": bank, "bank errorcheck": bank, "bank robust": bank,
		"processes errorcheck": twoProcesses,
		"exited errorcheck": {
			"ABANDONED LOCK: a thread has exited without releasing mutex ledger [<hang>]",
			"hang: waiting for mutex ledger, whose owner has exited",
		},
		"exited inherit": scenes["exited inherit"],
		"held inherit":   scenes["held inherit"],
		"self":           {stuck("mutex ledger", "hang"), "hang: waiting for mutex ledger"}, // the default type has no owner
		"read-held":      {stuck("rwlock catalog", "second-writer"), "hang: waiting for a signal", "second-writer: waiting for rwlock catalog"},
	} {
		t.Run(scene, func(t *testing.T) {
			t.Parallel()
			p := settled(t, append([]string{musl(t, "hang")}, strings.Fields(scene)...)...)
			expectStory(t, testprog.DumpAll(t, "-f", "--no-lines", p.PID), want)
		})
	}
}

func TestDeadlockNeedsNoSymbols(t *testing.T) {
	t.Parallel()
	p := settled(t, glibc(t, "hang", "-static", "-s"), "bank")
	nameless := strings.NewReplacer("ledger", "ADDR", "accounts", "ADDR").Replace(strings.Join(bank, "\n"))
	expectStory(t, testprog.DumpAll(t, p.PID), strings.Split(nameless, "\n"))
}

func TestDeadlockOf32BitProgram(t *testing.T) {
	t.Parallel()
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 runs 32-bit x86")
	}
	if _, err := os.Stat("/usr/lib32/libc.so"); err != nil {
		testprog.Missing(t, "libc6-dev-i386 is not installed")
	}
	for _, scene := range []string{"bank", "ring"} {
		p := settled(t, glibc(t, "hang", "-m32"), scene)
		expectStory(t, testprog.DumpAll(t, p.PID), scenes[scene])
	}
}

func TestDeadlockOfStdMutexes(t *testing.T) {
	t.Parallel()
	p := settled(t, cxx(t))
	expectStory(t, testprog.DumpAll(t, p.PID), []string{
		"DEADLOCK of 2 threads [<cxx> <cxx>]",
		"cxx: waiting for mutex bank::accounts, held by <cxx>",
		"cxx: waiting for mutex bank::ledger, held by <cxx>",
	})
	// The line to read is the program's own, not one of the headers' that were inlined into it.
	expectText(t, testprog.Fpstack(t, p.PID).Stdout, `(?m)^  \d+ cxx  bank::transfer cxx.cc:15  waiting for mutex bank::ledger`)
}

func cxx(t testing.TB) string {
	return testprog.Compile(t, "g++", "explain/cxx.cc", "-g", "-O1", "-pthread")
}

func expectText(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %s in:\n%s", pattern, text)
		}
	}
}

func TestHangsInAPIDNamespace(t *testing.T) {
	unshare := []string{testprog.Need(t, "unshare"), "--user", "--map-root-user", "--pid", "--fork"}
	if result := testprog.Run(t, testprog.Command(unshare[0], append(unshare[1:], "true")...)); result.Status != 0 {
		t.Skipf("this machine allows no user namespace: %s", result.Stderr)
	}
	for _, scene := range []string{"bank", "ring", "exited", "processes", "files"} {
		t.Run(scene, func(t *testing.T) {
			t.Parallel()
			p := settled(t, append(slices.Clone(unshare), glibc(t, "hang"), scene)...)
			inside := procfs.Descendants([]int{p.PID})[0]
			expectStory(t, testprog.DumpAll(t, "-f", "--no-lines", inside), inDirectory(scenes[scene], p.Cmd.Dir))
		})
	}
}

func TestDeadlockOfAStoppedProcessAndOfItsCore(t *testing.T) {
	t.Parallel()
	p := coretest.Spawn(t, glibc(t, "hang"), "bank")
	p.Expect("ready")
	awaitSleep(t, p.PID)
	live := testprog.Dump(t, p.PID)
	_ = syscall.Kill(p.PID, syscall.SIGSTOP)
	for _, thread := range live.Threads {
		testprog.Eventually(t, "it stops", func() bool { return testprog.State(p.PID, thread.TID) == 'T' })
	}
	expectStory(t, testprog.DumpAll(t, p.PID), bank)

	_ = syscall.Kill(p.PID, syscall.SIGCONT)
	awaitSleep(t, p.PID)
	_ = syscall.Kill(p.PID, syscall.SIGQUIT)
	core := testprog.Dump(t, coretest.Await(t, p))
	if diff := cmp.Diff(live.Findings, core.Findings); diff != "" || len(core.Deadlocks) != 1 {
		t.Errorf("deadlocks %v (-live +core):\n%s", core.Deadlocks, diff)
	}
}

func TestOwnerLeftOutOfTheDumpHasNotExited(t *testing.T) {
	t.Parallel()
	p := settled(t, glibc(t, "hang"), "held")
	got := testprog.Dump(t, "--thread", "hang", p.PID)
	if w := got.Threads[0].Wait; len(got.Findings) > 0 || w.Owner == 0 || w.OwnerGone != "" {
		t.Errorf("findings %v, wait %v", got.Findings, w)
	}
}

func TestDeadlockAmong200ThreadsFitsAScreen(t *testing.T) {
	t.Parallel()
	p := settled(t, "env", "CROWD=200", glibc(t, "hang"), "bank")
	text := testprog.Fpstack(t, p.PID).Stdout
	expectText(t, text, `^hang \(pid \d+\), 203 threads\n\nDEADLOCK of 2 threads; 201 more wait behind it\n`,
		`\d+ transfer +take hang.c:\d+ +waiting for mutex ledger, held by \d+`, `\n200 threads \(request-`)
	if lines := strings.Count(text, "\n"); lines > 60 {
		t.Errorf("%d lines:\n%s", lines, text)
	}
}
