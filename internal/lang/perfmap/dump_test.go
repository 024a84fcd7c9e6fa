package perfmap

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A jit is the fixture, blocked beneath its two generated functions.
type jit struct {
	*testprog.Program
	outer, inner uint64
	root, path   string // of its map, as we see them
}

// startJIT runs it with a root and PIDs of its own, as in a container.
func startJIT(t *testing.T) *jit {
	j := &jit{root: testprog.TempDir(t)}
	j.path = j.root + "/tmp/perf-1.map"
	check(t, os.Mkdir(j.root+"/tmp", 0o755))
	cmd := testprog.Command(testprog.Need(t, "unshare"), "-rpf", "--kill-child", testprog.C(t, "jit/jit.c", "-fno-omit-frame-pointer"), j.root)
	if testprog.Command(cmd.Path, "-rpf", "true").Run() != nil {
		t.Skip("user namespaces are not allowed here")
	}
	j.Program = testprog.Spawn(t, cmd)
	_, err := fmt.Sscan(j.Expect("code "), &j.outer, &j.inner)
	check(t, err)
	j.Expect("ready")
	j.PID = procfs.Descendants([]int{j.PID})[0]
	j.AwaitBlocked(1)
	return j
}

func (j *jit) lines() []byte {
	return fmt.Appendf(nil, "%x 40 outer function\n0x%x 0x40 inner\n", j.outer, j.inner)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func generatedNames(frames []stack.Frame) string {
	return testprog.Functions(slices.DeleteFunc(slices.Clone(frames), func(f stack.Frame) bool { return f.Lang != stack.JIT }))
}

func TestWhichMapsAreBelieved(t *testing.T) {
	const named, unnamed = "inner outer function", "[unknown] [unknown]"
	for _, c := range []struct {
		name          string
		spoil         func(t *testing.T, j *jit) error
		want, warning string
	}{
		{"its own", func(*testing.T, *jit) error { return nil }, named, ""},
		{"none", func(_ *testing.T, j *jit) error { return os.Remove(j.path) }, unnamed, ""},
		{"under our PID for it", func(_ *testing.T, j *jit) error {
			return os.Rename(j.path, fmt.Sprintf("%s/tmp/perf-%d.map", j.root, j.PID))
		}, unnamed, ""},
		{"an earlier process's", func(_ *testing.T, j *jit) error {
			return os.Chtimes(j.path, time.Time{}, time.Now().Add(-time.Hour))
		}, unnamed, "older than the process"},
		{"a link out of the root", func(t *testing.T, j *jit) error {
			outside := testprog.TempDir(t) + "/map"
			check(t, os.Rename(j.path, outside))
			return os.Symlink(outside, j.path)
		}, unnamed, "not a regular file"},
		{"in a /tmp that links out of the root", func(t *testing.T, j *jit) error {
			outside := testprog.TempDir(t) + "/tmp"
			check(t, os.Rename(j.root+"/tmp", outside))
			return os.Symlink(outside, j.root+"/tmp")
		}, unnamed, ""},
		{"in a /tmp that links within the root", func(t *testing.T, j *jit) error {
			check(t, os.Rename(j.root+"/tmp", j.root+"/scratch"))
			return os.Symlink("/scratch", j.root+"/tmp")
		}, named, ""},
		{"a FIFO", func(t *testing.T, j *jit) error {
			check(t, os.Remove(j.path))
			return syscall.Mkfifo(j.path, 0o644)
		}, unnamed, "not a regular file"},
		{"another user's", func(t *testing.T, j *jit) error {
			if os.Getuid() != 0 {
				t.Skip("only root can give a file away")
			}
			return os.Chown(j.path, 4321, 4321)
		}, unnamed, "another user (uid 4321)"},
		{"huge", func(_ *testing.T, j *jit) error { return os.Truncate(j.path, 1<<36) }, unnamed, "larger than"},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := startJIT(t)
			check(t, os.WriteFile(j.path, j.lines(), 0o644))
			check(t, c.spoil(t, j))
			p := testprog.Dump(t, j.PID, "--no-lines")
			thread := p.Threads[0]
			if got := generatedNames(thread.Frames); got != c.want || thread.End != "root" {
				t.Errorf("got %s, ending with %q; want %s", testprog.Functions(thread.Frames), thread.End, c.want)
			}
			if got := strings.Join(p.Warnings, "\n"); !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
				t.Errorf("the warnings are %q; want %q", got, c.warning)
			}
		})
	}
}

func TestAMapWrittenAtExitNamesTheSamples(t *testing.T) {
	j := startJIT(t)
	cmd := testprog.FpstackCommand(t, "record", "-p", j.PID, "--mode", "wall", "--no-lines", "--format", "folded")
	recorder := testprog.Spawn(t, cmd)
	// It holds the process's /tmp from its first sample in generated code.
	testprog.Eventually(t, "it has taken a sample", func() bool {
		fds, _ := filepath.Glob(procfs.Path(recorder.PID) + "/fd/*")
		return slices.ContainsFunc(fds, func(fd string) bool {
			target, _ := os.Readlink(fd)
			return target == j.root+"/tmp"
		})
	})
	check(t, os.WriteFile(j.path, j.lines(), 0o644))
	j.Send("")
	if got := recorder.Line(); !strings.Contains(got, ";main;outer function;inner;leaf;") {
		t.Errorf("got %s", got)
	}
}
