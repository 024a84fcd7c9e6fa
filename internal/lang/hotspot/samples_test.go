package hotspot_test

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 1000, "how many samples to check in each mode")

func record(t *testing.T, p *testprog.Program, thread string) func() string {
	return func() string {
		return testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "--thread", thread, "-F", 4000, "-d", "500ms", "--no-lines", "--format", "folded"))
	}
}

var (
	shapeClass  = regexp.MustCompile(`Chains\$(One|Two|Three)\.`)
	lambdaClass = regexp.MustCompile(`Chains\$\$Lambda[$\d]*\.`)
)

func judgeChains() func(string) langtest.Verdict {
	const root = "JavaMain;Chains.main;Chains.run;"
	judge := langtest.Chains(
		root+"Chains.a1;Chains.a2;Chains.a3",
		root+"Chains.b1;Shape.b2;Shape.b3",
		root+"Chains.c1;Lambda.applyAsLong;Chains.c2;Chains.c3",
		root+"Chains.d1;Chains.d2;Chains.d3;java.lang.System.arraycopy",
		root+"Chains.e1;Chains.e2;Chains.e3",
		root+"Chains.f1;Chains.f2;Java_Chains_f2;call_back;Chains.f3",
		root+"Chains.g1;Chains.repeat;Chains$G.applyAsLong;Chains$G.g3",
		root+"Chains.h1;Chains.repeat;Chains$H.applyAsLong;Chains$H.h3",
	)
	return func(stack string) langtest.Verdict {
		if strings.Contains(stack, "Chains$Loader.") { // the JDK's own code copies arrays too
			stack = strings.ReplaceAll(stack, "java.lang.System.arraycopy", "")
		}
		return judge(lambdaClass.ReplaceAllString(shapeClass.ReplaceAllString(stack, "Shape."), "Lambda."))
	}
}

// mixedMode has compiled and interpreted methods call each other, through the adapters.
const mixedMode = "-XX:-Inline -XX:CompileCommand=quiet -XX:CompileCommand=exclude,Chains*::*2"

func TestSamplesHaveOnlyTheKnownChains(t *testing.T) {
	calls := []string{"Chains.a2", ".b2", "Chains.c2", "Chains.d3", "Chains.e2", "call_back;Chains.f3"}
	modes := []struct {
		name, options string
		wanted        []string
		usual         jdk // the JDK that runs it outside a sweep; zero for all
	}{
		{"default", "", []string{"Chains.d1;Chains.d2;Chains.d3", "call_back;"}, 0},
		{"no inlining", "-XX:-Inline", calls, 17},
		{"interpreter", "-Xint", calls, 25},
		{"mixed", mixedMode, calls, 8},
		{"unloading", "-Dunload=true -XX:+UseSerialGC", []string{"Chains$G.", "Chains$H."}, 17},
		{"unloading with no counters", "-Dunload=true -XX:+UseSerialGC -XX:-UsePerfData", []string{"Chains$G.", "Chains$H."}, -1},
		{"Shenandoah unloading with no counters", "-Dunload=true -XX:+UseShenandoahGC -XX:-UsePerfData", []string{"Chains$G.", "Chains$H."}, -1},
		{"every instruction", "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints", calls[3:], -1},
		{"C1", "-XX:TieredStopAtLevel=1 -XX:-Inline", calls, -1},
		{"C1 with profiling", "-XX:TieredStopAtLevel=3", calls[3:], -1},
		{"frame pointers", "-XX:+PreserveFramePointer -XX:-Inline", calls, -1},
		{"ZGC", "-XX:+UnlockExperimentalVMOptions -XX:+IgnoreUnrecognizedVMOptions -XX:+UseZGC -XX:-Inline", calls, -1},
		{"Shenandoah", "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseShenandoahGC -XX:-Inline", calls, -1},
	}
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		for _, mode := range modes {
			if !*sweep && mode.usual != 0 && mode.usual != j || strings.HasPrefix(mode.name, "Shenandoah") && j < 17 {
				continue
			}
			t.Run(mode.name, func(t *testing.T) {
				p := j.start(t, mode.options, "Chains", natives(t))
				langtest.CheckSamples(t, *samples, mode.wanted, record(t, p, "^chains$"), judgeChains())
			})
		}
	})
}

// The virtual thread yields all the time, so its older frames are mostly in the heap.
func TestACallWithNoPcDescIsNotGivenToTheNextInlinedMethod(t *testing.T) {
	eachJDK(t, 17, func(t *testing.T, j jdk) {
		p := j.start(t, "-Xbatch -XX:-TieredCompilation", "Clock")
		langtest.CheckSamples(t, 100, []string{"(own or inlined code);"}, record(t, p, "^clock$"), func(stack string) langtest.Verdict {
			if strings.Contains(stack, "Clock.store;") { // it calls nothing
				return langtest.Wrong
			}
			return langtest.Right
		})
	})
}

func TestSamplesOfAVirtualThreadAreWhole(t *testing.T) {
	const chain = "jdk.internal.vm.Continuation.run;jdk.internal.vm.Continuation.enter;Virtual.v1;Virtual.v2;Virtual.v3;Virtual.v4;Virtual.v5;java.lang.Thread.yield"
	judge := langtest.Chains("java.util.concurrent.ForkJoinWorkerThread.run;" + chain)
	eachJDK(t, 21, func(t *testing.T, j jdk) {
		for name, options := range map[string]string{"compiled": "-XX:-Inline", "interpreted": "-Xint"} {
			t.Run(name, func(t *testing.T) {
				p := j.start(t, options+" -Djdk.virtualThreadScheduler.parallelism=1", "Virtual", "busy")
				langtest.CheckSamples(t, *samples, []string{"Virtual.v4;Virtual.v5"}, record(t, p, "^ForkJoinPool-1-worker"), judge)
			})
		}
	})
}
