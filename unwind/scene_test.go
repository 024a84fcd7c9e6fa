package unwind_test

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/oracle"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func scene(t testing.TB, compiler, flags string) string {
	t.Helper()
	return testprog.Compile(t, compiler, "unwind/scene.c", append(strings.Fields(flags), "-pthread")...)
}

func blocked(t testing.TB, program string, args ...string) int {
	t.Helper()
	p := testprog.Start(t, program, args...)
	if args[0] == "thread" {
		p.AwaitBlocked(2)
	} else {
		p.AwaitBlocked(1)
	}
	return p.PID
}

// lastThread dumps a scene, and returns its newest thread with the names of the program's own frames.
func lastThread(t *testing.T, program, name string, flags ...any) (stack.Thread, string) {
	t.Helper()
	dump := testprog.Dump(t, append(flags, "--no-lines", blocked(t, program, name))...)
	thread := dump.Threads[0]
	for _, other := range dump.Threads {
		if other.TID != dump.PID {
			thread = other
		}
	}
	own := slices.DeleteFunc(slices.Clone(thread.Frames), func(f stack.Frame) bool {
		return f.Module != program || strings.HasPrefix(f.Function, "_") || f.Function == ""
	})
	return thread, testprog.Functions(own)
}

func TestAwkwardStacksAreWhole(t *testing.T) {
	scenes := []struct{ name, want string }{
		{"plain", "block inner outer main"},
		{"thread", "block inner outer worker"},
		{"signals", "block second_handler first_handler interrupted main"},
		{"null", "block on_fault call_wild main"},
		{"wild", "block on_fault call_wild main"},
		{"data", "block on_fault call_wild main"},
		{"vdso", "block on_fault ask_time main"},
		{"noreturn", "block never_returns ends_in_call main"},
		{"coroutine", "block inner outer"},
	}
	for _, build := range [][2]string{
		{"cc", "-O2"}, {"cc", "-O0"}, {"cc", "-O2 " + oracle.NoTables}, {"musl-gcc", "-O2"},
	} {
		program := scene(t, build[0], build[1])
		for _, s := range scenes {
			if s.name == "coroutine" && build[0] == "musl-gcc" { // musl has no makecontext
				continue
			}
			t.Run(build[0]+build[1]+"/"+s.name, func(t *testing.T) {
				thread, got := lastThread(t, program, s.name, "--stop", "never")
				if got != s.want || thread.End != "root" {
					t.Errorf("got %q, ending in %q; want %q\nall: %s", got, thread.End, s.want, testprog.Functions(thread.Frames))
				}
				if s.name == "vdso" && !slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Module == "[vdso]" }) {
					t.Errorf("no frame in the vDSO: %s", testprog.Functions(thread.Frames))
				}
			})
		}
	}
}

func TestEndsAndMethods(t *testing.T) {
	plain, framed, bare := scene(t, "cc", "-O2"), scene(t, "cc", "-O0"), scene(t, "cc", "-O2 "+oracle.NoTables)
	for _, c := range []struct {
		title, program, scene string
		flags                 []any
		want, end             string // regular expressions
		amd64Only             bool
	}{
		{"alloca needs the frame pointer", plain, "alloca", []any{"--stop", "never"}, "block inner with_alloca", "register unknown", true},
		{"alloca with a stop", plain, "alloca", []any{"--stop", "always"}, "block inner with_alloca main", "root", false},
		{"smashed return address", framed, "smash", nil, "block smash", "address outside code", true},
		{"a guess gets past it", framed, "smash", []any{"--guess"}, "block smash( \\w+)* main( \\w+)*", ".*", true},
		{"frame pointers in a loop", framed, "loop", []any{"--stop", "always", "--unwind", "cfi"}, "block loop damage", "corrupt stack", true},
		{"the same by frame pointer", framed, "loop", []any{"--stop", "always", "--unwind", "fp"}, "loop damage", "bad frame pointer", true},
		{"only frame pointers lose a leaf's caller", framed, "plain", []any{"--stop", "always", "--unwind", "fp"}, "inner outer main", ".*", true},
		{"only CFI", bare, "plain", []any{"--unwind", "cfi"}, "block", "no unwind information", false},
		{"a wild return is no wild call", plain, "return", nil, "block on_fault", "address outside code", true},
		{"a bare coroutine", plain, "bare", nil, "block inner outer", "zero return address", true},
		{"generated code", framed, "generated", nil, "block inner generated main", "root", true},
		{"generated code that leaves the frame pointer alone", framed, "inheriting", nil, "block inner generated main", "root", true},
		{"the same, with no return in sight", framed, "endless", nil, "block inner", "no unwind information", true},
		{"the same, after a function that keeps one", framed, "after_framed", nil, "block inner", "no unwind information", true},
		{"the same, and that ends in a call", framed, "after_framed_call", nil, "block inner", "no unwind information", true},
		{"a frame pointer, with no return in sight", framed, "framed_endless", nil, "block inner generated main", "root", true},
		{"generated code with no frame pointer", framed, "frameless", nil, "block inner generated main", "root", true},
	} {
		if c.amd64Only && runtime.GOARCH != "amd64" {
			continue
		}
		t.Run(c.title, func(t *testing.T) {
			thread, got := lastThread(t, c.program, c.scene, c.flags...)
			if !regexp.MustCompile("^(" + c.want + "): (" + c.end + ")$").MatchString(got + ": " + thread.End) {
				t.Errorf("got %q, ending in %q; want %q, %q", got, thread.End, c.want, c.end)
			}
			for _, f := range thread.Frames {
				if guessed := slices.Contains(c.flags, "--guess") && f.Function == "main"; guessed && f.Via != "guess" || f.Function == "smash" && f.Via == "guess" {
					t.Errorf("%s was found via %s", f.Function, f.Via)
				}
			}
		})
	}
}

func TestBoostFiberIsWhole(t *testing.T) {
	const library = "/usr/lib/x86_64-linux-gnu/libboost_context.so.1.74.0"
	testprog.NeedFile(t, library, "libboost-context1.74.0")
	program := testprog.C(t, "unwind/fiber.c", "-Wl,--no-as-needed", library)
	if thread, got := lastThread(t, program, "fiber"); got != "fiber" || thread.End != "root" {
		t.Errorf("got %q, ending in %q", testprog.Functions(thread.Frames), thread.End)
	}
}

func TestLoaderStartIsNamed(t *testing.T) {
	program := testprog.C(t, "unwind/early.c")
	frames := testprog.Dump(t, blocked(t, program, "early")).Threads[0].Frames
	if len(frames) > 1 && frames[len(frames)-2].File == "" {
		testprog.Missing(t, "ld.so has no debug file (libc6-dbg)")
	}
	if got := testprog.Functions(frames); !regexp.MustCompile(`early _dl_init (_dl_start_user|_start)$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}

func TestDeepRecursion(t *testing.T) {
	testprog.Slow(t)
	pid := blocked(t, scene(t, "cc", "-O2"), "deep", "199999")
	thread := testprog.Dump(t, pid).Threads[0]
	if n := strings.Count(testprog.Functions(thread.Frames), "recurse"); n != 200_000 || thread.End != "root" {
		t.Errorf("%d frames of recursion, ending in %q", n, thread.End)
	}
	text := testprog.Fpstack(t, "dump", pid).Stdout
	if strings.Count(text, "\n") > 30 || !regexp.MustCompile(`(199,?999|200,?000)`).MatchString(text) {
		t.Errorf("the recursion is not folded:\n%.2000s", text)
	}
}
