package endtoend_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

var odds = flag.Duration("odds", 0, "how long TestOdds tries each race at each rate")

// TestOdds measures the races of docs/safety.md, on programs that are made to lose them. It fails if one is no longer rare.
func TestOdds(t *testing.T) {
	if *odds == 0 {
		t.Skip("this takes -odds")
	}
	testprog.Binary(t)
	judge := func(t *testing.T, harmed, tries int, most float64) {
		t.Logf("%d of %d", harmed, tries)
		if tries == 0 || float64(harmed) > 2+most*float64(tries) {
			t.Error("that is too many")
		}
	}
	for _, rate := range []int{99, 2000} {
		flags := []any{"record", "-F", rate, "--no-lines", "-o", "/dev/null"}
		t.Run(fmt.Sprint("kill at ", rate), func(t *testing.T) {
			p, _ := victim(t, testprog.C(t, "harm/racer.c"), "zero")
			kills := 0
			for start := time.Now(); time.Since(start) < *odds; kills++ {
				tracer := pinned(t, append(flags, "-p", p.PID)...)
				testprog.Spawn(t, tracer)
				awaitStop(t, p.PID)
				time.Sleep(10*time.Millisecond + rand.N(20*time.Millisecond))
				_ = tracer.Process.Kill()
				testprog.Wait(tracer)
			}
			harmed, _ := strconv.Atoi(ask(p, "harmed"))
			judge(t, harmed, kills, float64(rate)/5000)
		})
		for _, launched := range []bool{false, true} {
			t.Run(fmt.Sprint("signal at ", rate, " launched ", launched), func(t *testing.T) {
				var p *testprog.Program
				if program := testprog.C(t, "harm/bystanders.c"); launched {
					p = testprog.Spawn(t, testprog.FpstackCommand(t, append(flags, "--", program, "outside")...))
					p.Expect("ready")
				} else {
					p = testprog.Start(t, program, "outside")
					testprog.Spawn(t, testprog.FpstackCommand(t, append(flags, "-p", p.PID)...))
				}
				time.Sleep(*odds)
				answer := ask(p, "timeouts")
				judge(t, number(answer, `failed (\d+)`)+number(answer, `early (\d+)`), number(answer, `sent (\d+)`), 0.001)
			})
		}
		t.Run(fmt.Sprint("leak check at ", rate), func(t *testing.T) {
			program, failed, runs := testprog.C(t, "harm/euid.c", "-fsanitize=leak"), 0, 0
			for start := time.Now(); time.Since(start) < *odds; runs++ {
				cmd := testprog.FpstackCommand(t, append(flags, "--", program)...)
				if got := testprog.Run(t, cmd); got.Status != 0 || strings.Contains(got.Stderr, "==") {
					failed++
				}
			}
			judge(t, failed, runs, 0.01)
		})
	}
}
