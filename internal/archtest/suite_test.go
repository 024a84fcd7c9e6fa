package archtest

import (
	"os"
	"regexp"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
	"github.com/fpstack/fpstack/regs"
)

func (p platform) basics(t *testing.T) {
	t.Run("registers", p.registersInASystemCall)
	t.Run("blocked calls", p.blockedCallsNoticeNothing)
	t.Run("repair", p.interruptedCallsAreRepaired)
	t.Run("transfers", p.transfersAreFinished)
	t.Run("transfers under way", p.stopsThatLandInTransfers)
	t.Run("stack of a transfer", p.aTransferBeingFinishedHasItsStack)
	t.Run("ignored signals", p.ignoredSignalsStayUnseen)
	t.Run("handled signals", p.onlyAHandlerEndsAWait)
	t.Run("killed tracer", p.killedTracerLeavesNoTrace)
	t.Run("deadlock", p.deadlock)
	t.Run("record", p.record)
}

func (p platform) suite(t *testing.T) {
	p.basics(t)
	t.Run("stacks", p.awkwardStacks)
	t.Run("crashes", p.crashes)
	t.Run("probes", p.probes)
	t.Run("leaving", p.leavingWakesNoWait)
	t.Run("injected call", p.aWaitSurvivesAnInjectedCall)
	t.Run("every instruction probed", p.probeOnEveryInstruction)
	if *long || p.arch != regs.I386 { // building its standard library takes longer than all the rest
		t.Run("go", p.golang)
	}
	if p.arch == regs.ARM64 || *long && p.arch == regs.I386 {
		t.Run("probes in go", p.probesInGo)
	}
	if p.arch == regs.ARM64 {
		t.Run("probes outlive us", p.probesOutliveUs)
		t.Run("probes go before a filter", p.probesGoBeforeAFilter)
		t.Run("sole caller", p.soleCaller)
	}
	if p.arch != regs.Loong64 { // under QEMU 7.2 a single step does not stop
		t.Run("oracle", p.oracle)
	}
}

// inGuest runs tests in a guest of the machine.
func (p platform) inGuest(t *testing.T, m guest.Machine, unused string, tests func(*testing.T)) {
	if guest.Inside() {
		tests(t)
	} else {
		testprog.Slow(t)
		t.Parallel()
		if m != guest.Loong64 { // its kernel knows one CPU
			m.CPUs = rounds(1, 2)
		}
		guest.Run(t, m, p.files(t, unused))
	}
}

func needExtras(t *testing.T) {
	if !*extras {
		t.Skip("this takes -extras")
	}
}

func TestARM64(t *testing.T) { arm64.inGuest(t, guest.ARM64, "", arm64.suite) }

func TestARM64With16KPages(t *testing.T) { arm64WithPages(t, guest.ARM64With16K, 16<<10) }
func TestARM64With64KPages(t *testing.T) { arm64WithPages(t, guest.ARM64With64K, 64<<10) }

func arm64WithPages(t *testing.T, m guest.Machine, size int) {
	needExtras(t)
	arm64.inGuest(t, m, "", func(t *testing.T) {
		if os.Getpagesize() != size {
			t.Fatalf("pages have %d bytes", os.Getpagesize())
		}
		arm64.suite(t)
	})
}

func TestARM64WithNewerGlibc(t *testing.T) {
	needExtras(t)
	p, dir := arm64, testprog.Tools("guests/arm64-node/usr/lib/aarch64-linux-gnu/")
	p.libraries = []string{dir + "/ld-linux-aarch64.so.1", dir + "/libc.so.6", arm64.libraries[2]}
	p.inGuest(t, guest.ARM64, "", p.suite)
}

func TestLoong64(t *testing.T) {
	needExtras(t)
	loong64.inGuest(t, guest.Loong64, "", loong64.suite)
}

func TestI386(t *testing.T) {
	testprog.Slow(t)
	needAMD64(t)
	i386.suite(t)
}

func TestThisKernel(t *testing.T) {
	needAMD64(t)
	t.Run("registers", amd64.registersInASystemCall)
	t.Run("transfers", amd64.transfersAreFinished)
	t.Run("transfers under way", amd64.stopsThatLandInTransfers)
	t.Run("stack of a transfer", amd64.aTransferBeingFinishedHasItsStack)
}

// Debian's kernel is older than this machine's may be, and has Yama.
func TestDebianKernel(t *testing.T) {
	needAMD64(t)
	amd64.inGuest(t, guest.AMD64, "scene-.*|work.*|parked|busy|panics", func(t *testing.T) {
		setScope(t, 0)
		amd64.basics(t)
		t.Run("yama", amd64.yama) // last, since its last scope is for good
	})
}

func needAMD64(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("this takes an x86-64 machine")
	}
}

func succeed(t *testing.T, args ...any) testprog.Result {
	t.Helper()
	result := testprog.Fpstack(t, args...)
	if result.Status != 0 {
		t.Fatalf("fpstack %v: %+v", args, result)
	}
	return result
}

func expect(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q in:\n%.3000s", pattern, text)
		}
	}
}

// start runs a program that may dump core, until so many of its threads block.
func start(t *testing.T, threads int, path string, args ...string) *testprog.Program {
	t.Helper()
	cmd := testprog.Command(path, args...)
	cmd.Dir = testprog.TempDir(t)
	allowCores(t)
	p := testprog.Spawn(t, cmd)
	p.Expect("ready")
	p.AwaitBlocked(threads)
	return p
}

func allowCores(t *testing.T) {
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}); err != nil {
		t.Skip("cores are not allowed:", err)
	}
}

// liveAndCore checks a dump of a program, and then of the core that the kernel writes of it.
func liveAndCore(t *testing.T, p *testprog.Program, flags []any, check func(stack.Process)) {
	t.Helper()
	check(testprog.Dump(t, append(flags, p.PID)...))
	_ = syscall.Kill(p.PID, syscall.SIGQUIT)
	check(testprog.Dump(t, append(flags, coretest.Await(t, p))...))
}

// told is a thread's stack and its end, as text to match.
func told(thread stack.Thread) string { return testprog.Functions(thread.Frames) + ": " + thread.End }
