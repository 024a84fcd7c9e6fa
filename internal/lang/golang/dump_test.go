package golang

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A story is a goroutine's state, frames and creator, a line each.
type story []string

// ownStories asks a program for its runtime.Stack, less the goroutine that answers.
func ownStories(t *testing.T, program *testprog.Program) map[uint64]story {
	t.Helper()
	header := regexp.MustCompile(`^goroutine (\d+) \[([^,\]]*)`)
	stories := map[uint64]story{}
	program.Send("")
	var id uint64
	for line := program.Line(); line != "end"; line = program.Line() {
		if match := header.FindStringSubmatch(line); match != nil {
			id, _ = strconv.ParseUint(match[1], 10, 64)
			stories[id] = story{match[2]}
		} else if line != "" {
			name, _, _ := strings.Cut(line, " in goroutine")
			if !strings.HasPrefix(name, "created by") {
				name = name[:strings.LastIndexByte(name, '(')]
			}
			position := strings.Fields(program.Line())[0]
			// Whether the runtime shows its finalizer loop varies with its version.
			if !strings.HasPrefix(name, "runtime.run") && !strings.HasPrefix(name, "created by runtime.") {
				stories[id] = append(stories[id], name+" "+position)
			}
		}
	}
	for id, s := range stories {
		if s[0] == "running" || s[0] == "syscall" && len(s) > 1 && strings.HasPrefix(s[1], "runtime.goexit") {
			delete(stories, id)
		}
	}
	return stories
}

// storyOf leaves out what runtime.Stack cannot see: C, and what a system call runs after it has saved its place.
func storyOf(g stack.Coroutine) story {
	shapes := regexp.MustCompile(`\[.*\]`)
	line := func(f stack.Frame) string {
		name := strings.Replace(shapes.ReplaceAllString(f.Function, "[...]"), "runtime.gopanic", "panic", 1)
		return fmt.Sprintf("%s %s:%d", name, f.File, f.Line)
	}
	s := story{g.State}
	for _, f := range g.Frames {
		if f.Lang == stack.Go && !strings.HasSuffix(f.Function, "Syscall6") {
			s = append(s, line(f))
		}
	}
	if g.Creator != nil && !strings.HasPrefix(g.Creator.Function, "runtime.") {
		s = append(s, "created by "+line(*g.Creator))
	}
	return s
}

// settledStories waits until a program's goroutines, of which it is to have n, are all at rest.
func settledStories(t *testing.T, program *testprog.Program, n int) (stories map[uint64]story) {
	t.Helper()
	testprog.Eventually(t, "the goroutines wait", func() bool {
		previous := stories
		stories = ownStories(t, program)
		for _, s := range stories {
			if s[0] == "runnable" {
				return false
			}
		}
		return len(stories) >= n && cmp.Equal(stories, previous)
	})
	testprog.Eventually(t, "the threads sleep", func() bool {
		tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", program.PID))
		return !slices.ContainsFunc(tasks, func(task os.DirEntry) bool { return testprog.State(program.PID, task.Name()) != 'S' })
	})
	return stories
}

// dumpUnstopped has only each thread's pc and sp to go by. The runtime's monitor wakes now and then.
func dumpUnstopped(t *testing.T, program *testprog.Program) (dump stack.Process) {
	t.Helper()
	testprog.Eventually(t, "no thread is caught running", func() bool {
		dump = testprog.Dump(t, "--stop", "never", program.PID)
		return !slices.ContainsFunc(dump.Threads, func(thread stack.Thread) bool { return len(thread.Frames) == 0 })
	})
	return dump
}

func checkDump(t *testing.T, dump stack.Process, want map[uint64]story) {
	t.Helper()
	got, system := map[uint64]story{}, 0
	for _, g := range dump.Goroutines {
		if g.System {
			system++
			continue
		}
		if g.End != stack.Root || g.Moved {
			t.Errorf("goroutine %d ends with %q, moved %v: %s", g.ID, g.End, g.Moved, testprog.Functions(g.Frames))
		}
		if !slices.ContainsFunc(g.Frames, func(f stack.Frame) bool { return f.Function == "main.main" || f.Function == "main.goMain" }) {
			got[g.ID] = storyOf(g)
		}
	}
	// In syscall.Syscall the runtime gives the line that saved its place, and we the line of the call itself.
	sameSyscall := cmp.Comparer(func(a, b string) bool {
		return a == b || strings.HasPrefix(a, "syscall.Syscall ") && strings.HasPrefix(b, "syscall.Syscall ")
	})
	if diff := cmp.Diff(want, got, sameSyscall); diff != "" {
		t.Errorf("goroutines (-runtime.Stack +ours):\n%s", diff)
	}
	if system < 3 {
		t.Errorf("only %d goroutines are marked as the runtime's", system)
	}
	for _, thread := range dump.Threads {
		if names := testprog.Functions(thread.Frames); thread.System && strings.Contains(names, "main.") ||
			!thread.System && thread.State == "sleeping" && strings.Contains(names, "runtime.sysmon") {
			t.Errorf("thread %d is marked as the runtime's: %v, in %s", thread.TID, thread.System, names)
		}
		if thread.End != stack.Root {
			t.Errorf("thread %d ends with %q: %s", thread.TID, thread.End, testprog.Functions(thread.Frames))
		}
	}
}

const parkedGoroutines = 11

func TestGoroutinesMatchRuntimeStack(t *testing.T) {
	usual := []build{{}, {version: "1.21"}}
	eachBuild(t, usual, []build{{}, {mode: "pie"}, {arch: "386"}}, func(t *testing.T, b build) {
		program := b.start(t, "parked")
		want := settledStories(t, program, parkedGoroutines)
		dump := dumpUnstopped(t, program)
		checkDump(t, dump, want)
		if len(dump.Warnings) > 0 {
			t.Errorf("warnings: %q", dump.Warnings)
		}
	})
}

func TestCgoInBothDirections(t *testing.T) {
	testprog.Slow(t)
	ways := []build{{}, {mode: "pie"}, {mode: "c-shared"}, {arch: "386"}}
	eachBuild(t, []build{{mode: "pie"}, {mode: "c-shared"}, {version: "1.21"}}, ways, func(t *testing.T, b build) {
		program := b.start(t, "mixed")
		want := settledStories(t, program, 3)
		dump := dumpUnstopped(t, program)
		checkDump(t, dump, want)
		checkMixedThreads(t, dump)
	})
}

func checkMixedThreads(t *testing.T, dump stack.Process) {
	t.Helper()
	var got []string
	for _, thread := range dump.Threads {
		frames := slices.DeleteFunc(slices.Clone(thread.Frames), func(f stack.Frame) bool {
			return !strings.HasPrefix(f.Function, "c_") && f.Function != "main.goDescend" && f.Function != "main.enter"
		})
		if len(frames) > 0 {
			got = append(got, testprog.Functions(frames))
		}
	}
	slices.Sort(got)
	const chain = "c_wait main.goDescend c_descend main.goDescend c_descend "
	if diff := cmp.Diff([]string{chain + "c_thread", chain + "main.enter"}, got); diff != "" {
		t.Errorf("threads (-want +got):\n%s", diff)
	}
	// The third goroutine is parked in its second callback, on no thread.
	parked := regexp.MustCompile(`^(\S+ )*main.goDescend (\S+ )*\[C frames, not read] (\S+ )*main.goDescend (\S+ )*\[C frames, not read] (\S+ )*main.enter`)
	if !slices.ContainsFunc(dump.Goroutines, func(g stack.Coroutine) bool { return parked.MatchString(testprog.Functions(g.Frames)) }) {
		t.Errorf("no goroutine says that its C frames were not read: %+v", dump.Goroutines)
	}
}

func TestCore(t *testing.T) {
	testprog.Slow(t)
	eachBuild(t, []build{{mode: "pie"}}, []build{{}, {mode: "pie"}}, func(t *testing.T, b build) {
		program := b.start(t, "mixed")
		want := settledStories(t, program, 3)
		dump := testprog.Dump(t, coretest.Gcore(t, program))
		checkDump(t, dump, want)
		checkMixedThreads(t, dump)
	})
}

func TestManyGoroutinesAreOneGroup(t *testing.T) {
	program := build{}.start(t, "parked", "20000")
	// A thread that is sweeping just then is rightly shown.
	testprog.Eventually(t, "the crowd is one group, and the runtime's own goroutines are left out", func() bool {
		text := testprog.Fpstack(t, "dump", program.PID).Stdout
		return regexp.MustCompile(`(?m)^20,?000 goroutines .*chan receive`).MatchString(text) && !strings.Contains(text, "runtime.bgsweep")
	})
	if text := testprog.Fpstack(t, "dump", "--internals", program.PID).Stdout; !strings.Contains(text, "runtime.bgsweep") {
		t.Errorf("--internals does not show the runtime's goroutines:\n%s", text)
	}
}

func TestMovingGoroutinesAreRightOrMarked(t *testing.T) {
	testprog.Slow(t)
	program := build{}.start(t, "busy", "grow", "grow", "grow", "yield", "yield", "allocate")
	whole := 0
	for range 30 {
		for _, g := range testprog.Dump(t, "--internals", program.PID).Goroutines {
			switch {
			case g.Moved && len(g.Frames) > 0:
				t.Errorf("a goroutine that moved has frames: %s", testprog.Functions(g.Frames))
			case g.Moved || g.System || g.End != stack.Root && g.TID != 0:
			case g.End != stack.Root || !followsChain(rootFirst(g.Frames)):
				t.Errorf("goroutine %d (%s) ends with %q: %s", g.ID, g.State, g.End, testprog.Functions(g.Frames))
			default:
				whole++
			}
		}
	}
	if whole < 30*5 {
		t.Errorf("only %d whole stacks in 30 dumps", whole)
	}
}

func rootFirst(frames []stack.Frame) []string {
	names := strings.Fields(testprog.Functions(frames))
	slices.Reverse(names)
	return names
}

func TestUnknownVersionIsNative(t *testing.T) {
	original, err := os.ReadFile(build{}.compile(t, "parked"))
	if err != nil {
		t.Fatal(err)
	}
	const versionDigits = 32 + len("\x00go1.")
	copy(original[bytes.LastIndex(original, []byte("\xff Go buildinf:"))+versionDigits:], "99")
	path := filepath.Join(testprog.TempDir(t), "future")
	// A child writes the file: a descriptor of ours could leak into another test's fork, and make it busy.
	write := exec.Command("install", "-m", "755", "/dev/stdin", path)
	write.Stdin = bytes.NewReader(original)
	testprog.Must(t, write)

	dump := testprog.Dump(t, testprog.Start(t, path).PID)
	about := slices.DeleteFunc(dump.Warnings, func(w string) bool { return !strings.Contains(w, "go1.99") })
	if len(about) != 1 || len(dump.Goroutines) > 0 {
		t.Errorf("%d goroutines, and warnings %q", len(dump.Goroutines), about)
	}
	for _, thread := range dump.Threads {
		if len(thread.Frames) == 0 || slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Lang != stack.Native }) {
			t.Errorf("thread %d: %+v", thread.TID, thread.Frames)
		}
	}
}

func BenchmarkDump100000Goroutines(b *testing.B) {
	program := build{}.start(b, "parked", "100000")
	testprog.Binary(b)
	for b.Loop() {
		if result := testprog.Fpstack(b, "dump", program.PID); result.Status != 0 {
			b.Fatal(result.Stderr)
		}
	}
}
