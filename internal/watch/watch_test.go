package watch_test

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A scene is a server, and a watch on it.
type scene struct {
	t      *testing.T
	server *testprog.Program
	watch  *exec.Cmd
	dir    string
}

func server(t *testing.T) string { return testprog.C(t, "watch/server.c") }

func start(t *testing.T, args ...any) *scene {
	testprog.Slow(t)
	s := &scene{t: t, server: testprog.Start(t, server(t), "4"), dir: filepath.Join(testprog.TempDir(t), "evidence")}
	s.startWatch(append([]any{"-p", s.server.PID}, args...)...)
	return s
}

// startWatch returns once the watch has written a few periods, and so has seen the server idle.
func (s *scene) startWatch(args ...any) {
	before := len(s.files(archive.Period, ".pb.gz"))
	s.watch = testprog.FpstackCommand(s.t, append([]any{"watch", "-o", s.dir, "--every", "200ms", "-F", 50}, args...)...)
	s.watch.Stderr = new(strings.Builder)
	if err := s.watch.Start(); err != nil {
		s.t.Fatal(err)
	}
	watch := s.watch
	s.t.Cleanup(func() { _, _ = watch.Process.Kill(), watch.Wait() })
	s.awaitPeriods(before + 4)
}

func (s *scene) awaitPeriods(n int) {
	s.t.Helper()
	testprog.Eventually(s.t, "periods are written", func() bool { return len(s.files(archive.Period, ".pb.gz")) >= n })
}

func (s *scene) files(kind archive.Kind, ending string) (paths []string) {
	entries, _, _ := archive.List(s.dir)
	for _, e := range entries {
		if e.Kind == kind && e.Ending == ending {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

func (s *scene) ask(line string) {
	s.server.Send(line)
	s.server.Expect("done")
}

// end stops the watch, and returns what it said.
func (s *scene) end() string {
	s.t.Helper()
	_ = s.watch.Process.Signal(unix.SIGTERM)
	if err := s.watch.Wait(); err != nil {
		s.t.Errorf("%v: %s", err, s.watch.Stderr)
	}
	return fmt.Sprint(s.watch.Stderr)
}

// incidents returns those that name a function or a lock. On a busy machine a starved thread makes true ones of its own.
func (s *scene) incidents(naming string) (found []stack.Incident) {
	for _, path := range s.files(archive.Incident, ".pb.gz") {
		if p, err := report.ReadFile(path); err == nil && strings.Contains(p.Incidents[0].Summary, naming) {
			found = append(found, p.Incidents...)
		}
	}
	return found
}

func TestEachTroubleIsOneIncident(t *testing.T) {
	for _, c := range []struct{ begin, end, kind, naming string }{
		{"spin", "end", "stall", "in rebuild_index < handle"},
		{"wait", "end", "stall", "in ask_upstream < handle"},
		{"lock", "unlock", "stall", "waiting for mutex ledger"},
		{"deadlock", "", "deadlock", "DEADLOCK of 2 threads"},
	} {
		t.Run(c.begin, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			began := time.Now()
			s.ask(c.begin)
			testprog.Eventually(t, "the incident is saved", func() bool { return len(s.incidents(c.naming)) > 0 })
			if c.end != "" {
				s.ask(c.end)
			}
			said := s.end()
			found := s.incidents(c.naming)
			if len(found) != 1 || found[0].Kind != c.kind || strings.Count(said, c.naming) != 1 {
				t.Fatalf("%+v\n%s", found, said)
			}
			if in := found[0]; in.Time.Before(began.Add(-time.Second)) || in.Length > time.Since(began)+time.Second || c.kind == "stall" && in.Length < time.Second {
				t.Errorf("it began at %v: %+v", began, in)
			}
			saved := filepath.Join(s.dir, archive.Name(archive.Incident, found[0].Time, ""))
			text, _ := os.ReadFile(saved + ".txt")
			if again := testprog.Fpstack(t, "report", saved+".json"); len(text) == 0 || again.Stdout != string(text) {
				t.Errorf("the dump was\n%s\nand is now\n%+v", text, again)
			}
			if whole := testprog.Fpstack(t, "report", s.dir).Stdout; !strings.Contains(whole, c.naming) {
				t.Errorf("the report is\n%s", whole)
			}
			if earlier := testprog.Fpstack(t, "report", s.dir, "--until", found[0].Time.Format(time.RFC3339Nano)); earlier.Status != 0 || strings.Contains(earlier.Stdout, c.naming) {
				t.Errorf("before it, the report is %+v", earlier)
			}
		})
	}
}

func TestHealthyAndBusyThreadsAreNoIncident(t *testing.T) {
	t.Parallel()
	s := start(t, "--stall", "2s")
	s.ask("batch")
	s.awaitPeriods(len(s.files(archive.Period, ".pb.gz")) + 15)
	if said := s.end(); len(s.incidents("")) > 0 {
		t.Error(said)
	}
	if profile := testprog.Fpstack(t, "report", s.dir).Stdout; !strings.Contains(profile, "batch") || !strings.Contains(profile, "Where it waited") {
		t.Errorf("the report is\n%s", profile)
	}
}

func TestANameIsFollowedThroughRestartsAndAKill(t *testing.T) {
	t.Parallel()
	testprog.Slow(t)
	s := &scene{t: t, dir: filepath.Join(testprog.TempDir(t), "evidence")}
	token := "0-" + strconv.Itoa(os.Getpid()) + "-restarts"
	s.server = testprog.Start(t, server(t), token)
	s.startWatch("--name", token)
	first := s.server.PID
	_ = s.server.Cmd.Process.Kill()
	s.server = testprog.Start(t, server(t), token)
	sawBoth := func() bool {
		text := testprog.Fpstack(t, "report", s.dir, "--by", "process", "--format", "pprof", "-o", s.dir+".pb.gz")
		p, err := report.ReadFile(s.dir + ".pb.gz")
		if err != nil || text.Stderr != "" && strings.Contains(text.Stderr, "skipped") {
			t.Fatalf("%v: %+v", err, text)
		}
		has := func(pid int) bool {
			return slices.ContainsFunc(p.Waits.Samples, func(s stack.Sample) bool { return s.Task.PID == pid })
		}
		return has(first) && has(s.server.PID)
	}
	testprog.Eventually(t, "the second process is watched", sawBoth)
	_, _ = s.watch.Process.Kill(), s.watch.Wait()
	if !sawBoth() {
		t.Error("periods were lost")
	}
	for _, path := range append(s.files(archive.Period, ".pb.gz"), s.dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestASignalWritesThePeriodAndADump(t *testing.T) {
	t.Parallel()
	s := start(t)
	_ = s.watch.Process.Signal(unix.SIGUSR1)
	testprog.Eventually(t, "there is a dump", func() bool { return len(s.files(archive.Dump, ".txt")) == 1 })
	if text, _ := os.ReadFile(s.files(archive.Dump, ".txt")[0]); !strings.Contains(string(text), "worker") {
		t.Errorf("the dump is\n%s", text)
	}
}

func TestACrashIsAnIncident(t *testing.T) {
	t.Parallel()
	s := &scene{t: t, dir: testprog.TempDir(t)}
	cmd := testprog.FpstackCommand(t, "watch", "-o", s.dir, "--", server(t))
	cmd.Stdin = strings.NewReader("crash\n")
	result := testprog.Run(t, cmd)
	if found := s.incidents("null pointer dereference in main"); result.Status != 128+int(unix.SIGSEGV) || len(found) != 1 || found[0].Kind != "crash" {
		t.Errorf("%+v\n%+v", result, found)
	}
}

var periods = flag.Int("periods", 1500, "how many periods the test of flat memory takes")

func TestMemoryAndDescriptorsStayFlat(t *testing.T) {
	t.Parallel()
	testprog.Slow(t)
	testprog.NeedNoYama(t)
	// Each child loads libraries that no process has had before.
	dir := testprog.TempDir(t)
	library := testprog.C(t, "sampler/library.c", "-shared", "-fPIC", "-DNAME=alpha", "-Wl,--build-id=none")
	script := `echo ready; while :; do cp "$1" "$2/a$((i+=1)).so"; "$0" libraries 20 "$2/a$i.so" "$2/a$i.so"; rm "$2/a$i.so"; done`
	p := testprog.Start(t, "/bin/sh", "-c", script, testprog.C(t, "sampler/moments.c", "-ldl"), library, dir)
	s := &scene{t: t, dir: filepath.Join(dir, "evidence")}
	s.startWatch("-p", p.PID, "-f", "--every", "2ms", "-F", 500, "--keep", "100KB", "--no-lines")
	measure := func(writes int) (kilobytes, descriptors int) {
		counted := func() int {
			text, _ := os.ReadFile(procfs.Path(s.watch.Process.Pid) + "/io")
			return procfs.Status(text).Int("syscw")
		}
		for goal := counted() + writes; counted() < goal; {
			before := counted()
			testprog.Eventually(t, "a period is written", func() bool { return counted() > before })
		}
		status, _ := procfs.ReadStatus(s.watch.Process.Pid)
		open, _ := os.ReadDir(procfs.Path(s.watch.Process.Pid) + "/fd")
		return status.Int("RssAnon"), len(open)
	}
	earlyMemory, earlyOpen := measure(*periods / 3)
	memory, open := measure(*periods * 2 / 3)
	t.Logf("%d KB and %d descriptors, then %d KB and %d", earlyMemory, earlyOpen, memory, open)
	if memory > earlyMemory+12<<10 || open > earlyOpen+20 {
		t.Error("it grows")
	}
}

func TestScrapingWithPprof(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	_ = listener.Close()
	s := start(t, "--listen", port)
	s.ask("batch")
	pprof := exec.Command("go", "tool", "pprof", "-top", fmt.Sprintf("http://127.0.0.1:%d/debug/pprof/profile?seconds=2", port))
	pprof.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
	if text := testprog.Must(t, pprof); !strings.Contains(text, "batch") || !strings.Contains(text, "Type: cpu") {
		t.Errorf("pprof says\n%s", text)
	}
}
