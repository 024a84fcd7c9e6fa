package ruby

import (
	"flag"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 400, "how many samples of each interpreter to check")

var chains = langtest.Chains(
	"Object#main;Chains#a1;Chains#a2;Chains#a3;Object#spin",
	"Object#main;Chains#b1;block in Chains#b1;Chains#b2;Chains#b3;block in Chains#b3",
	"Object#main;Chains#k1;Native.forward;Native.outer;block in Chains#k1;Chains#k2;Chains#k3;Object#spin",
	"Object#main;Chains#r1;Chains#r2",
	"Object#main;Chains#r1;Chains#r3;Object#spin",
)

// judge checks the Ruby frames, and then that those of the extension are in their places.
func judge(stack string) langtest.Verdict {
	verdict := chains(stack)
	const extension = "Native.forward;c_forward;Native.outer;c_outer;c_inner;block in Chains#k1"
	if verdict == langtest.Right && strings.Contains(stack, "block in Chains#k1") && !strings.Contains(stack, extension) {
		return langtest.Wrong
	}
	return verdict
}

func recorder(t *testing.T, pid int) func() string {
	return func() string {
		return fpstack(t, "record", "-p", pid, "-F", 2000, "-d", "300ms", "--no-lines", "--format", "folded")
	}
}

func TestSamplesAreWholeAndRight(t *testing.T) {
	eachMode(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "busy.rb"))
		p.Expect("ready")
		wanted := []string{";Chains#a3", ";Chains#b3", ";Chains#k2", ";Chains#r1", ";(garbage collection)"}
		langtest.CheckSamples(t, *samples, wanted, recorder(t, p.PID), judge)
	})
}

func TestThreadsFibersAndForkedChildrenAreSampled(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		for _, where := range []string{"thread", "fiber", "fork"} {
			t.Run(where, func(t *testing.T) {
				p := testprog.Spawn(t, b.command(t, "busy.rb", where))
				pid := p.PID
				if child := p.Expect("ready"); where == "fork" {
					testprog.NeedNoYama(t)
					pid, _ = strconv.Atoi(strings.TrimSpace(child))
				}
				langtest.CheckSamples(t, *samples/4, []string{";Chains#b3"}, recorder(t, pid), func(stack string) langtest.Verdict {
					if strings.Contains(stack, "timer_thread") {
						return langtest.Right
					}
					return judge(stack)
				})
			})
		}
	})
}

func TestCodeThatComesAndGoesIsNeverMisnamed(t *testing.T) {
	judge := langtest.Chains("Object#churn;p1;p2;Object#spin", "Object#churn;q1;q2;Object#spin", "Object#churn;r1;r2;Object#spin")
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "busy.rb", "churn"))
		p.Expect("ready")
		langtest.CheckSamples(t, *samples, []string{";p2", ";q2", ";r2"}, recorder(t, p.PID), judge)
	})
}

// From 3.3 a stripped Ruby has no symbol for its VM, its table of names or its eval loop.
func TestAStrippedLibraryIsRead(t *testing.T) {
	eachMode(t, func(t *testing.T, b build) {
		library := filepath.Dir(filepath.Dir(b.Path)) + "/lib/libruby.so"
		if found, _ := filepath.Glob(library); found == nil {
			return // Debian's is stripped already
		}
		stripped := testprog.Cached(t, "libruby.so", []string{library, b.Version}, func(output string) {
			testprog.Must(t, exec.Command(testprog.Need(t, "strip"), "-o", output, library))
		})
		cmd := b.command(t, "busy.rb")
		cmd.Env = append(cmd.Environ(), "LD_PRELOAD="+stripped, "LD_LIBRARY_PATH="+filepath.Dir(library))
		p := testprog.Spawn(t, cmd)
		p.Expect("ready")
		langtest.CheckSamples(t, *samples/2, []string{";Chains#k2"}, recorder(t, p.PID), judge)
	})
}
