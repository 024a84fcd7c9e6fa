package diagnose_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestEveryKindOfWait(t *testing.T) {
	want := []string{
		"accept: accept on 127.0.0.1:TCP",
		"barrier: waiting on barrier finish_line",
		"child: waiting for a signal",
		"condition: waiting on condition variable work_to_do",
		"epoll: epoll_wait on fd 57, watching 4 fds (listening on 127.0.0.1:TCP, 1 eventfd, 1 pipe, 1 tcp)",
		"fifo: open of fifo",
		"flock: waiting for flock on DIR/lock, held by <child>",
		"futex: waiting on futex raw_word",
		"join: joining thread <sleep>",
		"pause: waiting for a signal",
		"poll: poll on fd 50 (pipe), fd 56 (eventfd), with a timeout",
		"read: read on fd 50 (pipe), from process <child>",
		"record: waiting for fcntl lock on DIR/record, held by <child>",
		"recv: recv on fd 53 (tcp 127.0.0.1:CLIENT to 127.0.0.1:TCP)",
		"select: select on fd 56 (eventfd)",
		"semaphore: waiting on semaphore tickets",
		"sleep: sleeping on a timer",
		"udp: recv on fd 55 (udp 127.0.0.1:UDP)",
		"unix: accept on socket",
		"wait: waiting for child <child>",
		"waitpid: waiting for child <child>",
		"waits: waiting for a signal",
		"write: write on fd 51 (pipe), to process <child>",
	}
	// musl's waiters sleep on their own stacks, which leaves the object unknown.
	muslSays := []string{"barrier finish_line", "a barrier", "condition variable work_to_do", "a condition variable"}
	for libc, c := range map[string]struct {
		build       func(testing.TB, string) string
		differences []string
	}{
		"glibc": {func(t testing.TB, name string) string { return glibc(t, name) }, nil},
		"musl":  {musl, muslSays}, "oldest glibc": {oldestGlibc, nil}, "newest glibc": {newestGlibc, nil},
	} {
		t.Run(libc, func(t *testing.T) {
			t.Parallel()
			cmd := testprog.Command(c.build(t, "waits"))
			cmd.Dir = testprog.TempDir(t)
			p := testprog.Spawn(t, cmd)
			ports := strings.Fields(p.Expect("ports"))
			p.Expect("ready")
			awaitSleep(t, p.PID)
			here := strings.NewReplacer(append(c.differences, "DIR", cmd.Dir, "TCP", ports[0], "UDP", ports[1], "CLIENT", ports[2])...)
			expectStory(t, testprog.DumpAll(t, "-f", "--no-lines", p.PID), strings.Split(here.Replace(strings.Join(want, "\n")), "\n"))
		})
	}
}

func TestKernelFramesOrElseTheWaitChannel(t *testing.T) {
	t.Parallel()
	p := settled(t, glibc(t, "hang"), "held")
	channel, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/wchan")
	if !strings.Contains(string(channel), "futex") {
		t.Skipf("this kernel names no wait channel: %q", channel)
	}
	if thread := testprog.Dump(t, p.PID).Threads[0]; thread.WaitChannel != string(channel) || len(thread.Kernel) > 0 {
		t.Errorf("an ordinary user got wchan %q and kernel frames %v; want only %q", thread.WaitChannel, thread.Kernel, channel)
	}
	if _, err := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/stack"); err == nil {
		text := testprog.Must(t, exec.Command(testprog.Binary(t), strconv.Itoa(p.PID)))
		expectText(t, text, `held by \d+\n  kernel: \S*futex\S* < .*\n  #0 `)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	t.Parallel()
	const name = "\x1b[2J\n)\xff\u202e\a"
	dir := filepath.Join(testprog.TempDir(t), name)
	testprog.Must(t, testprog.Command("install", "-D", glibc(t, "hang"), filepath.Join(dir, name)))
	p := settled(t, "sh", "-c", `cd "$1" && exec "./$2" files`, "sh", dir, name)
	raw := regexp.MustCompile("[\x1b\a\u202e]|\n\\)")
	for _, args := range [][]any{{"dump", "-f"}, {"dump", "-f", "--full"}, {"dump", "-f", "--format=json"}, {"maps"}, {"maps", "--format=json"}} {
		result := testprog.Fpstack(t, append(args, p.PID)...)
		if out := result.Stdout + result.Stderr; raw.MatchString(out) || strings.Contains(out, "\xff") || !strings.Contains(out, "[2J") {
			t.Errorf("%v printed %q", args, out)
		}
	}
	dump := testprog.DumpAll(t, "-f", p.PID)
	valid := strings.ToValidUTF8(name, "\ufffd")
	if dump[0].Name != valid || len(dump[0].Deadlocks) != 1 || !slices.Equal(dump[0].Command, []string{"./" + valid, "files"}) {
		t.Errorf("name %q, command %q, deadlocks %v", dump[0].Name, dump[0].Command, dump[0].Deadlocks)
	}
}
