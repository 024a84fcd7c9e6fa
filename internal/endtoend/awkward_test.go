package endtoend_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func awkward(t *testing.T, args ...string) *testprog.Program {
	t.Helper()
	return testprog.Start(t, testprog.C(t, "awkward/awkward.c"), args...)
}

// wholeIn returns the threads whose stacks are whole and pass through a function.
func wholeIn(process stack.Process, function string) (threads []stack.Thread) {
	for _, thread := range process.Threads {
		if thread.End == stack.Root && slices.Contains(strings.Fields(testprog.Functions(thread.Frames)), function) {
			threads = append(threads, thread)
		}
	}
	return threads
}

// settled dumps a process once a thread is in each of the functions.
func settled(t *testing.T, pid int, functions ...string) (process stack.Process) {
	t.Helper()
	testprog.Eventually(t, fmt.Sprint("threads are in ", functions), func() bool {
		process = testprog.Dump(t, pid, "--no-lines")
		return !slices.ContainsFunc(functions, func(f string) bool { return wholeIn(process, f) == nil })
	})
	return process
}

// foldedProfile records, and returns the stacks with what fpstack said.
func foldedProfile(t *testing.T, args ...any) (map[string]int, testprog.Result) {
	t.Helper()
	path := filepath.Join(testprog.TempDir(t), "out.folded")
	result := testprog.Fpstack(t, append([]any{"record", "--no-lines", "-o", path}, args...)...)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	return testprog.Folded(t, string(text)), result
}

func samplesIn(profile map[string]int, function string) (n int) {
	for line, count := range profile {
		if slices.Contains(strings.Split(line, ";"), function) {
			n += count
		}
	}
	return n
}

func TestUninterruptibleSleep(t *testing.T) {
	p := awkward(t, "vfork")
	settled(t, p.PID, "spin", "rest", "stuck_in_vfork")
	if got := wholeIn(testprog.Dump(t, p.PID, "--stop", "always", "--no-lines"), "stuck_in_vfork"); len(got) != 1 || got[0].State != "disk sleep" {
		t.Errorf("the vfork parent reads as %+v", got)
	}
	if profile, _ := foldedProfile(t, "-p", p.PID, "-d", "200ms", "--mode", "wall"); samplesIn(profile, "stuck_in_vfork") == 0 {
		t.Errorf("no sample of the vfork parent: %v", profile)
	}
}

func TestFrozenCgroup(t *testing.T) {
	for _, kind := range []struct{ roots, file, freeze, thaw, state, frozen string }{
		{"/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN"},
		{"/sys/fs/cgroup/unified /sys/fs/cgroup", "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"},
	} {
		t.Run(kind.file, func(t *testing.T) {
			var group string
			for root := range strings.FieldsSeq(kind.roots) {
				if _, err := os.Stat(root + "/cgroup.procs"); err == nil && group == "" {
					group, _ = os.MkdirTemp(root, "fpstack-test")
				}
			}
			if group == "" {
				t.Skip("this kind of cgroup is not mounted, or not ours to make")
			}
			t.Cleanup(func() { _ = os.Remove(group) })
			p := awkward(t, "plain")
			settled(t, p.PID, "spin", "rest")
			set := func(file, value string) {
				if err := os.WriteFile(filepath.Join(group, file), []byte(value), 0); err != nil {
					t.Fatal(err)
				}
			}
			set("cgroup.procs", strconv.Itoa(p.PID))
			set(kind.file, kind.freeze)
			defer set(kind.file, kind.thaw)
			frozen := func() bool {
				state, _ := os.ReadFile(filepath.Join(group, kind.state))
				return strings.Contains(string(state), kind.frozen)
			}
			testprog.Eventually(t, "the group freezes", frozen)
			for _, stop := range []string{"auto", "always"} {
				if process := testprog.Dump(t, p.PID, "--no-lines", "--stop", stop); wholeIn(process, "spin") == nil || wholeIn(process, "rest") == nil {
					t.Errorf("--stop %s: %+v", stop, process)
				}
			}
			testprog.Eventually(t, "the group is frozen still", frozen)
		})
	}
}

func TestLeaderThatHasExited(t *testing.T) {
	p := awkward(t, "leaderless")
	testprog.Eventually(t, "the leader exits", func() bool { return testprog.State(p.PID, p.PID) == 'Z' })
	if process := settled(t, p.PID, "spin", "rest"); process.Threads[0].End != "exited" || !strings.HasSuffix(process.Exe, "awkward") {
		t.Errorf("the process reads as %+v", process)
	}
	testprog.Eventually(t, "the spinner is sampled", func() bool {
		profile, _ := foldedProfile(t, "-p", p.PID, "-d", "100ms", "-F", 500)
		return samplesIn(profile, "spin") > 0
	})
}

func TestAlreadyTraced(t *testing.T) {
	p := awkward(t, "plain")
	spinner := wholeIn(settled(t, p.PID, "spin", "rest"), "spin")[0].TID
	strace := testprog.Command(testprog.Need(t, "strace"), "-qq", "-f", "-o", "/dev/null", "-p", strconv.Itoa(p.PID))
	testprog.Spawn(t, strace)
	testprog.Eventually(t, "strace attaches", func() bool {
		status, _ := procfs.ReadStatus(spinner)
		return status.Int("TracerPid") != 0
	})
	testprog.Eventually(t, "the running thread is blamed on strace, and the others are read", func() bool {
		text := testprog.Fpstack(t, p.PID, "--no-lines").Stdout
		return strings.Contains(text, fmt.Sprintf("strace (pid %d) is already tracing", strace.Process.Pid)) &&
			strings.Contains(text, " rest ") && strings.Contains(text, " main ")
	})
}

func TestThreadsThatComeAndGo(t *testing.T) {
	testprog.Slow(t)
	p := awkward(t, "churn")
	settled(t, p.PID, "spin", "rest")
	for range 30 {
		process := testprog.Dump(t, p.PID, "--no-lines")
		if wholeIn(process, "spin") == nil || wholeIn(process, "rest") == nil || strings.Contains(fmt.Sprint(process.Warnings), "could not read") {
			t.Fatalf("%+v", process)
		}
	}
	profile, result := foldedProfile(t, "-p", p.PID, "-d", "500ms", "-F", 1000, "--mode", "wall")
	if result.Status != 0 || samplesIn(profile, "rest") == 0 || samplesIn(profile, "churn") == 0 || strings.Contains(result.Stderr, "could not read") {
		t.Errorf("%+v\n%v", result, profile)
	}
}

// Each of these exits with 7 if all went as it does without us.
func TestBusyLifeCycles(t *testing.T) {
	testprog.NeedNoYama(t)
	testprog.Slow(t)
	program := testprog.C(t, "awkward/awkward.c")
	for _, args := range [][2]string{{"exec", "20"}, {"forks", "200"}, {"setresuid", "100"}} {
		t.Run(args[0], func(t *testing.T) {
			for _, how := range []string{"--mode=cpu", "--mode=wall", "--no-attach"} {
				if _, result := foldedProfile(t, how, "-F", 2000, "--", program, args[0], args[1]); result.Status != 7 {
					t.Errorf("launched with %s: %+v", how, result)
				}
			}
			p := testprog.Spawn(t, testprog.Command("/bin/sh", "-c", `echo ready; read go; exec "$@"`, "sh", program, args[0], args[1]))
			p.Expect("ready")
			tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-f", "-p", p.PID, "-F", 2000, "--mode", "wall", "--no-lines", "--format", "folded"))
			awaitSampling(t, tracer.PID)
			p.Send("")
			if target, ours := testprog.Wait(p.Cmd), testprog.Wait(tracer.Cmd); target != 7 || ours != 0 {
				t.Errorf("by PID: the target's status is %d, and ours %d", target, ours)
			}
		})
	}
}

func TestAProcessThatKeepsExecutingIsNotTakenForGone(t *testing.T) {
	testprog.NeedNoYama(t)
	testprog.Slow(t)
	p := testprog.Spawn(t, testprog.Command(testprog.C(t, "awkward/awkward.c"), "exec", "1000000"))
	for range 40 {
		succeed(t, testprog.FpstackCommand(t, p.PID, "--no-lines"))
	}
}

// awaitSampling waits until fpstack has opened its target, after which it catches SIGTSTP.
func awaitSampling(t *testing.T, pid int) {
	t.Helper()
	testprog.Eventually(t, "fpstack samples", func() bool {
		status, _ := procfs.ReadStatus(pid)
		return status.Bit("SigCgt", int(syscall.SIGTSTP)-1)
	})
}

func TestThreadIDStandsForItsProcess(t *testing.T) {
	p := awkward(t, "plain")
	tid := wholeIn(settled(t, p.PID, "rest"), "rest")[0].TID
	if process := testprog.Dump(t, tid, "--no-lines"); process.PID != p.PID || len(process.Threads) != 3 {
		t.Errorf("%+v", process)
	}
	if profile, result := foldedProfile(t, "-p", tid, "-d", "100ms", "--mode", "wall"); samplesIn(profile, "main") == 0 {
		t.Errorf("%+v\n%v", result, profile)
	}
}

func TestTenThousandThreadsWithFewDescriptors(t *testing.T) {
	testprog.Slow(t)
	const threads = 10_000
	p := awkward(t, "many", strconv.Itoa(threads))
	p.AwaitBlocked(threads)
	run := func(args string) string {
		return succeed(t, testprog.Command("/bin/sh", "-c", fmt.Sprintf("ulimit -n 32; exec %s %s -p %d --no-lines", testprog.Binary(t), args, p.PID))).Stdout
	}
	if text := run("dump"); !strings.Contains(text, "9999 threads") && !strings.Contains(text, "9,999 threads") {
		t.Errorf("the dump is:\n%s", text)
	}
	profile := testprog.Folded(t, run("record -d 300ms --mode wall --format folded"))
	if main := samplesIn(profile, "main"); main == 0 || samplesIn(profile, "rest") != (threads-1)*main {
		t.Errorf("the profile is %v", profile)
	}
}

func TestReusedPIDIsNotTheTarget(t *testing.T) {
	// fpstack is stopped while its target ends and another program takes the number. It must not be holding the target then.
	const script = `
		sleep 1000 & first=$!
		"$0" record -p $first --stop never --mode wall --no-lines --format folded & ours=$!
		until grep -q 'SigCgt:.*[89a-f]....$' /proc/$ours/status; do :; done
		kill -STOP $ours
		until grep -q '^State:.T' /proc/$ours/status; do :; done
		kill $first; wait $first; sleep 0.02
		echo $((first - 1)) > /proc/sys/kernel/ns_last_pid
		"$1" plain <&3 > /dev/null & [ $! = $first ] || echo "the PID was not reused"
		kill -CONT $ours; wait $ours; echo "status $?"`
	p := testprog.Spawn(t, testprog.Command(testprog.Need(t, "unshare"), "-Urpf", "--mount-proc", "/bin/sh", "-c", "exec 3<&0"+script,
		testprog.Binary(t), testprog.C(t, "awkward/awkward.c")))
	for line := ""; line != "status 0"; line = p.Line() {
		if strings.Contains(line, "rest") || strings.Contains(line, "not reused") || strings.HasPrefix(line, "status") {
			t.Fatal(line)
		}
	}
}

func TestFollowTakesPresentAndFutureDescendants(t *testing.T) {
	testprog.NeedNoYama(t)
	p := awkward(t, "late")
	path := filepath.Join(testprog.TempDir(t), "out.folded")
	tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-f", "-p", p.PID, "--no-lines", "-o", path))
	awaitSampling(t, tracer.PID)
	p.Send("")
	var children []int
	testprog.Eventually(t, "the child is born", func() bool {
		children = procfs.Descendants([]int{p.PID})
		return len(children) == 1
	})
	awaitStop(t, children[0])
	awaitStop(t, children[0])
	_ = syscall.Kill(tracer.PID, syscall.SIGINT)
	testprog.Wait(tracer.Cmd)
	if profile, _ := os.ReadFile(path); !strings.Contains(string(profile), "spin") {
		t.Errorf("the profile is %q", profile)
	}
	if _, result := foldedProfile(t, "-p", p.PID, "-d", "100ms"); !strings.Contains(result.Stderr, "1 descendant; -f") {
		t.Errorf("without -f, the child is not mentioned: %+v", result)
	}
	if both := testprog.DumpAll(t, "-f", p.PID, "--no-lines"); len(both) != 2 || both[1].PID != children[0] {
		t.Errorf("the dump is %+v", both)
	}
}

func TestPagedOutStackIsRead(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "sampler/paged.c"), filepath.Join(testprog.TempDir(t), "stack"))
	p.AwaitBlocked(2)
	if mapped := ask(p, "mapped"); mapped != "0" {
		t.Fatalf("%s pages of the stack are still mapped", mapped)
	}
	got := wholeIn(testprog.Dump(t, p.PID, "--no-lines"), "deep")
	if len(got) != 1 || strings.Count(testprog.Functions(got[0].Frames), "deep") != 11 {
		t.Errorf("the paged-out thread reads as %+v", got)
	}
}
