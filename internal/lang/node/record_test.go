package node

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var (
	samples = flag.Int("samples", 500, "how many samples of each Node.js to check")
	rate    = flag.Int("rate", 2000, "samples a second")
	span    = flag.Duration("span", 400*time.Millisecond, "the length of each recording")
	v8Flags = flag.String("v8", "", "flags for the sampled Node.js, such as --no-opt")
)

// judgeBusy says whether a stack of busy.js is whole, all named, and the start of one of its chains.
func judgeBusy(folded string) langtest.Verdict {
	// Node's own loader has anonymous functions too, so only those from the script's on count.
	if before, inner, found := strings.Cut(folded, ";(anonymous);main"); found {
		folded = strings.ReplaceAll(before, ";(anonymous)", "") + ";(anonymous);main" + inner
	}
	const root = "_start;(anonymous);main;"
	return langtest.Chains(root+"a1;a2;a3", root+"b1;b2;b3", root+"c1;c2;c3")(folded)
}

// checkSamples samples a script until it has enough samples, and all the wanted frames among them.
func checkSamples(t *testing.T, node, script string, wanted []string, judge func(folded string) langtest.Verdict) {
	p := testprog.Start(t, node, append(strings.Fields(*v8Flags), fixture(t, script))...)
	langtest.CheckSamples(t, *samples, wanted, func() string {
		out := testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "-F", *rate, "-d", *span, "--no-lines", "--format", "folded"))
		return platformWorkers.ReplaceAllString(out, "")
	}, judge)
}

// platformWorkers matches the stacks of compilers and collectors, which run no JavaScript.
var platformWorkers = regexp.MustCompile(`.*;node::\(anonymous namespace\)::PlatformWorkerThread.*\n`)

func TestSamplesAreWholeAndRight(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		checkSamples(t, node, "busy.js", []string{";a3", ";b2", ";c3"}, judgeBusy)
	})
}

// Node 24 has Maglev, and no table of its positions. With TurboFan off, a3 is inlined by Maglev.
func TestMaglevAdmitsToInlinedCode(t *testing.T) {
	p := testprog.Start(t, testprog.Need(t, testprog.Tools("node-24/bin/node")), "--no-turbofan", "--no-concurrent-recompilation", fixture(t, "busy.js"))
	langtest.CheckSamples(t, 100, []string{";(own or inlined code)"}, func() string {
		out := testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "-F", *rate, "-d", *span, "--no-lines", "--format", "folded"))
		return platformWorkers.ReplaceAllString(out, "")
	}, func(folded string) langtest.Verdict {
		if strings.Contains(folded, ";a3;(own or inlined code)") { // it calls nothing
			return langtest.Wrong
		}
		return judgeBusy(folded)
	})
}

// With no known chain to compare, every stack must still be whole and every frame named.
func TestSamplesOfVariedWorkAreWhole(t *testing.T) {
	if *samples < 5000 {
		t.Skip("it takes -samples 5000 to tell 1% from chance")
	}
	eachNode(t, func(t *testing.T, node string) {
		checkSamples(t, node, "varied.js", []string{";(wasm)", "node::worker::Worker::Run"}, func(folded string) langtest.Verdict {
			if langtest.Admits(folded) {
				return langtest.Short
			}
			return langtest.Right
		})
	})
}
