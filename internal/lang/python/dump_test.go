package python

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/google/go-cmp/cmp"
)

// A scene is what scene.py says of its Python threads, by the name of each.
type scene map[string]stack.Thread

func startScene(t *testing.T, cmd *exec.Cmd) (*testprog.Program, scene) {
	p := testprog.Spawn(t, cmd)
	var s scene
	if err := json.Unmarshal([]byte(p.Expect("ready")), &s); err != nil {
		t.Fatal(err)
	}
	return p, s
}

// awaitCalls waits until the process has n threads, all in system calls that have no timeout.
// Being asleep is not enough: a thread also sleeps, for 5 ms at a time, on its way to the GIL.
func awaitCalls(t testing.TB, pid, n int) {
	activity := func() (all string) {
		tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, task := range tasks {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, task.Name()))
			if len(tasks) != n || testprog.State(pid, task.Name()) != 'S' {
				return ""
			}
			all += string(stat)
		}
		return all
	}
	last, quiet := "", 0
	testprog.Eventually(t, "the threads are at rest", func() bool {
		now := activity()
		if quiet++; now == "" || now != last {
			last, quiet = now, 0
		}
		return quiet > 5
	})
}

func pythonFrames(frames []stack.Frame) (out []string) {
	for _, f := range frames {
		if f.Lang == stack.Python || f.Lang == "" {
			out = append(out, fmt.Sprintf("%s %s:%d", f.Function, f.File, f.Line))
		}
	}
	return out
}

// check compares a dump with Python's own tracebacks, and with where the native frames belong.
func (s scene) check(t *testing.T, b build, p stack.Process) {
	t.Helper()
	for _, thread := range p.Threads {
		if thread.End != stack.Root || len(thread.Holds) != 0 {
			t.Errorf("thread %d ends at %q and holds %v", thread.TID, thread.End, thread.Holds)
		}
	}
	places := map[string]string{
		"callback": `sem_.* park in_callback .+ c_inner c_outer .+ calls_c Thread.run `,
		"throw":    ` park catches.<locals>.<lambda> .+ c_inner c_outer .+ catches delegates throws Thread.run `,
		"foreign":  ` park main.<locals>.<lambda> .+ c_inner c_outer native_caller `,
		"names":    ` park 𠮷 関数 größe Thread.run Thread._bootstrap_inner Thread._bootstrap `,
		"main":     `read.* main <module> `,
	}
	for name, want := range s {
		// In 3.9 a generator that passes an exception down has no caller, even in a traceback.
		broken := name == "throw" && b.Version < v3_10
		if broken {
			places[name] = ` c_outer .+ catches delegates \[unknown\] `
		}
		i := slices.IndexFunc(p.Threads, func(got stack.Thread) bool { return got.TID == want.TID })
		if i < 0 {
			t.Fatalf("thread %s is missing", name)
		}
		if p.Threads[i].RuntimeName != want.RuntimeName {
			t.Errorf("thread %s is called %q, want %q", name, p.Threads[i].RuntimeName, want.RuntimeName)
		}
		functions := testprog.Functions(p.Threads[i].Frames)
		got := slices.DeleteFunc(slices.Clone(p.Threads[i].Frames), func(f stack.Frame) bool { return broken && f.Function == "[unknown]" })
		if diff := cmp.Diff(pythonFrames(want.Frames), pythonFrames(got)); diff != "" {
			t.Errorf("thread %s (-traceback +dump):\n%s", name, diff)
		} else if !regexp.MustCompile(places[name]).MatchString(functions) || strings.Contains(functions, "_PyEval_EvalFrameDefault") {
			t.Errorf("thread %s: got %s\nwant %s, and no eval loop", name, functions, places[name])
		}
	}
	if !slices.ContainsFunc(p.Threads, func(thread stack.Thread) bool {
		return strings.Contains(testprog.Functions(thread.Frames), "pause native_only") && pythonFrames(thread.Frames) == nil
	}) {
		t.Error("the native thread is missing")
	}
}

func TestDumpMatchesTraceback(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		testprog.NeedNoYama(t)
		// The child of a fork has a main thread whose state was made for another TID.
		_, s := startScene(t, b.command(t, "scene.py", "fork"))
		pid := s["main"].TID
		awaitCalls(t, pid, len(s)+1)
		s.check(t, b, b.dump(t, "--no-lines", pid))
	})
}

func TestChildOfAForkFromC(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		testprog.NeedNoYama(t)
		_, s := startScene(t, b.command(t, "scene.py", "c-fork"))
		pid := s["main"].TID
		awaitCalls(t, pid, len(s)+1)
		s.check(t, b, b.dump(t, "--no-lines", pid))
	})
}

// firstBuild returns the first interpreter that suits a test.
func firstBuild(t testing.TB, what string, suits func(build) bool) build {
	testprog.Slow(t)
	i := slices.IndexFunc(builds(), suits)
	if i < 0 {
		testprog.Missing(t, "no %s is installed", what)
	}
	return builds()[i]
}

// eachKind runs a test on one build that has its threads' TIDs, and on one where the C library has them.
func eachKind(t *testing.T, test func(*testing.T, build)) {
	t.Run("new", func(t *testing.T) {
		test(t, firstBuild(t, "CPython from 3.11 on", func(b build) bool { return b.Version >= v3_11 }))
	})
	t.Run("old", func(t *testing.T) {
		test(t, firstBuild(t, "CPython 3.9 or 3.10", func(b build) bool { return b.Version >= v3_9 && b.Version < v3_11 }))
	})
}

func TestInAnotherPIDNamespace(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		if os.Getuid() != 0 {
			testprog.Missing(t, "making a PID namespace needs root")
		}
		cmd := b.command(t, "scene.py")
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
		p, s := startScene(t, cmd)
		awaitCalls(t, p.PID, len(s)+1)
		dump := b.dump(t, "--no-lines", p.PID)
		outer := map[string]int{}
		for _, thread := range dump.Threads {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread.TID))
			outer[string(regexp.MustCompile(`NSpid:.*\t(\d+)\n`).FindSubmatch(status)[1])] = thread.TID
		}
		for name, thread := range s {
			thread.TID = outer[strconv.Itoa(thread.TID)]
			s[name] = thread
		}
		s.check(t, b, dump)
	})
}

func gcore(t *testing.T, pid int) string {
	core := filepath.Join(testprog.TempDir(t), "core")
	testprog.Must(t, exec.Command(testprog.Need(t, "gdb"), "-batch", "-nx", "-readnever", "-iex", "set auto-load off",
		"-iex", "set debug-file-directory /nonexistent", "-p", strconv.Itoa(pid), "-ex", "gcore "+core))
	if err := os.Chmod(core, 0o644); err != nil {
		t.Fatal(err)
	}
	return core
}

func TestCore(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		cmd := b.command(t, "scene.py")
		cmd.Env = append(cmd.Env, "MALLOC_ARENA_MAX=1") // each arena would add 64 MB
		p, s := startScene(t, cmd)
		awaitCalls(t, p.PID, len(s)+1)
		s.check(t, b, b.dump(t, "--no-lines", gcore(t, p.PID)))
	})
}

func TestInternalsShowsTheEvalLoop(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		p, s := startScene(t, b.command(t, "scene.py"))
		awaitCalls(t, p.PID, len(s)+1)
		got := testprog.Functions(b.dump(t, "--no-lines", "--internals", p.PID).Threads[0].Frames)
		if !strings.Contains(got, " <module> _PyEval_EvalFrameDefault ") || !strings.Contains(got, "Py_RunMain") {
			t.Errorf("got %s", got)
		}
	})
}

func TestGILInADeadlock(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		cmd := b.command(t, "deadlock.py")
		if b.FreeThreaded {
			cmd.Env = append(cmd.Env, "PYTHON_GIL=1")
		}
		p := testprog.Spawn(t, cmd)
		p.Expect("ready")
		var dump stack.Process
		testprog.Eventually(t, "the deadlock is found", func() bool {
			p.AwaitBlocked(2)
			dump = b.dump(t, "--no-lines", p.PID)
			return len(dump.Deadlocks) == 1
		})
		holder, waiter := dump.Threads[0], dump.Threads[1]
		if !slices.Equal(holder.Holds, []string{"GIL"}) || !strings.Contains(testprog.Functions(holder.Frames), "wants_mutex") {
			t.Errorf("the holder: %+v", holder)
		}
		if waiter.Wait == nil || waiter.Wait.What != "GIL" || waiter.Wait.Owner != p.PID || waiter.Holds != nil {
			t.Errorf("the waiter: %+v", waiter)
		}
	})
}

func TestSubinterpreter(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "subinterpreter.py"))
		p.Expect("ready")
		awaitCalls(t, p.PID, 1)
		got := testprog.Functions(b.dump(t, "--no-lines", p.PID).Threads[0].Frames)
		if !regexp.MustCompile(` inside <module> .*enters <module> `).MatchString(got) {
			t.Errorf("got %s", got)
		}
	})
}

func TestOldVersionGivesNativeFramesAndSaysSo(t *testing.T) {
	b := firstBuild(t, "CPython before 3.9", func(b build) bool { return b.Version < v3_9 })
	p := testprog.Spawn(t, b.allow(testprog.Command(b.Path, "-uc", "print('ready'); input()")))
	p.Expect("ready")
	awaitCalls(t, p.PID, 1)
	dump := b.dump(t, "--no-lines", p.PID)
	frames := dump.Threads[0].Frames
	if strings.Count(strings.Join(dump.Warnings, "\n"), "older than 3.9") != 1 ||
		pythonFrames(frames) != nil || !strings.Contains(testprog.Functions(frames), "_PyEval_EvalFrameDefault") {
		t.Errorf("got %q and %s", dump.Warnings, testprog.Functions(frames))
	}
}

func TestSeveralCopiesInOneProcess(t *testing.T) {
	testprog.Slow(t)
	libraries, _ := filepath.Glob("/usr/lib/*-linux-gnu/libpython3.*.so.1.0")
	if len(libraries) == 0 {
		testprog.Missing(t, "Debian's libpython is not installed")
	}
	content, err := os.ReadFile(libraries[0])
	if err != nil {
		t.Fatal(err)
	}
	var copies []string
	for i := range 3 {
		copies = append(copies, filepath.Join(testprog.TempDir(t), fmt.Sprintf("libpython-%d.so", i)))
		if err := os.WriteFile(copies[i], content, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	p := testprog.Spawn(t, testprog.Command(testprog.C(t, "python/copies.c"), copies...))
	p.Expect("ready")
	p.Expect("ready")
	awaitCalls(t, p.PID, 3)
	dump := build{}.dump(t, "--no-lines", p.PID)
	for _, thread := range dump.Threads[1:] {
		if got := pythonFrames(thread.Frames); !slices.Equal(got, []string{"inside <string>:2", "<module> <string>:3"}) {
			t.Errorf("thread %d has %q; warnings: %q", thread.TID, got, dump.Warnings)
		}
	}
}
