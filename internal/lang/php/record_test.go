package php

import (
	"flag"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 300, "how many samples of each interpreter to check")

func recorder(t *testing.T, args ...any) func() string {
	return func() string {
		return fpstack(t, append([]any{"record", "-F", 2000, "-d", "250ms", "--no-lines", "--format", "folded"}, args...)...)
	}
}

func TestSamplesAreWholeAndRight(t *testing.T) {
	judge := langtest.Chains(
		"{main};Chains::a1;Chains::a2;Chains::a3;spin",
		"{main};Chains::b1;array_map;Chains::b2;Chains::b3;preg_match",
		"{main};Chains::g1;Chains::g2;Chains::g3;spin",
		"{main};Chains::f1;Fiber::resume;Chains::f2;spin",
		"{main};Chains::f1;Fiber::resume;Chains::f2;Fiber::suspend",
		"{main};Chains::e1;Chains::e2",
		"{main};Chains::e1;Chains::e3;spin",
	)
	eachMode(t, func(t *testing.T, b installed) {
		p := testprog.Spawn(t, b.command(t, "busy.php"))
		p.Expect("ready")
		wanted := []string{";Chains::a3", ";(compiled regular expression)", ";Chains::g3", ";Chains::f2", ";Chains::e1"}
		langtest.CheckSamples(t, *samples, wanted, recorder(t, "-p", p.PID), judge)
	})
}

func TestClosuresThatComeAndGoAreNeverMisnamed(t *testing.T) {
	judge := langtest.Chains("churn;Churn::p1;Churn::p2;spin", "churn;Churn::q1;Churn::q2;spin", "churn;Churn::r1;Churn::r2;spin")
	eachBuild(t, func(t *testing.T, b installed) {
		p := testprog.Spawn(t, b.command(t, "busy.php", "churn"))
		p.Expect("ready")
		langtest.CheckSamples(t, *samples, []string{"::p2", "::q2", "::r2"}, recorder(t, "-p", p.PID), judge)
	})
}
