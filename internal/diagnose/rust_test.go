package diagnose_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/testprog"
)

func rust(t *testing.T, flags ...string) string {
	return testprog.Compile(t, "rustc", "explain/locks.rs", flags...)
}

// rustStory gives the findings, and the waits of all but the main thread with their holders. A core has no names of threads.
func rustStory(p stack.Process, names map[int]string) (lines []string) {
	for _, thread := range p.Threads[1:] {
		line := names[thread.TID] + ": " + address.ReplaceAllString(thread.Wait.What, "ADDR")
		if thread.Wait.Owner != 0 {
			line += " < " + names[thread.Wait.Owner]
		}
		lines = append(lines, strings.ReplaceAll(line, "+ADDR", ""))
	}
	for _, f := range p.Findings {
		lines = append(lines, string(f.Kind))
	}
	slices.Sort(lines)
	return lines
}

func TestRustLocks(t *testing.T) {
	testprog.Slow(t)
	scenes := map[string][]string{
		"cycle":    {"audit: mutex locks::LEDGER < transfer", "deadlock", "transfer: mutex ADDR < audit"},
		"rwlock":   {"deadlock", "reader: rwlock locks::CATALOG < writer", "writer: mutex locks::LEDGER < reader"},
		"upgrade":  {"deadlock", "upgrade: rwlock locks::CATALOG < upgrade"},
		"released": {"dropped: mutex locks::LEDGER", "moved: mutex ADDR", "sleeper: waiting on condition variable locks::WAKE", "stuck"},
	}
	check := func(scene string, want []string, flags ...string) {
		p := settled(t, rust(t, flags...), scene)
		dumps, names := []stack.Process{testprog.Dump(t, p.PID)}, map[int]string{}
		for _, thread := range dumps[0].Threads {
			names[thread.TID] = thread.Name
		}
		if scene == "cycle" && len(flags) == 2 {
			dumps = append(dumps, testprog.Dump(t, coretest.Gcore(t, p)))
		}
		for _, d := range dumps {
			if diff := cmp.Diff(want, rustStory(d, names)); diff != "" {
				t.Errorf("%s with %s, core %q (-want +got):\n%s", scene, flags, d.Core, diff)
			}
		}
	}
	for scene, want := range scenes {
		check(scene, want, "-g")
		check(scene, want, "-g", "-O")
	}
	check("cycle", []string{"audit: mutex locks::LEDGER", "stuck", "transfer: mutex ADDR"}, "-O")
}

func TestHealthyRustProgramHasNoDeadlock(t *testing.T) {
	testprog.Slow(t)
	p := testprog.Start(t, rust(t, "-g", "-O"), "healthy")
	held, stuck := 0, 0
	for range *healthyDumps / 5 {
		result, err := dump.Live([]int{p.PID}, target.Options{}, target.Plan{})
		if err != nil {
			t.Fatal(err)
		}
		for _, thread := range result.Processes[0].Threads {
			if thread.Wait != nil && thread.Wait.Owner != 0 {
				held++
			}
		}
		for _, f := range result.Processes[0].Findings {
			if f.Kind != stack.Stuck { // a starved program does stand still
				t.Fatalf("%+v", f)
			}
			stuck++
		}
	}
	t.Logf("%d waits with a holder; %d dumps said stuck", held, stuck)
}
