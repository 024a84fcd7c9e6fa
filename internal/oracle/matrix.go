package oracle

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Build is one way to compile one of the programs in testdata/unwind/steps.
type Build struct {
	Compiler string // a command, such as "gcc" or "aarch64-linux-gnu-g++"
	Flags    string
	// Remove is flags for objcopy, which then takes things out of the program.
	Remove string
}

// Flags that the matrix combines.
const (
	NoTables     = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
	FramePointer = "-fno-omit-frame-pointer"
	Stripped     = "-s"
	// InThread makes the C program work in a new thread, for [Options.NewThread].
	InThread = "-pthread -DIN_THREAD"
	// AllTables, as Remove, leaves even the C library of a static program without CFI.
	AllTables = "-R .eh_frame -R .eh_frame_hdr"
)

func (b Build) String() string {
	return strings.Join(strings.Fields(b.Compiler+" "+b.Flags+" "+b.Remove), " ")
}

// HasCFI reports whether the program and its C library are built with call frame information.
func (b Build) HasCFI() bool {
	return !strings.Contains(b.Flags, NoTables) && !strings.Contains(b.Flags, "unwind-tables=no") &&
		!strings.Contains(b.Remove, AllTables) && !strings.Contains(b.Compiler, "musl")
}

// Compile builds the program for the compiler's language, given the directory of the sources.
func (b Build) Compile(sources, output string) error {
	flags := strings.Fields(b.Flags)
	var cmd *exec.Cmd
	switch {
	case b.Compiler == "go":
		cmd = exec.Command("go", slices.Concat([]string{"build", "-o", output}, flags, []string{"work.go"})...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	case b.Compiler == "rustc":
		cmd = exec.Command("rustc", append(flags, "-o", output, "work.rs")...)
	case strings.HasSuffix(b.Compiler, "++"):
		cmd = exec.Command(b.Compiler, append(flags, "-o", output, "work.cc")...)
	default:
		cmd = exec.Command(b.Compiler, append(flags, "-o", output, "work.c")...)
	}
	cmd.Dir = sources
	commands := []*exec.Cmd{cmd}
	if b.Remove != "" {
		prefix, _ := strings.CutSuffix(filepath.Base(b.Compiler), "gcc")
		commands = append(commands, exec.Command(prefix+"objcopy", append(strings.Fields(b.Remove), output)...))
	}
	for _, cmd := range commands {
		if text, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, text)
		}
	}
	return nil
}

// Matrix returns every build that is checked on x86-64, those for i386 among them.
func Matrix() (builds []Build) {
	add := func(compilers []string, choices ...[]string) {
		for _, compiler := range compilers {
			for _, flags := range combinations(choices) {
				builds = append(builds, Build{Compiler: compiler, Flags: flags})
			}
		}
	}
	levels := []string{"-O0", "-O2", "-Os"}
	framePointers := []string{"-fomit-frame-pointer", FramePointer}
	tables := []string{"", NoTables, NoTables + " " + Stripped}
	add([]string{"gcc", "clang"}, levels, framePointers, tables)
	add([]string{"gcc"}, []string{"-O2"}, []string{"-static", "-no-pie", "-fstack-clash-protection -fstack-protector-all -fcf-protection"}, tables)
	add([]string{"gcc"}, []string{"-O2 -g " + NoTables, "-O2 -Wl,--no-eh-frame-hdr", "-O2 -Wl,--no-ld-generated-unwind-info"})
	add([]string{"musl-gcc"}, levels, []string{"", "-static"}, []string{"", NoTables + " " + Stripped})
	add([]string{"g++", "clang++"}, levels, []string{"", FramePointer + " " + Stripped})
	add([]string{"rustc"}, []string{"-Copt-level=0", "-Copt-level=2", "-Copt-level=s"},
		[]string{"", "-Cforce-frame-pointers=yes -Cstrip=symbols", "-Cpanic=abort -Cforce-unwind-tables=no"})
	add([]string{"go"}, []string{"", "-gcflags=-N", "-buildmode=pie"})
	add([]string{"gcc", "clang"}, []string{"-m32"}, levels, tables)
	add([]string{"gcc", "musl-gcc"}, []string{"-O2", "-O2 -static"}, []string{InThread})
	add([]string{"gcc"}, []string{"-m32 -O2"}, []string{InThread})
	for _, flags := range []string{"-O2 -static", "-O2 -static " + Stripped, "-O2 -static " + InThread} {
		builds = append(builds, Build{"gcc", flags, AllTables})
	}
	return builds
}

func combinations(choices [][]string) (all []string) {
	if len(choices) == 0 {
		return []string{""}
	}
	for _, first := range choices[0] {
		for _, rest := range combinations(choices[1:]) {
			all = append(all, strings.TrimSpace(first+" "+rest))
		}
	}
	return all
}
