package python

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 300, "how many samples of each interpreter to check")

// checkSamples samples a program. Nothing of the interpreter's machinery may stand in for a call, or repeat one.
func (b build) checkSamples(t *testing.T, cmd *exec.Cmd, wanted []string, judge func(string) langtest.Verdict) {
	p := testprog.Spawn(t, cmd)
	p.Expect("ready")
	langtest.CheckSamples(t, *samples, wanted, func() string {
		return b.fpstack(t, "record", "-p", p.PID, "-F", 2000, "-d", "300ms", "--no-lines", "--format", "folded")
	}, func(stack string) langtest.Verdict {
		if strings.Contains(stack, "_PyEval_EvalFrameDefault") && !strings.HasSuffix(stack, "bootstrap;_PyEval_EvalFrameDefault") || strings.Contains(stack, "py::") {
			return langtest.Wrong
		}
		return judge(stack)
	})
}

const inMain = "<module>;main;"

var (
	judgeBusy  = langtest.Chains(inMain+"a1;a2;a3", inMain+"b1;b2;b3", inMain+"g1;g2;g3", inMain+"k1;c_outer;c_inner;k2;k3")
	wantedBusy = []string{";a3", ";b2", ";g2", ";c_inner"}
)

func TestSamplesAreWholeAndRight(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) { b.checkSamples(t, b.command(t, "busy.py"), wantedBusy, judgeBusy) })
}

func TestSamplesUnderATracer(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		b.checkSamples(t, b.command(t, "busy.py", "trace"), []string{";a3;tracer"}, judgeBusy)
	})
}

func TestSamplesWithPerfTrampolines(t *testing.T) {
	b := firstBuild(t, "CPython from 3.12 on", func(b build) bool { return b.Version >= v3_12 })
	cmd := b.command(t, "busy.py")
	cmd.Env = append(cmd.Env, "PYTHONPERFSUPPORT=1")
	t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/perf-%d.map", cmd.Process.Pid)) })
	b.checkSamples(t, cmd, wantedBusy, judgeBusy)
}

func TestSamplesOfCompiledCode(t *testing.T) {
	eachBuildThat(t, "CPython with the JIT", func(b build) bool { return b.JIT }, func(t *testing.T, b build) {
		cmd := b.command(t, "hot.py")
		cmd.Env = append(cmd.Env, "PYTHON_JIT=1")
		b.checkSamples(t, cmd, []string{";a1", ";b2", ";c1"}, langtest.Chains(inMain+"a1", inMain+"b1;b2", inMain+"c1;c2"))
	})
}

func TestSamplesOfShortLivedCode(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		judge := langtest.Chains("<module>;even;run;<module>;top0;leaf0", "<module>;odd;run;<module>;top1;leaf1")
		b.checkSamples(t, b.command(t, "churn.py"), []string{";leaf0", ";leaf1"}, func(stack string) langtest.Verdict {
			// A report tells the two modules apart by their files.
			return judge(strings.NewReplacer(" (churn.py)", "", " (<string>)", "").Replace(stack))
		})
	})
}

func TestSamplesOfGreenlets(t *testing.T) {
	eachWith(t, "greenlet", func(t *testing.T, b build) {
		// Each greenlet is a stack of its own, so the chains share no root.
		judge := langtest.Chains(inMain+"spin", "a1;a2;spin", "b1;b2;spin")
		b.checkSamples(t, b.command(t, "switches.py"), []string{";a2;spin", ";b2;spin"}, func(stack string) langtest.Verdict {
			if strings.Count(stack, "inner_bootstrap")+strings.Count(stack, "__libc_start_main") > 1 {
				return langtest.Wrong
			}
			return judge(stack)
		})
	})
}

func TestProfileHasThreadNamesAndStartLines(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		p, s := startScene(t, b.command(t, "scene.py"))
		awaitCalls(t, p.PID, len(s)+1)
		path := filepath.Join(testprog.TempDir(t), "saved.pb.gz")
		b.fpstack(t, "record", "-p", p.PID, "--thread", "^wörker 0$", "--mode", "wall", "-d", "100ms", "--no-lines", "-o", path)
		profile, err := report.ReadFile(path)
		if err != nil || len(profile.Samples) != 1 {
			t.Fatalf("%+v: %v", profile, err)
		}
		sample, found := profile.Samples[0], false
		for _, l := range sample.Stack {
			f := l.Frames[0]
			found = found || f.Function == "calls_c" && f.StartLine == f.Line-1
		}
		if !found || sample.Task.Thread != "wörker 0" {
			t.Errorf("the thread is %+v; calls_c starts a line before its call: %v", sample.Task, found)
		}
	})
}
