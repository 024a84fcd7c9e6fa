package report

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/fpstack/fpstack/internal/testprog"
)

func put(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReportCommand(t *testing.T) {
	dir := testprog.TempDir(t)
	old, now := put(t, dir, "old", "main;a 10\nmain;b 10\n"), put(t, dir, "new", "main;a 30\nmain;b 10\n")
	saved := filepath.Join(dir, "new.pb.gz")
	for _, test := range []struct {
		args           []any
		stdout, stderr string
		status         int
	}{
		{args: []any{now, "-o", saved}},
		{args: []any{saved, "--format", "folded"}, stdout: "main;a 30\nmain;b 10\n"},
		{args: []any{saved, "--base", old}, stdout: "50.00%  150.00%  +100.00% +100.00%  a\n"},
		{args: []any{saved, "--base", old, "--normalize", "--format", "folded"}, stdout: "main;a 20 30\nmain;b 20 10\n"},
		{args: []any{"-", "--by", "callee"}, stdout: "100.00%  100.00%  piped\n"},
		{args: []any{put(t, dir, "twice", "a 1 2\n"), "--format", "folded"}, stdout: "a 1 2\n", stderr: "two numbers"},
		{args: []any{dir + "/twice", dir + "/twice", "--format", "folded"}, stdout: "a 2 4\n"},
		{args: []any{old, put(t, dir, "parts", "main;a 0.25\n"), now, "--format", "folded"}, stdout: "main;a 40.25\nmain;b 20\n"},
		{args: []any{put(t, dir, "bad", "a 1\nb\n")}, stderr: "bad: line 2: want", status: 1},
		{args: []any{now, "--base", dir + "/none"}, stderr: "/none: no such file", status: 1},
		{args: []any{testprog.TempDir(t)}, stderr: "no profile could be read", status: 1},
		{args: []any{now, "--metric", "cpu"}, stderr: `it has "samples"`, status: 1},
		{args: []any{now, "--thread", "x"}, stderr: "no sample is of a thread", status: 1},
		{args: []any{now, old, "--format", "folded"}, stdout: "main;a 40\nmain;b 20\n"},
		{args: nil, stderr: "--base", status: 2},
		{args: []any{now, "--by", "colour"}, stderr: "use line, thread", status: 2},
	} {
		cmd := testprog.FpstackCommand(t, append([]any{"report"}, test.args...)...)
		cmd.Stdin = strings.NewReader("piped 1\n")
		got := testprog.Run(t, cmd)
		if got.Status != test.status || !strings.Contains(got.Stdout, test.stdout) || !strings.Contains(got.Stderr, test.stderr) {
			t.Errorf("%v: %+v", test.args, got)
		}
	}
}

func TestDebugDirNamesWhatWasRecordedStripped(t *testing.T) {
	testprog.Slow(t)
	full := testprog.C(t, "report/kitchen.c", "-Wl,--build-id")
	dir, right, wrong := testprog.TempDir(t), testprog.TempDir(t), testprog.TempDir(t)
	exe, saved, objcopy := filepath.Join(dir, "kitchen"), filepath.Join(dir, "saved.pb.gz"), testprog.Need(t, "objcopy")
	testprog.Must(t, exec.Command(objcopy, "--strip-all", full, exe))
	testprog.Must(t, exec.Command(objcopy, "--only-keep-debug", full, filepath.Join(right, "kitchen.debug")))
	testprog.Must(t, exec.Command(objcopy, "--only-keep-debug", testprog.C(t, "report/kitchen.c", "-Wl,--build-id=0x0123456789abcdef"), filepath.Join(wrong, "kitchen.debug")))
	// In wall-clock time there are samples however busy the machine is.
	if got := testprog.Fpstack(t, "record", "-p", testprog.Start(t, exe).PID, "--mode", "wall", "-d", "300ms", "-o", saved); got.Status != 0 {
		t.Fatalf("%+v", got)
	}
	check := func(named bool, stderr string, args ...any) {
		t.Helper()
		got := testprog.Fpstack(t, append([]any{"report", "--by", "line", "--min-percent", "0"}, args...)...)
		if strings.Contains(got.Stdout, "cook (kitchen.c:") != named || strings.Contains(got.Stdout, "kitchen+0x") == named ||
			named && strings.Contains(got.Stdout, "kitchen is stripped") || !strings.Contains(got.Stderr, stderr) {
			t.Errorf("%v: %+v", args, got)
		}
	}
	foreign, halfNamed := asAnotherToolWrites(t, saved), filepath.Join(dir, "half.pb.gz")
	check(true, "", foreign, "--debug-dir", right)
	testprog.Must(t, testprog.FpstackCommand(t, "report", foreign, "--debug-dir", right, "--no-lines", "-o", halfNamed))
	check(true, "", halfNamed, "--debug-dir", right)
	if err := os.Remove(exe); err != nil {
		t.Fatal(err)
	}
	check(false, "", saved)
	check(false, "kitchen stays without names", saved, "--debug-dir", wrong)
	check(true, "", saved, "--debug-dir", right)
	check(true, "", saved, "--exe", full)
}

// startTwins builds the program anew, since --list shows no source that is newer than a cached one.
func startTwins(t *testing.T) *testprog.Program {
	exe, sources := filepath.Join(testprog.TempDir(t), "twins"), testprog.Path("testdata/report")
	testprog.Must(t, exec.Command(testprog.Need(t, "cc"), "-g", "-O2", "-pthread", "-o", exe, sources+"/twins.c", sources+"/twin.c"))
	return testprog.Start(t, exe)
}

func TestARecordingTellsStaticFunctionsApart(t *testing.T) {
	testprog.Slow(t)
	p := startTwins(t)
	for want, flags := range map[string][]any{
		`(?s)main;rest \(twins.c\);.*second;rest \(twin.c\);`:                  {"--format", "folded"},
		`(?s)main;rest \(twins\S*\+0x\w+\);.*second;rest \(twins\S*\+0x\w+\);`: {"--format", "folded", "--no-lines"},
		`(?s)rest: .*% +5 +for \(;;\) pause\(\);`:                              {"--list", "rest", "--focus", "^second$"},
		`"timeline":\{.*"runs":\[\d`:                                           {"--format", "html"},
	} {
		got := testprog.Fpstack(t, append([]any{"record", "-p", p.PID, "--mode", "wall", "-d", "300ms"}, flags...)...)
		if !regexp.MustCompile(want).MatchString(got.Stdout) {
			t.Errorf("%v: no %s in %.2000s\n%s", flags, want, got.Stdout, got.Stderr)
		}
	}
}

func TestTheSummaryHasTheCountThatReportsShow(t *testing.T) {
	testprog.Slow(t)
	p := startTwins(t)
	// Nothing keeps up with this rate, so each sample stands for several periods.
	got, total := testprog.Fpstack(t, "record", "-p", p.PID, "--mode", "wall", "-F", 100_000, "-d", "100ms", "--no-lines", "--format", "folded"), 0
	for _, count := range testprog.Folded(t, got.Stdout) {
		total += count
	}
	if !regexp.MustCompile(fmt.Sprintf(`count as %d;|: %[1]d samples in [^,;]*;`, total)).MatchString(got.Stderr) {
		t.Errorf("the profile counts %d: %s", total, got.Stderr)
	}
}

// asAnotherToolWrites leaves a profile with no names, and with the addresses of a process.
func asAnotherToolWrites(t *testing.T, path string) string {
	data, _ := os.ReadFile(path)
	p, err := profile.ParseData(data)
	if err != nil {
		t.Fatal(err)
	}
	const bias = 0x55550000
	for _, m := range p.Mapping {
		m.Start, m.Limit = m.Start+bias, m.Limit+bias
	}
	for _, l := range p.Location {
		l.Address, l.Line = l.Address+bias, nil
	}
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	return put(t, filepath.Dir(path), "foreign.pb.gz", out.String())
}
