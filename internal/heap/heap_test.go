package heap_test

import (
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/fpstack/fpstack/internal/testprog"
)

// watch runs a command under heap, and returns the bytes in use under each function, and the notes.
func watch(t *testing.T, flags []any, command ...any) (inUse func(function string) int, notes string) {
	t.Helper()
	output := filepath.Join(testprog.TempDir(t), "heap.folded")
	r := testprog.Fpstack(t, append(append(append([]any{"heap", "--no-lines", "-o", output}, flags...), "--"), command...)...)
	if r.Status != 0 {
		t.Fatalf("%+v", r)
	}
	stacks := testprog.Folded(t, string(testprog.ReadFile(t, output)))
	return func(function string) (bytes int) {
		for stack, n := range stacks {
			if strings.Contains(";"+stack+";", ";"+function+";") {
				bytes += n
			}
		}
		return bytes
	}, r.Stderr
}

func library(t *testing.T, name, pkg string) string {
	found, _ := filepath.Glob("/usr/lib/*-linux-gnu/" + name)
	return testprog.NeedFile(t, append(found, "/usr/lib/"+name)[0], pkg)
}

func TestASlowProgramIsExactWithEveryAllocator(t *testing.T) {
	testprog.Slow(t)
	leaks := func(t *testing.T, flags ...string) string {
		return testprog.C(t, "heap/leaks.c", append([]string{"-w"}, flags...)...)
	}
	for name, c := range map[string]struct {
		flags   []any
		program func(*testing.T) string
	}{
		"glibc":       {nil, func(t *testing.T) string { return leaks(t) }},
		"static":      {nil, func(t *testing.T) string { return leaks(t, "-static") }},
		"breakpoints": {[]any{"--breakpoints=always"}, func(t *testing.T) string { return leaks(t) }},
		"musl":        {nil, func(t *testing.T) string { return testprog.Compile(t, "musl-gcc", "heap/leaks.c", "-O2", "-g", "-w") }},
		"jemalloc":    {nil, func(t *testing.T) string { return leaks(t, library(t, "libjemalloc.so.2", "libjemalloc2")) }},
		"tcmalloc": {nil, func(t *testing.T) string {
			return leaks(t, library(t, "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inUse, notes := watch(t, c.flags, c.program(t))
			for function, each := range map[string]int{
				"by_malloc": 1000, "by_calloc": 300, "by_aligned": 512, "by_large": 5 << 20, "by_memalign": 700,
				"by_realloc": 4000, "by_mmap": 3 << 16, "churn": 0,
			} {
				if got := inUse(function); got != 10*each {
					t.Errorf("%d bytes under %s, want %d", got, function, 10*each)
				}
			}
			if got := inUse("freed_elsewhere") - inUse("pthread_create"); got != 0 && name != "static" || !strings.Contains(notes, "; exact") {
				t.Errorf("%d bytes that another thread has freed\n%s", got, notes)
			}
			_, churn, _ := strings.Cut(notes, "Only churn")
			if !strings.Contains(churn, "977 KiB,    10 blocks") || !strings.Contains(notes, "by_large") || strings.Contains(churn, "by_large") {
				t.Error(notes)
			}
		})
	}
}

func TestNewIsCountedOnce(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	for _, flags := range [][]string{nil, {library(t, "libjemalloc.so.2", "libjemalloc2")}, {library(t, "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4")}} {
		if inUse, notes := watch(t, nil, testprog.Compile(t, "c++", "heap/leaks.cc", append([]string{"-O1"}, flags...)...)); inUse("by_new") != 10_000 {
			t.Errorf("with %v: %d bytes\n%s", flags, inUse("by_new"), notes)
		}
	}
}

// The estimate rests on thousands of samples, so chance takes it nowhere near the bound.
func TestAFastProgramIsSampledWithoutBias(t *testing.T) {
	testprog.Slow(t)
	testprog.NeedRealSpeed(t) // or it stays within the rate that is followed exactly
	t.Parallel()
	output := filepath.Join(testprog.TempDir(t), "heap.pb.gz")
	r := testprog.Fpstack(t, "heap", "--no-lines", "-o", output, "--", testprog.C(t, "heap/leaks.c", "-w"), 2000)
	p, err := profile.ParseData(testprog.ReadFile(t, output))
	if err != nil || !strings.Contains(r.Stderr, "estimated") || p.DefaultSampleType != "inuse_space" {
		t.Fatalf("%v: %+v", err, r)
	}
	totals := map[string]float64{}
	for _, sample := range p.Sample {
		for i, kind := range p.SampleType {
			totals[kind.Type] += float64(sample.Value[i])
		}
	}
	for metric, want := range map[string]float64{"inuse_space": 200e6, "inuse_objects": 200e3, "alloc_space": 200e6 + 2e6*520, "alloc_objects": 2.2e6} {
		if math.Abs(totals[metric]/want-1) > 0.15 {
			t.Errorf("%s is %.0f, want %.0f", metric, totals[metric], want)
		}
	}
}

func TestPythonsFramesAreAboveItsAllocations(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	const script = "def hoard(): return bytearray(3_000_000)\nkept = hoard()\nimport os; os._exit(0)"
	inUse, notes := watch(t, nil, testprog.Need(t, "/usr/bin/python3"), "-I", "-S", "-c", script)
	if got := inUse("hoard"); got < 3_000_000 || got > 3_010_000 || !strings.Contains(notes, "collected heap") {
		t.Errorf("%d bytes under hoard\n%s", got, notes)
	}
}

func TestWhatAnExecEndsIsNoLeak(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	idle, _ := exec.LookPath("true")
	if inUse, notes := watch(t, nil, "/bin/sh", "-c", "exec "+idle); inUse("malloc") != 0 || strings.Contains(notes, "of 0 B") {
		t.Errorf("%d bytes\n%s", inUse("malloc"), notes)
	}
}
