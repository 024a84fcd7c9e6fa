package python

import (
	"encoding/json"
	"fmt"
	"net"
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

// startTasks starts a program that prints the runtime's own account of its tasks, and then rests.
func startTasks(t *testing.T, cmd *exec.Cmd) (pid int, account []stack.Coroutine) {
	p := testprog.Spawn(t, cmd)
	if err := json.Unmarshal([]byte(p.Expect("ready")), &account); err != nil {
		t.Fatal(err)
	}
	awaitCalls(t, p.PID, 1)
	return p.PID, account
}

// chains gives the frames of each task by its name. Python's own account has no classes in its names before 3.11.
func chains(tasks []stack.Coroutine) map[string][]string {
	all := map[string][]string{}
	for _, task := range tasks {
		for _, f := range task.Frames {
			all[task.Name] = append(all[task.Name], fmt.Sprintf("%s %s:%d", f.Function[strings.LastIndex(f.Function, ".")+1:], f.File, f.Line))
		}
	}
	return all
}

func checkAccount(t *testing.T, account []stack.Coroutine, p stack.Process) {
	t.Helper()
	if diff := cmp.Diff(chains(account), chains(p.Tasks)); diff != "" || len(account) != len(p.Tasks) || len(account) < 4 {
		t.Errorf("%d tasks of %d; -Python +dump:\n%s\nwarnings: %q", len(p.Tasks), len(account), diff, p.Warnings)
	}
	for _, task := range p.Tasks {
		if task.End != stack.Root || task.Moved {
			t.Errorf("%+v", task)
		}
	}
}

func (b build) checkIdleTasks(t *testing.T, account []stack.Coroutine, p stack.Process) {
	checkAccount(t, account, p)
	got := tell(p)
	want := map[string]string{
		"consumer": "an item from Queue Service.jobs", "event": "Event at 0x", "semaphore": "Semaphore at 0x", "old style": "a future",
		"awaitable": "sleeping on a timer", "python": "sleeping on a timer", "parent": "<sleeper 2>",
		"gatherer": `3 tasks \(.*\) in a gather`, "any": `any of 2 tasks \(.*\)`, "in time": ".*, with a timeout",
	}
	if b.Version >= v3_11 {
		want["group"], want["timeout"] = "<member> in a TaskGroup", "asyncio.Lock lock, with a timeout"
	}
	for name, pattern := range want {
		if !regexp.MustCompile("^" + pattern + "$").MatchString(got.Waits[name]) {
			t.Errorf("%s: got %q, want %q", name, got.Waits[name], pattern)
		}
	}
	last := p.Tasks[slices.IndexFunc(p.Tasks, func(task stack.Coroutine) bool { return task.Name == "sleeper 2" })]
	if got.Findings != nil || len(last.AwaitedBy) != 2 || last.Kind != stack.KindAsyncio {
		t.Errorf("the findings are %q, and the last sleeper is %+v", got.Findings, last)
	}
}

func TestTasksMatchAsyncio(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		pid, account := startTasks(t, b.command(t, "tasks.py", "idle"))
		b.checkIdleTasks(t, account, b.dump(t, "--no-lines", pid))
	})
}

func TestTasksOfUvloop(t *testing.T) {
	eachWith(t, "uvloop", func(t *testing.T, b build) {
		pid, account := startTasks(t, b.command(t, "tasks.py", "idle", "uvloop"))
		b.checkIdleTasks(t, account, b.dump(t, "--no-lines", pid))
		pid, _ = startTasks(t, b.command(t, "tasks.py", "receives", "uvloop"))
		if got := testprog.Functions(b.dump(t, "--no-lines", pid).Tasks[0].Frames); !strings.Contains(got, "Loop.sock_recv receives main") {
			t.Errorf("a compiled coroutine gives %s", got)
		}
	})
}

func TestTasksInACoreWithTheirValues(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		pid, account := startTasks(t, b.command(t, "tasks.py", "idle"))
		p := b.dump(t, "--args", gcore(t, pid))
		b.checkIdleTasks(t, account, p)
		sleeper := p.Tasks[slices.IndexFunc(p.Tasks, func(task stack.Coroutine) bool { return task.Name == "sleeper 0" })]
		if got := byName(sleeper.Frames[0].Args); got["delay"] != "1000" {
			t.Errorf("the arguments of sleep are %v", got)
		}
	})
}

func TestDeadlocksOfTasks(t *testing.T) {
	const cache, index = "asyncio.Lock Service.cache", "asyncio.Lock Service.index"
	for scene, want := range map[string]story{
		"deadlocks": {
			Waits: map[string]string{
				"a": index + ", held by <b>", "b": cache + ", held by <a>", "behind": cache + ", held by <a>",
				"c": "<d>", "d": "<Task-2> in a gather", "Task-2": "<c>", "Task-1": "a future",
			},
			Findings: []string{"deadlock: Task-2, c, d", "deadlock: a, b"},
		},
		"stuck": {
			Waits:    map[string]string{"waiter 0": cache, "waiter 1": cache, "Task-1": "a future"},
			Findings: []string{"stuck: waiter 0, waiter 1"},
		},
		"blocked": {
			Waits: map[string]string{
				"MainThread": "Lock blocking, held by <holder>", "holder": "its event loop, which thread <MainThread> runs", "Task-1": "<blocker>",
			},
			Findings: []string{"deadlock: MainThread, holder"},
		},
	} {
		t.Run(scene, func(t *testing.T) {
			each := eachKind
			if scene == "deadlocks" {
				each = eachBuild
			}
			each(t, func(t *testing.T, b build) {
				pid, _ := startTasks(t, b.command(t, "tasks.py", scene))
				want.check(t, b.dump(t, "--no-lines", pid))
			})
		})
	}
}

func TestHealthyTasksGiveNoDeadlock(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) { b.checkHealthy(t, "tasks.py") })
}

func TestGreenletsMatchTheirFrames(t *testing.T) {
	eachWith(t, "greenlet", func(t *testing.T, b build) {
		if b.FreeThreaded {
			p := testprog.Spawn(t, b.command(t, "switches.py"))
			p.Expect("ready")
			if warnings := b.dump(t, "--no-lines", p.PID).Warnings; !strings.Contains(strings.Join(warnings, "\n"), "greenlets are not shown") {
				t.Errorf("the warnings are %q", warnings)
			}
			return
		}
		pid, account := startTasks(t, b.command(t, "greenlets.py"))
		p := b.dump(t, "--no-lines", pid)
		if thread := p.Threads[0]; thread.End != stack.Root || len(pythonFrames(thread.Frames)) != 1 {
			t.Errorf("the running one has %s, and ends at %s", testprog.Functions(thread.Frames), thread.End)
		}
		checkAccount(t, account, p)
	})
}

// hangRequests starts a server on a listening socket of ours, and sends it requests. It returns the process that has them.
func hangRequests(t *testing.T, cmd *exec.Cmd, requests int) (pid int) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	cmd.ExtraFiles = []*os.File{socket}
	p := testprog.Spawn(t, cmd)
	for range requests {
		connection, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = connection.Close() })
		_, _ = connection.Write([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		pid, _ = strconv.Atoi(p.Expect("request"))
	}
	return pid
}

func firstScreen(text string) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[:min(len(lines), 24)], "")
}

func TestStuckRequestsOfAiohttp(t *testing.T) {
	eachWith(t, "aiohttp", func(t *testing.T, b build) {
		pid := hangRequests(t, b.command(t, "service.py"), 50)
		var text string
		testprog.Eventually(t, "the locks are crossed", func() bool {
			text = b.fpstack(t, "dump", "--no-lines", pid)
			return strings.Contains(text, "DEADLOCK")
		})
		for _, want := range []string{`DEADLOCK of 2 tasks; \d+ more wait behind it`, `restock service.py:\d+ +waiting for asyncio.Lock .*orders`, `reserve service.py:\d+ +waiting for asyncio.Lock .*stock`} {
			if !regexp.MustCompile(want).MatchString(firstScreen(text)) {
				t.Errorf("%q is not on the first screen:\n%s", want, text)
			}
		}
	})
}

func TestStuckRequestsOfGunicornWithGevent(t *testing.T) {
	testprog.NeedNoYama(t)
	eachWith(t, "gunicorn", func(t *testing.T, b build) {
		cmd := b.command(t, "service.py")
		cmd.Dir = filepath.Dir(cmd.Args[3])
		cmd.Args = []string{b.Path, "-m", "gunicorn", "--bind", "fd://3", "--worker-class", "gevent", "--log-level", "error", "service:application"}
		pid := hangRequests(t, cmd, 50)
		t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
		var text string
		testprog.Eventually(t, "all the requests wait", func() bool {
			text = b.fpstack(t, "dump", "--no-lines", pid)
			return strings.Contains(text, "\n50 greenlets")
		})
		if !regexp.MustCompile(`\n50 greenlets .*\n +#0 .*recv .*\n +#1 fetch_price +service.py:\d+\n`).MatchString(firstScreen(text)) {
			t.Errorf("the requests are not on the first screen:\n%s", text)
		}
	})
}
