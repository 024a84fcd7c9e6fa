package archtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func (p platform) awkwardStacks(t *testing.T) {
	scenes := []struct{ name, want string }{
		{"signals", "block second_handler .*first_handler .*interrupted main"},
		{"null", "block on_fault .*call_wild main"},
		{"alloca", "block inner with_alloca main"},
		{"thread", "block inner outer worker"},
		{"vdso", "block on_fault .*ask_time main"},
		{"noreturn", "block never_returns ends_in_call main"},
		{"coroutine", "block inner outer"},
	}
	for _, build := range []string{"scene", "scene-bare", "scene-O0"}[:rounds(2, 3)] {
		for _, s := range scenes[:rounds(3, len(scenes))] {
			if s.name == "coroutine" && p.musl {
				continue
			}
			t.Run(build+"/"+s.name, func(t *testing.T) {
				threads := 1 + strings.Count(s.name, "thread")
				liveAndCore(t, start(t, threads, p.program(t, build), s.name), []any{"--no-lines"}, func(dump stack.Process) {
					last := slices.MaxFunc(dump.Threads, func(a, b stack.Thread) int { return a.TID - b.TID })
					want := strings.Replace(s.want, "block", "block( \\S+)*", 1)
					expect(t, told(last), want+".*: root$")
				})
			})
		}
	}
}

func (p platform) deadlock(t *testing.T) {
	liveAndCore(t, p.bank(t), nil, func(dump stack.Process) { checkBank(t, dump) })
}

func (p platform) bank(t *testing.T) *testprog.Program {
	return start(t, 6, p.program(t, "hang"), "bank", "errorcheck")
}

func checkBank(t *testing.T, dump stack.Process) {
	var text strings.Builder
	for _, thread := range dump.Threads {
		fmt.Fprintf(&text, "%v in %s\n", thread.Wait, told(thread))
	}
	expect(t, text.String(), `mutex ledger, held by \d+ in .* take .*perform .*: root`, `mutex accounts, held by \d+ in .* take .*perform .*: root`)
	if len(dump.Deadlocks) != 1 || len(dump.Deadlocks[0]) != 2 {
		t.Errorf("deadlocks %v in:\n%s", dump.Deadlocks, &text)
	}
}

func (p platform) crashes(t *testing.T) {
	for _, c := range [][]string{
		{"null", "CRASH: null pointer dereference", `at poke crash.c:\d+`, `at = 0x[48]\n`, `name = 0x\w+ "null"`},
		{"reraised", "CRASH: null pointer dereference", `#\d +poke .*a signal came here`, `#\d +reraised`},
		{"thread-overflow", "CRASH: stack overflow", `recursion: `, `overflow +crash.c`},
		{"aborted", "CRASH: stack overflow", "give_up"},
		{"alarmed", "CRASH: abort", "give_up", "alarmed"},
		{"null-call", "CRASH: call through a null pointer", `#1 +call`},
		{"read-only", "CRASH: write to read-only memory", "motto"},
		{"assert", "CRASH: failed assertion", "zero == 42"},
	}[:rounds(2, 8)] {
		t.Run(c[0], func(t *testing.T) {
			expect(t, testprog.Fpstack(t, "record", "--args", "-F", 1, "--", p.program(t, "crash"), c[0]).Stderr, c[1:]...)
		})
	}
}

// folded runs a command that writes a profile to its standard output.
func folded(t *testing.T, args ...any) map[string]int {
	t.Helper()
	return testprog.Folded(t, succeed(t, append(args, "--format", "folded")...).Stdout)
}

// sampleUntil samples a process until so many stacks have each of the chains of calls.
func sampleUntil(t *testing.T, pid, enough int, chains ...string) (all map[string]int) {
	t.Helper()
	all = map[string]int{}
	// A slow guest can spend all of a short recording on reading symbols.
	for span := 250 * time.Millisecond; span < 3*time.Minute; span *= 2 {
		for calls, n := range folded(t, "record", "-p", pid, "-F", 199, "-d", span, "--no-lines") {
			all[calls] += n
		}
		delete(all, "[not sampled]") // it is CPU time, and no stack
		if !slices.ContainsFunc(chains, func(chain string) bool { return count(all, chain) < enough }) {
			return all
		}
	}
	t.Fatalf("too few samples in %q: %v", chains, all)
	return nil
}

// count adds up the stacks that have a chain of calls.
func count(profile map[string]int, chain string) (sum int) {
	for calls, n := range profile {
		if strings.Contains(";"+calls+";", ";"+chain+";") {
			sum += n
		}
	}
	return sum
}

func (p platform) record(t *testing.T) {
	target := testprog.Start(t, p.program(t, "counter"))
	for calls := range sampleUntil(t, target.PID, rounds(5, 300), "main") {
		expect(t, calls, "^(_start;.*|libc_start_main_stage2;)main(;|$)")
	}
}

func (p platform) golang(t *testing.T) {
	t.Run("dump", func(t *testing.T) {
		target := start(t, 1, p.program(t, "parked"))
		var text string
		testprog.Eventually(t, "the goroutines park", func() bool {
			text = ""
			for _, g := range testprog.Dump(t, target.PID).Goroutines {
				text += fmt.Sprintf("%s: %s: %s\n", g.State, testprog.Functions(g.Frames), g.End)
			}
			return !strings.Contains(text, "runn")
		})
		expect(t, text, `chan receive: .*main.innermost main.inlined main.receive: root`, `syscall: .*main.readRaw: root`,
			`runtime.gopanic main.fault: root`, `syscall: .*main.main: root`)
	})
	t.Run("record", func(t *testing.T) {
		target := testprog.Start(t, p.program(t, "busy"), "compute", "allocate", "clock", "signal", "grow")
		const chain = "main.loop;main.outer;main.middle;main.inner;main."
		for calls := range sampleUntil(t, target.PID, rounds(1, 30), chain+"compute", chain+"allocate", chain+"clock") {
			if strings.Contains(calls, "main.inner") {
				expect(t, calls, `(main.loop|main.grow.func1);main.outer;main.middle;main.inner`)
			}
		}
	})
}

// With one call to glibc's routine for calls that block, the link register can have only one value.
func (p platform) soleCaller(t *testing.T) {
	for program, want := range map[string]string{"cancellable": "^cancellable caller main .*: root$", "cancellable-twice": "^cancellable: register unknown$"} {
		target := start(t, 1, p.program(t, program))
		expect(t, told(testprog.Dump(t, target.PID, "--no-lines").Threads[0]), want)
	}
}
