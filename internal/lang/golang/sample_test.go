package golang

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

// followsChain reports whether, in a stack of the program busy, each of main's
// functions has the caller that it has in the source.
func followsChain(names []string) bool {
	callers := map[string][]string{
		"main.loop": {"runtime.goexit"}, "main.grow.func1": {"runtime.goexit"},
		"main.outer": {"main.loop", "main.grow.func1"}, "main.middle": {"main.outer"}, "main.inner": {"main.middle"},
		"main.grow.func1.1": {"main.inner"}, "main.deepen": {"main.deepen", "main.grow.func1.1"},
		"main.main": {"runtime.main"},
	}
	wrapper := regexp.MustCompile(`^main\.main\.(gowrap|func)\d$`)
	names = slices.DeleteFunc(names, wrapper.MatchString)
	for i, name := range names {
		want, ok := callers[name]
		if !ok {
			want = []string{"main.inner"}
		}
		if strings.HasPrefix(name, "main.") && (i == 0 || !slices.Contains(want, names[i-1])) {
			return false
		}
	}
	return len(names) > 0 && slices.Contains([]string{"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack", "runtime.clone"}, names[0])
}

// sample records a program until it has enough stacks, and one that matches wanted.
func sample(t *testing.T, pid int, wanted string, right func(names []string) bool) {
	t.Helper()
	enough := 200
	if *everyBuild {
		enough = 2000
	}
	const seen = "(the wanted stack)"
	pattern := regexp.MustCompile(`(?m)^.*?` + strings.Replace(wanted, "$", " ", 1))
	langtest.CheckSamples(t, enough, []string{seen}, func() string {
		folded := testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", pid, "-F", 2000, "-d", "250ms", "--format", "folded"))
		if pattern.MatchString(folded) {
			folded += seen + " 0\n"
		}
		return folded
	}, func(stack string) langtest.Verdict {
		switch {
		case langtest.Admits(stack):
			return langtest.Short
		case stack == seen || right(strings.Split(stack, ";")):
			return langtest.Right
		}
		return langtest.Wrong
	})
}

func TestSampling(t *testing.T) {
	testprog.Slow(t)
	works := map[string]string{
		"compute":  `main.inner;main.compute$`,
		"allocate": `main.allocate;.*runtime.systemstack;`,
		"clock":    `main.clock;time.Now;.*(vdso|clock_gettime)`,
		"grow":     `main.deepen;runtime.morestack;runtime.newstack;`,
		"signal":   `main.raise;.*runtime.sigtramp;`,
		"yield":    `^runtime.mcall;runtime.gosched_m`,
	}
	eachBuild(t, []build{{}}, []build{{}, {arch: "386"}}, func(t *testing.T, b build) {
		for work, wanted := range works {
			t.Run(work, func(t *testing.T) { sample(t, b.start(t, "busy", work).PID, wanted, followsChain) })
		}
	})
}

func TestSamplingThroughCgo(t *testing.T) {
	testprog.Slow(t)
	chain := regexp.MustCompile(`^((main.enter|c_thread)( c_descend( main.goDescend( c_descend( main.goDescend)?)?)?)?)?$`)
	eachBuild(t, []build{{mode: "pie"}}, []build{{}, {arch: "386"}}, func(t *testing.T, b build) {
		sample(t, b.start(t, "mixed", "busy").PID, `c_thread;.*main.goDescend;.*c_descend;.*runtime.cgocallbackg`, func(names []string) bool {
			ours := slices.DeleteFunc(names, func(name string) bool {
				return !strings.HasPrefix(name, "c_") && name != "main.goDescend" && name != "main.enter"
			})
			return chain.MatchString(strings.Join(ours, " "))
		})
	})
}

func TestTraceInAStrippedProgram(t *testing.T) {
	eachBuild(t, []build{{}}, []build{{}, {mode: "pie"}}, func(t *testing.T, b build) {
		program := b.start(t, "busy", "compute")
		testprog.Eventually(t, "the function is hit", func() bool {
			result := testprog.Fpstack(t, "trace", "main.compute", "-p", program.PID, "-d", "100ms", "--format", "folded")
			if result.Status != 0 {
				t.Fatal(result.Stderr)
			}
			hits := testprog.Folded(t, result.Stdout)
			for stack := range hits {
				if !strings.HasSuffix(stack, ";main.compute") || !followsChain(strings.Split(stack, ";")) {
					t.Errorf("hit at %s", stack)
				}
			}
			return len(hits) > 0
		})
	})
}
