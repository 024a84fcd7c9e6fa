package golang

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var healthyDumps = flag.Int("healthy", 30, "how often to dump the busy, healthy program")

// named keeps the symbol table, which has the names of variables.
const named = "-ldflags=-w"

// startScene returns a dump in which so many goroutines wait for something, and replaces the addresses that it printed.
func startScene(t *testing.T, b build, scene string, waiting int) (*testprog.Program, stack.Process, *strings.Replacer) {
	t.Helper()
	program := b.start(t, "locks", scene)
	at := strings.Fields(program.Expect("at "))
	testprog.Eventually(t, "the goroutines wait", func() bool {
		goroutines := testprog.Dump(t, program.PID).Goroutines
		return len(slices.DeleteFunc(goroutines, func(g stack.Coroutine) bool {
			return g.Wait == nil || g.Wait.Kind == stack.WaitJoin && strings.Contains(testprog.Functions(g.Frames), "main.meet")
		})) >= waiting
	})
	return program, testprog.Dump(t, program.PID), strings.NewReplacer(at[0], "main.ledger", at[1], "other", at[2], "main.jobs")
}

// account gives each finding's kind and size, and each wait, with goroutines under their outermost function in main.
func account(p stack.Process, names *strings.Replacer) (lines []string) {
	who := map[uint64]string{}
	for _, g := range p.Goroutines {
		who[g.ID] = "anonymous"
		for _, f := range g.Frames {
			if name, own := strings.CutPrefix(f.Function, "main."); own && !strings.Contains(name, "func") {
				who[g.ID] = name
			}
		}
	}
	for _, g := range p.Goroutines {
		if g.Wait == nil {
			continue
		}
		line := who[g.ID] + ": " + names.Replace(g.Wait.What)
		for _, owner := range g.Wait.Owners {
			line += " < " + who[owner.ID]
		}
		lines = append(lines, regexp.MustCompile(`0x[0-9a-f]+`).ReplaceAllString(line, "?"))
	}
	for _, f := range p.Findings {
		lines = append(lines, fmt.Sprintf("%s of %d", f.Kind, len(f.Goroutines)))
	}
	slices.Sort(lines)
	return lines
}

var cycle = []string{"deadlock of 2", "inLoop: mutex main.ledger < openCoded", "openCoded: mutex other < inLoop"}

func TestWaitsAndHolders(t *testing.T) {
	testprog.Slow(t)
	scenes := map[string][]string{
		"cycle":    cycle,
		"bare":     {"bare: mutex main.ledger", "bare: mutex other", "stuck of 2"},
		"self":     {"(*store).put: mutex ? < (*store).put", "deadlock of 1"},
		"reader":   {"anonymous: rwlock main.catalog < reader", "deadlock of 2", "reader: rwlock main.catalog < anonymous"},
		"syscall":  {"take: mutex main.ledger < inRead"},
		"released": {"early: mutex other", "relocker: mutex main.accounts", "sleeper: waiting on condition variable main.wake", "stuck of 3", "take: mutex main.ledger"},
		"objects": {
			"anonymous: chan receive on main.quit (chan struct {})",
			"anonymous: chan send on main.jobs (chan string, 2 of 2 buffered)",
			"anonymous: select on main.jobs (chan string, 2 of 2 buffered), main.quit (chan struct {})",
			"anonymous: waiting for WaitGroup main.done (counter 3)",
			"sleeper: waiting on condition variable main.wake",
		},
	}
	ways := []build{{flags: named}, {flags: named, mode: "pie"}, {flags: named, arch: "386"}, {flags: "-gcflags=all=-N -l"}}
	eachBuild(t, []build{{flags: named}, {flags: named, version: "1.21"}}, ways, func(t *testing.T, b build) {
		for scene, want := range scenes {
			waits := slices.DeleteFunc(slices.Clone(want), func(line string) bool { return !strings.Contains(line, ":") })
			program, dump, names := startScene(t, b, scene, len(waits))
			if diff := cmp.Diff(want, account(dump, names)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", scene, diff)
			}
			if scene == "objects" {
				checkLabelsAndTime(t, program)
			}
		}
	})
}

func checkLabelsAndTime(t *testing.T, program *testprog.Program) {
	program.Send("")
	program.Expect("collected")
	for _, g := range testprog.Dump(t, program.PID).Goroutines {
		var want map[string]string
		if g.State == "chan send" {
			want = map[string]string{"route": "/orders", "user": "ada"}
		}
		if !cmp.Equal(g.Labels, want) || g.Wait != nil && (g.Waited <= 0 || g.Waited.Minutes() > 5) {
			t.Errorf("goroutine %d (%s) has the labels %v, and has waited for %v", g.ID, g.State, g.Labels, g.Waited)
		}
	}
}

func TestDeadlockInAStrippedProgramAndItsCore(t *testing.T) {
	testprog.Slow(t)
	program, live, names := startScene(t, build{}, "cycle", 2)
	for _, dump := range []stack.Process{live, testprog.Dump(t, coretest.Gcore(t, program))} {
		if diff := cmp.Diff(cycle, account(dump, names)); diff != "" {
			t.Errorf("core %q (-want +got):\n%s", dump.Core, diff)
		}
	}
}

func TestServersDeadlockIsOnTheFirstScreen(t *testing.T) {
	testprog.Slow(t)
	program := build{flags: named}.start(t, "server")
	testprog.Eventually(t, "every request waits", func() bool {
		goroutines := testprog.Dump(t, program.PID).Goroutines
		return len(slices.DeleteFunc(goroutines, func(g stack.Coroutine) bool { return g.State != "sync.Mutex.Lock" })) == 22
	})
	text := testprog.Fpstack(t, "dump", program.PID).Stdout
	want := regexp.MustCompile(`^.*\n\nDEADLOCK of 2 goroutines; 20 more wait behind it\n(  goroutine \d+ +main\.(audit|transfer) main.go:\d+ +waiting for mutex main\.(ledger|accounts), held by goroutine \d+\n){2}`)
	if !want.MatchString(text) {
		t.Errorf("%.2000s", text)
	}
}

func TestHealthyProgramHasNoDeadlock(t *testing.T) {
	testprog.Slow(t)
	program := build{}.start(t, "locks", "healthy")
	held, stuck := 0, 0
	for range *healthyDumps {
		dump := testprog.Dump(t, program.PID)
		for _, g := range dump.Goroutines {
			if g.Wait != nil && len(g.Wait.Owners) > 0 {
				held++
			}
		}
		for _, f := range dump.Findings {
			if f.Kind != stack.Stuck { // a starved program does stand still
				t.Fatalf("%+v", f)
			}
			stuck++
		}
	}
	t.Logf("%d waits with a holder; %d dumps said stuck", held, stuck)
	if held == 0 {
		t.Error("no holder was ever found")
	}
}
