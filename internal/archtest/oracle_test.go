package archtest

import (
	"cmp"
	"flag"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/oracle"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
)

var steps = flag.Int("steps", 0, "the most instructions of each program that TestARM64Oracle checks; 0 for all")

func (p platform) oracle(t *testing.T) {
	for _, build := range []string{"work", "work-bare"} {
		t.Run(build, func(t *testing.T) { singleStep(t, p.program(t, build), oracle.Options{Limit: 1200}) })
	}
}

// TestARM64Oracle single-steps whole programs, which takes minutes under emulation.
func TestARM64Oracle(t *testing.T) {
	needExtras(t)
	const gcc = "aarch64-linux-gnu-gcc"
	// A static program starts with exclusive stores, so only a later thread can be stepped.
	builds := map[string]oracle.Build{
		"thread":    {Compiler: gcc, Flags: "-O2 " + arm64.flags + " " + oracle.InThread},
		"O0-no-CFI": {Compiler: gcc, Flags: "-O0 -Wl,-z,now " + oracle.NoTables},
		"stripped":  {Compiler: gcc, Flags: "-Os -fomit-frame-pointer -Wl,-z,now " + arm64.flags + " " + oracle.NoTables + " " + oracle.Stripped},
		"static":    {Compiler: gcc, Flags: "-O2 -static " + oracle.InThread, Remove: oracle.AllTables},
		"cxx":       {Compiler: "aarch64-linux-gnu-g++", Flags: "-O2 -Wl,-z,now " + arm64.flags},
		"go":        {Compiler: "go"},
	}
	if guest.Inside() {
		for name, b := range builds {
			t.Run(name, func(t *testing.T) {
				singleStep(t, "/steps/"+name, oracle.Options{Limit: *steps, NewThread: strings.Contains(b.Flags, oracle.InThread)})
			})
		}
		return
	}
	t.Setenv("GOARCH", "arm64")
	files := arm64.files(t, ".*")
	for _, library := range []string{"libstdc++.so.6", "libgcc_s.so.1", "libm.so.6"} {
		files["/lib/"+library] = "/usr/aarch64-linux-gnu/lib/" + library
	}
	for name, b := range builds {
		testprog.Need(t, b.Compiler)
		files["/steps/"+name] = t.TempDir() + "/" + name
		if err := b.Compile(testprog.Path("testdata/unwind/steps"), files["/steps/"+name]); err != nil {
			t.Fatal(err)
		}
	}
	guest.Run(t, guest.ARM64, files)
}

func singleStep(t *testing.T, program string, options oracle.Options) {
	options.Args = []string{"1"}
	got, err := oracle.Run(program, options)
	if err != nil || got.Instructions < min(cmp.Or(options.Limit, 10_000), 10_000) {
		t.Fatalf("%d instructions: %v", got.Instructions, err)
	}
	t.Logf("%d instructions, %d short; with only pc and sp, %d short", got.Instructions, got.Stopped.Short, got.Blocked.Short)
	if got.Stopped.Wrong > 0 || got.Stopped.Short > got.Instructions/100 {
		t.Errorf("with all registers: %+v", got.Stopped)
	}
	for fault, n := range got.Blocked.Faults {
		if fault.Wrong {
			t.Errorf("with only pc and sp, %d wrong at %s", n, fault.Where)
		}
	}
}
