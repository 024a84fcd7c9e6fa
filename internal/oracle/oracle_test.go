package oracle

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/unwind"
)

func compile(t *testing.T, b Build) string {
	t.Helper()
	testprog.Need(t, b.Compiler)
	if strings.Contains(b.Flags, "-m32") {
		testprog.NeedC(t, b.Compiler, "-m32")
	}
	sources := testprog.Path("testdata/unwind/steps")
	key := []string{b.String()}
	files, _ := filepath.Glob(filepath.Join(sources, "*"))
	for _, file := range files {
		text, _ := os.ReadFile(file) // the compiler will say what is missing
		key = append(key, string(text))
	}
	return testprog.Cached(t, "work", key, func(output string) {
		if err := b.Compile(sources, output); err != nil {
			t.Fatal(err)
		}
	})
}

// This is the quick part of the matrix. bench/oracle runs all of it.
func TestNoWrongFrame(t *testing.T) {
	testprog.Slow(t)
	type check struct {
		Build
		mostShort float64
		limit     int
	}
	checks := []check{
		{Build{Compiler: "gcc", Flags: "-O2 " + InThread}, 0, 0},
		{Build{Compiler: "gcc", Flags: "-O0 " + NoTables}, 0.001, 12_000},
		{Build{Compiler: "gcc", Flags: "-Os -Wl,--no-ld-generated-unwind-info " + NoTables + " " + Stripped}, 0.001, 0},
		{Build{Compiler: "musl-gcc", Flags: "-O2 " + InThread}, 0.001, 0},
		{Build{Compiler: "g++", Flags: "-O2"}, 0.0005, 0}, // the CFI is wrong where a throw restores registers
		{Build{Compiler: "go"}, 0.001, 12_000},
	}
	if runtime.GOARCH == "amd64" {
		checks = append(checks, check{Build{Compiler: "gcc", Flags: "-m32 -O2 " + NoTables}, 0.001, 12_000})
	}
	for _, c := range checks {
		t.Run(strings.ReplaceAll(c.String(), NoTables, "no-tables"), func(t *testing.T) {
			t.Parallel()
			got, err := Run(compile(t, c.Build), Options{Args: []string{"1"}, NewThread: strings.Contains(c.Flags, InThread), Limit: c.limit})
			if err != nil || got.Instructions < 10_000 {
				t.Fatalf("%d instructions: %v", got.Instructions, err)
			}
			if got.Stopped.Wrong > 0 || float64(got.Stopped.Short) > c.mostShort*float64(got.Instructions) {
				t.Errorf("of %d instructions: %+v", got.Instructions, got.Stopped)
			}
			if got.Blocked.Wrong > 0 || got.Blocked.Short > got.Instructions/3 {
				t.Errorf("of %d instructions, with only pc and sp: %+v", got.Instructions, got.Blocked)
			}
		})
	}
}

func TestFromTheFirstInstruction(t *testing.T) {
	testprog.Slow(t)
	for _, b := range []Build{{Compiler: "gcc", Flags: "-O0 " + NoTables}, {Compiler: "go"}} {
		got, err := Run(compile(t, b), Options{Startup: true, Limit: 1000})
		if err != nil || got.Instructions < 1000 || got.Stopped.Wrong+got.Stopped.Short > 0 {
			t.Errorf("%v: %+v: %v", b, got, err)
		}
	}
}

// Frame pointers alone drop a caller in every prologue, and CFI alone stops where there is none.
func TestTheOracleSeesFaults(t *testing.T) {
	testprog.Slow(t)
	program := compile(t, Build{Compiler: "gcc", Flags: "-O0 " + NoTables})
	if got, err := Run(program, Options{Method: unwind.FramePointerOnly, Limit: 4000}); err != nil || got.Stopped.Wrong == 0 {
		t.Errorf("frame pointers give no wrong stack in %d: %v", got.Instructions, err)
	}
	if got, err := Run(program, Options{Method: unwind.CFIOnly, Limit: 4000}); err != nil || got.Stopped.Short == 0 || got.Stopped.Wrong > 0 {
		t.Errorf("CFI gives %d short and %d wrong stacks: %v", got.Stopped.Short, got.Stopped.Wrong, err)
	}
}
