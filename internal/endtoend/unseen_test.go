package endtoend_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestCrashEndsTheFirstProcessOfANamespace(t *testing.T) {
	result := succeed(t, testprog.FpstackCommand(t, "--no-lines", "--", testprog.C(t, "harm/unseen.c"), "init"))
	if result.Stdout == "no namespaces\n" {
		testprog.Missing(t, "user namespaces are not allowed")
	}
	if result.Stdout != "signal 11\n" || !strings.Contains(result.Stderr, "SIGSEGV") {
		t.Errorf("%+v", result)
	}
}

func TestSignalLateInAWaitDoesNotStartItAgain(t *testing.T) {
	program := testprog.C(t, "harm/unseen.c")
	for signal, want := range map[syscall.Signal]string{syscall.SIGWINCH: "on time\n", syscall.SIGSTOP: "EINTR\n"} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			// A busy machine can make any wait late, but a wait that starts again always is.
			testprog.Eventually(t, "the wait ends as it would without us", func() bool {
				got := succeed(t, testprog.FpstackCommand(t, "--no-lines", "--", program, "late", int(signal))).Stdout
				if got == "early\n" {
					t.Fatal("the wait ended early")
				}
				return got == want
			})
		})
	}
}

func TestStopThatLandsInASleepSparesAFilteredThread(t *testing.T) {
	p, _ := victim(t, testprog.C(t, "harm/unseen.c"), "filtered")
	succeed(t, pinned(t, "record", "-p", p.PID, "-F", 5000, "-d", "500ms", "--no-lines"))
	dead := func() bool { return testprog.State(p.PID, p.PID) == 'Z' }
	if dead() {
		t.Fatal("its filter killed it")
	}
	testprog.Spawn(t, naive(t, "seize", p.PID))
	testprog.Eventually(t, "the control kills it", dead)
}

func TestKillSparesChildrenThatAreNotTheCommands(t *testing.T) {
	const script = `exec "$0" record --no-attach --no-lines --dump-after 50ms --kill -- sleep 60 2> >(cat; echo spared)`
	p := testprog.Spawn(t, testprog.Command(testprog.Need(t, "bash"), "-c", script, testprog.Binary(t)))
	p.Expect("spared")
}

func TestWorkerOfIOUringHasNoFrames(t *testing.T) {
	p, refused := victim(t, testprog.C(t, "harm/unseen.c"), "ring")
	if refused != "" {
		testprog.Missing(t, "io_uring: %s", refused)
	}
	threads := testprog.Dump(t, p.PID, "--no-lines").Threads
	if len(threads) != 2 || len(threads[1].Frames) != 0 || !strings.Contains(threads[1].EndDetail, "io_uring") {
		t.Errorf("%+v", threads)
	}
}

func TestWaitOfIOUringThatEndsEarlyIsReported(t *testing.T) {
	var result testprog.Result
	testprog.Eventually(t, "the signal comes during the wait", func() bool {
		result = succeed(t, testprog.FpstackCommand(t, "--no-lines", "--", testprog.C(t, "harm/unseen.c"), "submit"))
		return result.Stdout != "1 completed\n"
	})
	if result.Stdout == "no io_uring\n" {
		testprog.Missing(t, "io_uring is not allowed")
	}
	if !strings.Contains(result.Stderr, "may have been disturbed") {
		t.Errorf("%+v", result)
	}
}

func TestACommandIsFollowedWhereNoTimerCanBeMade(t *testing.T) {
	for _, command := range []string{"record", "trace write"} {
		script := `ulimit -i 0; exec "$0" ` + command + ` --no-lines -- sh -c 'sleep 0.05; echo ran'`
		if result := succeed(t, testprog.Command(testprog.Need(t, "bash"), "-c", script, testprog.Binary(t))); result.Stdout != "ran\n" {
			t.Errorf("%s: %+v", command, result)
		}
	}
}

func TestAHangThatIsKilledGivesItsDumpAlone(t *testing.T) {
	result := testprog.Fpstack(t, "--no-lines", "--dump-after", testprog.Stretched(300*time.Millisecond), "--kill", "--", "sleep", "60")
	if result.Status != 128+int(syscall.SIGKILL) || !strings.Contains(result.Stderr, "1 thread") || strings.Contains(result.Stderr, "of CPU time") {
		t.Errorf("%+v", result)
	}
}

// Each program loads its libraries and exits, often between a capture and the next look at its mappings.
func TestProgramsThatAreGoneAtOnceGiveNoWildStacks(t *testing.T) {
	testprog.Slow(t)
	profile, result := foldedProfile(t, "-F", 2000, "--", "sh", "-c", "for i in $(seq 300); do /bin/true; done")
	if n := profile["[incomplete];[unknown]"]; n > 0 {
		t.Errorf("%d samples are in no code: %+v", n, result)
	}
}

// A shell executes its last command, which so inherits the account of the earlier ones.
func TestEarlierCommandsOfTheShellAreNotCounted(t *testing.T) {
	testprog.Slow(t)
	const earlier = 500 // ms, and so samples
	script := `"$1" split "$2" >/dev/null; exec "$0" --no-lines -F 1000 --format folded -o /dev/stdout -- true`
	result := testprog.Run(t, testprog.Command("/bin/sh", "-c", script, testprog.Binary(t), testprog.C(t, "sampler/shares.c"), fmt.Sprint(testprog.Stretched(earlier))))
	if result.Status != 0 || testprog.Folded(t, result.Stdout)["[not sampled]"] > testprog.Stretched(earlier/2) {
		t.Errorf("%+v", result)
	}
}
