package rewrite_test

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
)

// disassemble returns the addresses that objdump shows a branch to, and those that follow its calls.
func disassemble(t *testing.T, path string) (targets map[uint64]bool, returns []uint64) {
	targets = map[uint64]bool{}
	afterCall := false
	for line := range strings.Lines(testprog.Must(t, exec.Command(testprog.Need(t, "objdump"), "-d", "--no-show-raw-insn", path))) {
		words := strings.Fields(line)
		if len(words) < 2 || !strings.HasSuffix(words[0], ":") {
			continue
		}
		addr, _ := strconv.ParseUint(strings.TrimSuffix(words[0], ":"), 16, 64)
		if afterCall {
			targets[addr], returns = true, append(returns, addr)
		}
		afterCall = words[1] == "call"
		if len(words) > 2 && (afterCall || words[1][0] == 'j') {
			target, _ := strconv.ParseUint(words[2], 16, 64)
			targets[target] = true
		}
	}
	return targets, returns
}

func TestNoJumpInLibcCoversABranchTargetAndNearlyAllPlacesGetOne(t *testing.T) {
	testprog.Slow(t)
	checkLibc(t, testprog.NeedFile(t, "/usr/lib/x86_64-linux-gnu/libc.so.6", "libc6"))
	checkLibc(t, testprog.NeedFile(t, "/usr/lib32/libc.so.6", "libc6-i386"))
}

func checkLibc(t *testing.T, path string) {
	cache := symbols.NewCache(symbols.Options{NoLines: true})
	defer cache.Close()
	module, err := cache.Open(path, "")
	if err != nil {
		t.Fatal(err)
	}
	code := rewrite.NewCode(module, module.Arch())
	targets, returns := disassemble(t, path)
	places := map[string][]uint64{}
	for symbol := range module.Symbols() {
		if symbol.Kind == symbols.Function && !strings.Contains(symbol.Name, ".") {
			targets[symbol.Addr], places["entries"] = true, append(places["entries"], symbol.Addr)
		}
	}
	for _, addr := range returns {
		if _, err := code.CheckReturn(addr); err == nil {
			places["returns"] = append(places["returns"], addr)
		}
	}
	limits := rewrite.Limits{Taken: func(_, _ uint64) bool { return false }, Resumed: func(uint64) bool { return false }}
	for kind, addrs := range places {
		refusals, planned := map[string]int{}, 0
		for _, addr := range addrs {
			plan, err := code.Plan(addr, limits)
			if err != nil {
				refusals[err.Error()]++
				continue
			}
			planned++
			if plan == nil {
				continue
			}
			for _, r := range []*rewrite.Region{plan.Region, plan.Host, {Start: plan.Hop - 1, End: plan.Hop + 5}} {
				for at := uint64(1); r != nil && r.Start+at < r.End; at++ {
					if targets[r.Start+at] && (plan.Hop != 0 || r == plan.Region) {
						t.Fatalf("the plan for %#x covers %#x", addr, r.Start+at)
					}
				}
			}
		}
		t.Logf("%d of %d %s; %v", planned, len(addrs), kind, refusals)
		if planned < 1000 || planned < len(addrs)*97/100 {
			t.Errorf("too few %s can be patched", kind)
		}
	}
}
